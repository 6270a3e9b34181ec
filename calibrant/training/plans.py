"""The config's models, checked and ready to fit."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from pathlib import Path
from pickle import PicklingError
from typing import Any
from uuid import uuid4

import numpy as np
from joblib import hash as hash_of

from calibrant.arrays import Ints
from calibrant.columns.cells import name_key
from calibrant.config import Config, ModelConfig
from calibrant.config.training import BLEND_MEMBERS, GIVEN
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, suggestion
from calibrant.models.calibrators import METHODS
from calibrant.models.libraries import booster_of, weight_argument
from calibrant.models.scorers import Scorer
from calibrant.models.scorers.estimator import Input, link_of
from calibrant.models.storage import sha256_of
from calibrant.own_models.adoption import adopt_models
from calibrant.own_models.columns import as_categories, with_columns
from calibrant.own_models.estimators import (
    checked_classifier,
    class_and_settings,
    import_classifier,
    path_of,
)
from calibrant.training.column_fits import (
    booster_inputs,
    encoded_columns,
    is_pipeline,
    pipeline_inputs,
)
from calibrant.training.hyperparameters import (
    CATEGORICAL,
    is_listed,
    listed_columns,
    unset_defaults,
    with_numbers,
)
from calibrant.training.monotone import HYPERPARAMETERS, constraint_of, directions_of
from calibrant.training.recipes import RECIPES, Recipe, recipe_for

BLEND = "blend"


@dataclass(frozen=True, eq=False)
class Plan:
    """One of the config's models, checked and ready to fit."""

    name: str
    settings: ModelConfig
    recipe: Recipe
    seed: int
    kind: Any = None
    """The estimator's class. A blend has none, nor has a model that came trained."""
    trained: Scorer | None = None
    inputs: tuple[Input, ...] = ()
    """An estimator that has these is fitted on the user's columns, and any other on features."""
    fingerprint: str = ""
    """Of what a fit depends on besides the settings: a library's version, or its code."""
    calibrators: tuple[str, ...] = ()
    """Those of the config that apply to this model. One that only serves a blend has none."""
    members: tuple[str, ...] = ()
    """The models in a blend. Any other model has none."""
    directions: tuple[int, ...] = ()
    """For each column, 1 or -1 where the score may only rise or only fall with it, and else 0."""
    unused: tuple[int, ...] = ()
    """The columns that were dropped, and are only in the schema to calibrate by."""

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Give the user's settings over the recipe's, with the user's own names in them."""
        return self.recipe.defaults | (self.settings.model_extra or {})

    def estimator(self, **chosen: Any) -> Any:
        """Make a new estimator, seeded and on one thread, since the tasks share the cores."""
        from sklearn.base import clone

        given = {
            key: clone(value, safe=False)
            for key, value in self.hyperparameters.items()
            if key not in HYPERPARAMETERS and not (key in CATEGORICAL and is_listed(value))
        } | chosen
        nested = {key: given.pop(key) for key in list(given) if "__" in key}
        estimator = self.kind(**given).set_params(**nested)
        return estimator.set_params(**unset_defaults(estimator, self.seed))

    def numbered(self, dataset: Dataset, columns: Ints, **chosen: Any) -> Any:
        """Make a new estimator for numbered classes, and for features of these columns."""
        return with_numbers(self.estimator(**chosen), dataset, columns, f"models.{self.name}")

    @property
    def gives_probabilities(self) -> bool:
        """Say whether the model gives probabilities, and not only margins."""
        if self.members:
            return True
        return (self.trained.link if self.trained else link_of(self.estimator())) != "margin"

    @property
    def is_pipeline(self) -> bool:
        """Say whether the estimator is a pipeline or holds one."""
        return self.kind is not None and is_pipeline(self.estimator())

    @property
    def constraint(self) -> str | None:
        """Name the hyperparameter that makes the model monotone, if it has one."""
        return constraint_of(self.kind)

    @property
    def can_be_monotone(self) -> bool:
        """Say whether the model may keep a direction. One that came trained is only checked."""
        return bool(self.members or self.trained or self.recipe.keeps_directions or self.constraint)


def make_plans(
    config: Config, dataset: Dataset, given: Mapping[str, Any]
) -> tuple[list[Plan], Dataset, list[str]]:
    """Check the config's models and calibrators, and pair them up. Blends come last.

    ``given`` holds models by name that are objects already. The dataset comes back with the columns
    that the models need. One that cannot keep the config's directions is left out, with a warning.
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
    made, dataset = _single_plans(singles | unlisted, config, dataset, given)
    plans = [_with_columns(plan, config, dataset) for plan in [*made, *plans]]
    encoded = [each.name for each in plans if each.is_pipeline and not each.inputs]

    unfit = [plan.name for plan in plans if any(plan.directions) and not plan.can_be_monotone]
    notes = [f"{name} was left out, since it cannot be made monotone." for name in unfit]
    notes += [
        f"{name} cannot take text or blanks, so it gets encoded features." for name in encoded
    ]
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
    return [plan for plan in plans if plan.calibrators or plan.name in blended], dataset, notes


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
        if (METHODS[name].takes_margins or plan.gives_probabilities)
        and len(dataset.target.classes) >= METHODS[name].fewest_classes
    )


def _is_blend(name: str, settings: ModelConfig) -> bool:
    return not settings.came_trained and (settings.estimator or name) == BLEND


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
        if (own := plan.hyperparameters.get(key)) is not None:
            more = directions_of(own, dataset, f"models.{plan.name}.{key}")
            directions = np.where(directions, directions, more)
    dropped = {name_key(name) for name in config.data.drop}
    unused = [at for at, name in enumerate(dataset.schema.names) if name_key(name) in dropped]
    plan = replace(plan, directions=tuple(directions.tolist()), unused=tuple(unused))
    # A booster has no use for strings, so beside a text it takes features like any other model.
    if booster_of(plan.kind) and all(each.kind != "text" for each in dataset.schema.columns):
        return replace(plan, inputs=booster_inputs(plan.estimator(), dataset, unused))
    if plan.is_pipeline:
        make = partial(plan.numbered, dataset, np.arange(0))
        return replace(plan, inputs=pipeline_inputs(make, dataset, unused, f"models.{plan.name}"))
    return plan


def _single_plans(
    models: dict[str, ModelConfig], config: Config, dataset: Dataset, given: Mapping[str, Any]
) -> tuple[list[Plan], Dataset]:
    """Plan the models that are no blends, and give the dataset with the columns that they need."""
    plans = {
        name: _plan_to_fit(name, settings, given.get(name), dataset, config.seed)
        for name, settings in models.items()
        if not settings.came_trained
    }
    for plan in plans.values():
        _check_hyperparameters(plan, dataset)
    categories = [
        as_categories(dataset.schema.columns[at], (), dataset)
        for plan in plans.values()
        for at in _categories_of(plan, dataset)
    ]
    dataset, adopted = adopt_models(config, with_columns(dataset, categories, config.data), given)
    for name, scorer in adopted.items():
        plans[name] = Plan(name, models[name], Recipe(name), config.seed, trained=scorer)
    return [plans[name] for name in models], dataset


def _categories_of(plan: Plan, dataset: Dataset) -> list[int]:
    """Find the columns that a model's own settings or encoders take as categories."""
    named = [
        at
        for key in CATEGORICAL
        if is_listed(value := plan.hyperparameters.get(key))
        for at in listed_columns(value, dataset, f"models.{plan.name}.{key}")
    ]
    encoded = encoded_columns(plan.estimator()) if plan.is_pipeline else []
    return named + [at for at, name in enumerate(dataset.schema.names) if name in encoded]


def _plan_to_fit(name: str, settings: ModelConfig, given: Any, dataset: Dataset, seed: int) -> Plan:
    wanted = settings.estimator or name
    if settings.members:
        raise InputError(f"models.{name}.members is a setting of blends alone.")
    if given is None and wanted in RECIPES:
        recipe = RECIPES[wanted]
        sized = recipe.defaults_for(dataset) if recipe.defaults_for else {}
        recipe = replace(recipe, defaults=recipe.defaults | sized)
        kind = import_classifier(recipe.estimator)
        return Plan(name, settings, recipe, seed, kind, fingerprint=_fingerprint(kind))
    if given is None and "." not in wanted:
        raise InputError(
            f"There is no built-in model {wanted!r}. {suggestion(wanted, [*RECIPES, BLEND])} "
            f"For your own, set models.{name}.estimator to its import path."
        )
    found = import_classifier(wanted) if given is None else checked_classifier(given, repr(name))
    kind, own = class_and_settings(found)
    recipe = recipe_for(wanted, kind, own | (settings.model_extra or {}))
    settings = _storable(settings) if given is None else _storable(settings, path_of(kind), own)
    return Plan(name, settings, recipe, seed, kind, fingerprint=_fingerprint(kind, own))


def _storable(
    settings: ModelConfig, path: str | None = None, own: dict[str, Any] | None = None
) -> ModelConfig:
    """Give settings from which a later night can make the model again, or that say it cannot."""
    described = (own or {}) | settings.model_dump(exclude_defaults=True)
    described["estimator"] = path or settings.estimator
    with suppress(TypeError, ValueError):
        json.dumps(described, allow_nan=False)
        if not (own or {}).keys() & ModelConfig.model_fields.keys():
            return ModelConfig(**described)
    return ModelConfig(
        estimator=GIVEN, search=settings.search, search_trials=settings.search_trials
    )


def _is_scikit_learn(kind: type) -> bool:
    return kind.__module__.startswith("sklearn.")


def _fingerprint(kind: type, settings: dict[str, Any] | None = None) -> str:
    """Identify a class by its library's version and its file, and an instance by its settings.

    One that has no file, or that holds a lambda, is never taken for an earlier one.
    """
    library, module = sys.modules[kind.__module__.split(".")[0]], sys.modules[kind.__module__]
    with suppress(PicklingError):
        if file := getattr(module, "__file__", None):
            version = getattr(library, "__version__", "")
            return f"{version} {sha256_of(Path(file))} {hash_of(settings)}"
    return str(uuid4())


def _check_hyperparameters(plan: Plan, dataset: Dataset) -> None:
    kind, place = plan.kind, f"models.{plan.name}"
    if _is_scikit_learn(kind):  # Other libraries take keys that they do not list.
        accepted = list(signature(kind).parameters)
        for key in (*plan.hyperparameters, *plan.settings.search):
            if key not in accepted and "__" not in key:
                raise InputError(f"{place} has no setting {key!r}. {suggestion(key, accepted)}")
    trials = [{key: value} for key, values in plan.settings.search.items() for value in values]
    try:
        for trial in [{}, *trials]:
            estimator = plan.numbered(dataset, np.arange(len(dataset.schema.columns)), **trial)
            if _is_scikit_learn(kind):
                estimator._validate_params()  # The only public way to this check is a whole fit.
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: {error}") from None
    if dataset.weights is not None and not weight_argument(estimator):
        raise InputError(
            f"{place}: {kind.__name__} takes no sample weights. Remove it or data.weight."
        )
