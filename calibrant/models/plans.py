"""The config's models, checked and ready to fit."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from calibrant.config import Config, ModelConfig
from calibrant.data.dataset import Dataset
from calibrant.data.files import sha256_of
from calibrant.errors import InputError, suggestion
from calibrant.models.calibrators import METHODS
from calibrant.models.foreign import Trained, adopt, import_classifier, link_of, read_estimator
from calibrant.models.recipes import RECIPES, Recipe


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    settings: ModelConfig
    recipe: Recipe
    seed: int
    trained: Trained | None = None
    fingerprint: str = ""
    """Of what a fit depends on besides the settings: a library's version or a file's content."""

    def estimator(self, **chosen: Any) -> Any:
        """A new estimator: seeded, on one thread (the tasks share the cores), and set as asked."""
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
        return (self.trained.link if self.trained else link_of(self.estimator())) != "margin"


def make_plans(config: Config, dataset: Dataset) -> list[Plan]:
    for method in config.calibrators:
        if method not in METHODS:
            raise InputError(f"There is no calibrator {method!r}. {suggestion(method, METHODS)}")
    plans = [make_plan(name, model, dataset, config.seed) for name, model in config.models.items()]
    if not any(calibrators_for(plan, config) for plan in plans):
        raise InputError("These models give margins, not probabilities. Add platt to calibrators.")
    return [plan for plan in plans if calibrators_for(plan, config)]


def short_cuts(plans: Iterable[Plan], training_rows: int) -> list[str]:
    """A note for each model that is fitted more roughly at this size."""
    return [
        f"{plan.name} has over {large[0]:,} rows, so {large[1]}."
        for plan in plans
        if (large := plan.recipe.large) and training_rows > large[0]
    ]


def calibrators_for(plan: Plan, config: Config) -> list[str]:
    methods = dict.fromkeys(config.calibrators)
    return [name for name in methods if METHODS[name].calibrates or plan.gives_probabilities]


def make_plan(name: str, settings: ModelConfig, dataset: Dataset, seed: int) -> Plan:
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
    """The version of a class's library, and its file, since a user's own class has no version."""
    library, module = sys.modules[kind.__module__.split(".")[0]], sys.modules[kind.__module__]
    file = getattr(module, "__file__", None)
    return f"{getattr(library, '__version__', '')} {sha256_of(Path(file)) if file else uuid4()}"


def _check_hyperparameters(plan: Plan, weighted: bool) -> None:
    from sklearn.utils.validation import has_fit_parameter

    kind, place = import_classifier(plan.recipe.estimator), f"models.{plan.name}"
    if _is_scikit_learn(kind):  # Other libraries take keys that they do not list.
        accepted = kind._get_param_names()
        for key in (*(plan.settings.model_extra or {}), *plan.settings.search):
            if key not in accepted:
                raise InputError(f"{place} has no setting {key!r}. {suggestion(key, accepted)}")
    trials = [{key: value} for key, values in plan.settings.search.items() for value in values]
    try:
        for trial in [{}, *trials]:
            estimator = plan.estimator(**trial)
            if _is_scikit_learn(kind):
                estimator._validate_params()
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: {error}") from None
    if weighted and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{place}: {kind.__name__} takes no sample weights. Remove it or data.weight."
        )
