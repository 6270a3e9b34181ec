"""Other libraries' estimators: recognised by their classes without an import, and read back."""

import json
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any

from ..arrays import Floats
from ..errors import InputError

BOOSTERS = ("lightgbm", "xgboost", "catboost")
_COMMITTEES = tuple(f"sklearn.{kind}Classifier" for kind in ("Voting", "Stacking", "OneVsRest"))


def is_a(thing: Any, *classes: str) -> bool:
    """Tell whether an object has one of these classes, each written as ``library.Class``."""
    return any(f"{_library(kind)}.{kind.__name__}" in classes for kind in type(thing).__mro__)


def booster_of(estimator: Any) -> str | None:
    """Name the boosting library that an estimator or its class is from, if it is from one."""
    kind = estimator if isinstance(estimator, type) else type(estimator)
    return next((name for name in map(_library, kind.__mro__) if name in BOOSTERS), None)


def objective_of(estimator: Any) -> str:
    """Name a booster's objective, or give "custom" for a function. Other estimators have none."""
    if is_a(estimator, "xgboost.Booster"):
        return json.loads(estimator.save_config())["learner"]["objective"]["name"]
    if is_a(estimator, "lightgbm.Booster"):
        return estimator.dump_model(1).get("objective", "custom").split()[0]
    if (library := booster_of(estimator)) == "catboost":
        settings = estimator.get_all_params() if estimator.is_fitted() else estimator.get_params()
        return str(settings.get("loss_function", ""))
    if library == "lightgbm" and has_classes(estimator):
        return objective_of(estimator.booster_)
    objective = (estimator.objective if library else None) or ""
    return objective if isinstance(objective, str) else "custom" * (library == "lightgbm")


def has_classes(estimator: Any) -> bool:
    """Tell whether a classifier is fitted. CatBoost has ``classes_`` before that, too."""
    classes = getattr(estimator, "classes_", None)
    return not isinstance(estimator, type) and classes is not None and len(classes) > 1


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that a row passes through when a fitted estimator scores it.

    Pipelines and searches are opened, and samplers are left out, since they only act in a fit.
    """
    if is_a(estimator, "sklearn.FrozenEstimator"):
        return steps_of(estimator.estimator)
    if is_a(estimator, "sklearn.BaseSearchCV") and hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if is_a(estimator, "sklearn.BaseThresholdClassifier") and hasattr(estimator, "estimator_"):
        return steps_of(estimator.estimator_)
    if is_a(estimator, "sklearn.Pipeline"):
        return [inner for _, step in estimator.steps for inner in steps_of(step)]
    passes = is_a(estimator, "sklearn.FunctionTransformer") and estimator.func is None
    idle = estimator is None or estimator == "passthrough" or hasattr(estimator, "fit_resample")
    return [] if passes or idle else [estimator]


def takes_documents(estimator: Any) -> bool:
    """Tell whether a pipeline starts with a text vectorizer, which takes strings and no table."""
    first = steps_of(estimator)[0]
    if is_a(first, "sklearn.FeatureUnion"):
        return any(takes_documents(each) for _, each in first.transformer_list if steps_of(each))
    return is_a(first, "sklearn._VectorizerMixin")


def members_of(estimator: Any) -> list[Any]:
    """List the fitted estimators to which a calibrator, a vote or a stack hands all its columns."""
    if is_a(estimator, "sklearn.CalibratedClassifierCV"):
        return [each.estimator for each in estimator.calibrated_classifiers_]
    return estimator.estimators_ if is_a(estimator, *_COMMITTEES) else []


def weight_argument(estimator: Any) -> str | None:
    """Name the argument of ``fit`` that takes sample weights, if there is one."""
    if not is_a(estimator, "sklearn.Pipeline"):
        return "sample_weight" if "sample_weight" in signature(estimator.fit).parameters else None
    name, last = estimator.steps[-1]
    resamples = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
    return f"{name}__{inner}" if not resamples and (inner := weight_argument(last)) else None


def weights_for(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """Give sample weights, if there are any, as arguments of an estimator's ``fit``."""
    return {} if weights is None else {weight_argument(estimator) or "sample_weight": weights}


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def read_estimator(path: Path) -> Any:
    """Load an estimator. As with any such file, this runs code: it must be trusted."""
    import joblib
    import skops.io

    try:
        if path.suffix == ".skops":
            return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
        return joblib.load(path)
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(
            f"{path} cannot be loaded as an estimator: {error!r}. It needs the versions of the "
            f"libraries that saved it, and this is scikit-learn {version('scikit-learn')}."
        ) from None
