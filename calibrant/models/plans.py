"""This module checks the config's models, and makes them ready to fit."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from calibrant.config import Config, ModelConfig
from calibrant.config.training import BLEND_MEMBERS
from calibrant.data.cells import name_key
from calibrant.data.dataset import Dataset
from calibrant.data.files import sha256_of
from calibrant.errors import InputError, suggestion
from calibrant.models.calibrators import METHODS
from calibrant.models.estimators import adopt, import_classifier, read_estimator
from calibrant.models.monotone import HYPERPARAMETERS, constraint_of, directions_of
from calibrant.models.recipes import RECIPES, Recipe
from calibrant.models.scorers.estimator import PrefitScorer, link_of

BLEND = "blend"


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan is one of the config's models, checked and ready to fit."""

    name: str
    settings: ModelConfig
    recipe: Recipe
    seed: int
    trained: PrefitScorer | None = None
    fingerprint: str = ""
    """Of what a fit depends on besides the settings: a library's version or a file's content."""
    calibrators: tuple[str, ...] = ()
    """Those of the config that apply to this model. One that only serves a blend has none."""
    members: tuple[str, ...] = ()
    """These are the models in a blend. Any other model has none."""
    directions: tuple[int, ...] = ()
    """For each column, 1 or -1 where the score may only rise or only fall with it, and else 0."""
    unused: tuple[int, ...] = ()
    """These columns were dropped, and are only in the schema to calibrate by."""

    def estimator(self, **chosen: Any) -> Any:
        """Make a new estimator, seeded and on one thread, since the tasks share the cores."""
        kind = import_classifier(self.recipe.estimator)
        own = {
            k: v for k, v in (self.settings.model_extra or {}).items() if k not in HYPERPARAMETERS
        }
        given = {**self.recipe.defaults, **own, **chosen}
        estimator = kind(**given)
        accepted = estimator.get_params(deep=False)
        ours = {"random_state": self.seed} | ({} if _is_scikit_learn(kind) else {"n_jobs": 1})
        return estimator.set_params(
            **{k: v for k, v in ours.items() if k in accepted and k not in given}
        )

    @property
    def gives_probabilities(self) -> bool:
        """Say whether the model gives probabilities, and not only margins."""
        if self.members:
            return True
        return (self.trained.link if self.trained else link_of(self.estimator())) != "margin"

    @property
    def constraint(self) -> str | None:
        """Name the hyperparameter that makes the model monotone, if it has one."""
        return constraint_of(import_classifier(self.recipe.estimator))

    @property
    def can_be_monotone(self) -> bool:
        """Say whether the model may keep a direction. One that came trained is only checked."""
        return bool(self.members or self.trained or self.recipe.keeps_directions or self.constraint)


def make_plans(config: Config, dataset: Dataset) -> tuple[list[Plan], list[str]]:
    """Check the config's models and calibrators, and pair them up. Blends come last.

    A model that cannot keep the config's directions is left out, and is named in the notes.
    """
    for method in config.calibrators:
        if method not in METHODS:
            raise InputError(f"There is no calibrator {method!r}. {suggestion(method, METHODS)}")
    blends = {name: each for name, each in config.models.items() if _is_blend(name, each)}
    singles = {name: each for name, each in config.models.items() if name not in blends}
    plans = [_blend_plan(name, each, [*singles], config) for name, each in blends.items()]
    unlisted = {
        name: ModelConfig() for each in plans for name in each.members if name not in singles
    }
    made = [_make_plan(*each, dataset, config.seed) for each in (singles | unlisted).items()]
    plans = [_with_columns(plan, config, dataset) for plan in [*made, *plans]]

    unfit = [plan.name for plan in plans if any(plan.directions) and not plan.can_be_monotone]
    notes = [f"{name} was left out, since it cannot be made monotone." for name in unfit]
    plans = [
        replace(
            plan,
            members=tuple(name for name in plan.members if name not in unfit),
            calibrators=() if plan.name in unlisted else _calibrators_for(plan, config, dataset),
        )
        for plan in plans
        if not set(plan.members or [plan.name]) <= set(unfit)
    ]
    if not plans:
        raise InputError(f"{' '.join(notes)} Add logistic, forest or boosting to models.")
    if not any(plan.calibrators for plan in plans):
        cause = "These models give margins, not probabilities"
        cause = "matrix needs more than two classes" if "matrix" in config.calibrators else cause
        raise InputError(f"{cause}. Add platt to calibrators.")
    blended = {name for plan in plans if plan.calibrators for name in plan.members}
    return [plan for plan in plans if plan.calibrators or plan.name in blended], notes


def short_cuts(plans: Iterable[Plan], training_rows: int) -> list[str]:
    """Write a note for each model that is fitted more roughly at this size."""
    return [
        f"{plan.name} has over {large[0]:,} rows, so {large[1]}."
        for plan in plans
        if (large := plan.recipe.large) and training_rows > large[0]
    ]


def _calibrators_for(plan: Plan, config: Config, dataset: Dataset) -> tuple[str, ...]:
    return tuple(
        name
        for name in dict.fromkeys(config.calibrators)
        if (METHODS[name].calibrates or plan.gives_probabilities)
        and len(dataset.target.classes) >= METHODS[name].fewest_classes
    )


def _is_blend(name: str, settings: ModelConfig) -> bool:
    return not settings.trained and (settings.estimator or name) == BLEND


def _blend_plan(name: str, settings: ModelConfig, singles: list[str], config: Config) -> Plan:
    if settings.model_extra or settings.search:
        raise InputError(f"models.{name} is a blend, whose only setting is members.")
    usual = singles if len(singles) > 1 else [*singles, *BLEND_MEMBERS]
    members = tuple(dict.fromkeys(settings.members or usual))
    known = [*singles, *(each for each in RECIPES if each not in config.models)]
    for member in members:
        if member not in known:
            raise InputError(
                f"models.{name}.members names {member!r}, which is no single model. "
                f"{suggestion(member, known)}"
            )
    return Plan(name, settings, Recipe(BLEND), config.seed, members=members)


def _with_columns(plan: Plan, config: Config, dataset: Dataset) -> Plan:
    """Settle what the model must do with particular columns, which the user has named."""
    directions = directions_of(config.monotone, dataset, "monotone")
    for key in HYPERPARAMETERS:
        if (own := (plan.settings.model_extra or {}).get(key)) is not None:
            more = directions_of(own, dataset, f"models.{plan.name}.{key}")
            directions = np.where(directions, directions, more)
    dropped = {name_key(name) for name in config.data.drop}
    unused = [at for at, name in enumerate(dataset.schema.names) if name_key(name) in dropped]
    return replace(plan, directions=tuple(directions.tolist()), unused=tuple(unused))


def _make_plan(name: str, settings: ModelConfig, dataset: Dataset, seed: int) -> Plan:
    if settings.trained:
        path = Path(settings.trained)
        trained = adopt(read_estimator(path), dataset, path.name)
        kind, content = type(trained.estimator), sha256_of(path)
        return Plan(
            name, settings, Recipe(f"{kind.__module__}.{kind.__name__}"), seed, trained, content
        )
    wanted = settings.estimator or name
    if settings.members:
        raise InputError(f"models.{name}.members is a setting of blends alone.")
    if wanted not in RECIPES and "." not in wanted:
        raise InputError(
            f"There is no built-in model {wanted!r}. {suggestion(wanted, [*RECIPES, BLEND])} "
            f"For your own, set models.{name}.estimator to its import path."
        )
    recipe = RECIPES.get(wanted) or Recipe(wanted)
    recipe = replace(recipe, defaults=recipe.defaults | recipe.defaults_for(dataset))
    plan = Plan(
        name, settings, recipe, seed, fingerprint=_fingerprint(import_classifier(recipe.estimator))
    )
    _check_hyperparameters(plan, weighted=dataset.weights is not None)
    return plan


def _is_scikit_learn(kind: type) -> bool:
    return kind.__module__.startswith("sklearn.")


def _fingerprint(kind: type) -> str:
    """Identify a class by its library's version and its file, since a user's own has no version."""
    library, module = sys.modules[kind.__module__.split(".")[0]], sys.modules[kind.__module__]
    file = getattr(module, "__file__", None)
    return f"{getattr(library, '__version__', '')} {sha256_of(Path(file)) if file else uuid4()}"


def _check_hyperparameters(plan: Plan, weighted: bool) -> None:
    from sklearn.utils.validation import has_fit_parameter

    kind, place = import_classifier(plan.recipe.estimator), f"models.{plan.name}"
    if _is_scikit_learn(kind):  # Other libraries take keys that they do not list.
        accepted = list(signature(kind).parameters)
        for key in (*(plan.settings.model_extra or {}), *plan.settings.search):
            if key not in accepted:
                raise InputError(f"{place} has no setting {key!r}. {suggestion(key, accepted)}")
    trials = [{key: value} for key, values in plan.settings.search.items() for value in values]
    try:
        for trial in [{}, *trials]:
            estimator = plan.estimator(**trial)
            if _is_scikit_learn(kind):
                estimator._validate_params()  # The only public way to this check is a whole fit.
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: {error}") from None
    if weighted and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{place}: {kind.__name__} takes no sample weights. Remove it or data.weight."
        )
