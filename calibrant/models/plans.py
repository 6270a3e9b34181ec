"""The config's models, checked and ready to fit."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any
from uuid import uuid4

from calibrant.config import Config, ModelConfig
from calibrant.data.dataset import Dataset
from calibrant.data.files import sha256_of
from calibrant.errors import InputError, suggestion
from calibrant.models.calibrators import METHODS
from calibrant.models.estimators import adopt, import_classifier, read_estimator
from calibrant.models.recipes import RECIPES, Recipe
from calibrant.models.scorers.estimator import PrefitScorer, link_of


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
    """Those of the config that apply to this model."""

    def estimator(self, **chosen: Any) -> Any:
        """Make a new estimator, seeded and on one thread, since the tasks share the cores."""
        kind = import_classifier(self.recipe.estimator)
        given = {**self.recipe.defaults, **(self.settings.model_extra or {}), **chosen}
        estimator = kind(**given)
        accepted = estimator.get_params(deep=False)
        ours = {"random_state": self.seed} | ({} if _is_scikit_learn(kind) else {"n_jobs": 1})
        return estimator.set_params(
            **{k: v for k, v in ours.items() if k in accepted and k not in given}
        )

    @property
    def gives_probabilities(self) -> bool:
        """Say whether the model gives probabilities, and not only margins."""
        return (self.trained.link if self.trained else link_of(self.estimator())) != "margin"


def make_plans(config: Config, dataset: Dataset) -> list[Plan]:
    """Check the config's models and calibrators, and pair them up."""
    for method in config.calibrators:
        if method not in METHODS:
            raise InputError(f"There is no calibrator {method!r}. {suggestion(method, METHODS)}")
    plans = [_make_plan(name, model, dataset, config.seed) for name, model in config.models.items()]
    plans = [replace(plan, calibrators=_calibrators_for(plan, config)) for plan in plans]
    if not any(plan.calibrators for plan in plans):
        raise InputError("These models give margins, not probabilities. Add platt to calibrators.")
    return [plan for plan in plans if plan.calibrators]


def short_cuts(plans: Iterable[Plan], training_rows: int) -> list[str]:
    """Write a note for each model that is fitted more roughly at this size."""
    return [
        f"{plan.name} has over {large[0]:,} rows, so {large[1]}."
        for plan in plans
        if (large := plan.recipe.large) and training_rows > large[0]
    ]


def _calibrators_for(plan: Plan, config: Config) -> tuple[str, ...]:
    methods = dict.fromkeys(config.calibrators)
    return tuple(name for name in methods if METHODS[name].calibrates or plan.gives_probabilities)


def _make_plan(name: str, settings: ModelConfig, dataset: Dataset, seed: int) -> Plan:
    if settings.trained:
        path = Path(settings.trained)
        trained = adopt(read_estimator(path), dataset, path.name)
        kind, content = type(trained.estimator), sha256_of(path)
        return Plan(
            name, settings, Recipe(f"{kind.__module__}.{kind.__name__}"), seed, trained, content
        )
    wanted = settings.estimator or name
    if wanted not in RECIPES and "." not in wanted:
        raise InputError(
            f"There is no built-in model {wanted!r}. {suggestion(wanted, RECIPES)} "
            f"For your own, set models.{name}.estimator to its import path."
        )
    recipe = RECIPES.get(wanted) or Recipe(wanted)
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
