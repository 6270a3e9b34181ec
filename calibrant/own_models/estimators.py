"""Users' own estimators: imported by path, or opened from whichever file their library saved."""

import sys
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from calibrant.data.files import check_file
from calibrant.errors import InputError
from calibrant.models.libraries import has_classes, is_a, objective_of, read_estimator


def import_classifier(path: str) -> Any:
    """Import a classifier's class, or an instance such as a pipeline. Nothing else is called."""
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        beside = getattr(error, "name", None) == module and Path(f"{module}.py").is_file()
        remedy = " To import from this folder, set PYTHONPATH=." if beside else ""
        raise InputError(f"Cannot import {path!r}: {error}.{remedy}") from None
    return checked_classifier(found, repr(path))


def checked_classifier(found: Any, origin: str) -> Any:
    """Refuse all but a class or an instance that follows scikit-learn's rules for classifiers."""
    kind = found if isinstance(found, type) else type(found)
    if not all(callable(getattr(kind, name, None)) for name in ("fit", "get_params", "set_params")):
        raise InputError(f"{origin} is not a scikit-learn classifier class.")
    if not hasattr(found, "predict_proba") and not hasattr(found, "decision_function"):
        raise InputError(f"{origin} has neither predict_proba nor decision_function.")
    return found


def class_and_settings(classifier: Any) -> tuple[type, dict[str, Any]]:
    """Give a classifier's class and, for an instance, the settings that are not its defaults."""
    if isinstance(classifier, type):
        return classifier, {}
    kind, settings = type(classifier), classifier.get_params(deep=False)
    try:
        defaults = kind().get_params(deep=False)
    except TypeError:  # It has a setting without a default.
        defaults = {name: each.default for name, each in signature(kind).parameters.items()}
    return kind, {
        key: value for key, value in settings.items() if not _same(value, defaults.get(key))
    }


def _same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and repr(value) == repr(default)


def path_of(kind: type) -> str:
    """Give the import path of a class, by its public module where its own is private."""
    public = kind.__module__.split("._")[0]
    offered = getattr(sys.modules[public], kind.__name__, None) is kind
    return f"{public if offered else kind.__module__}.{kind.__qualname__}"


_HEAD = 4096
_FOR_CLASSES = (
    *("binary", "cross_entropy", "multiclass", "multiclassova"),
    *("binary:logistic", "binary:logitraw", "reg:logistic", "multi:softprob"),
)
"""The objectives of LightGBM, and then of XGBoost, with which a booster scores classes."""


def read_trained(path: Path) -> Any:
    """Load a booster's own file, known by its content, or else a skops file or a pickle."""
    check_file(path)
    with path.open("rb") as file:
        head = file.read(_HEAD).lstrip()
    if head.startswith((b"tree\n", b"tree\r")):
        library = "lightgbm"
    elif head.startswith((b"{", b"CBM1")):
        library = "xgboost" if b"learner" in head[:30] else "catboost"
    else:
        return read_estimator(path)
    if (
        library == "catboost"
        and head.startswith(b"{")
        and b'"features_info"' not in path.read_bytes()
    ):
        raise InputError(f"{path} is JSON, but no model of XGBoost or CatBoost.")
    try:
        return _load(library, path, "json" if head.startswith(b"{") else "cbm")
    except ImportError:
        raise InputError(f"{path} is a {library} model. Run: pip install {library}") from None
    except Exception as error:  # Each library has errors of its own.
        cause = str(error).strip().splitlines()[0][:300]
        raise InputError(f"{path} cannot be loaded as a {library} classifier: {cause}") from None


def _load(library: str, path: Path, form: str) -> Any:
    module = import_module(library)
    if library == "lightgbm":
        return module.Booster(model_str=path.read_text(encoding="utf-8"))
    if library == "xgboost":
        booster = module.Booster(model_file=(content := bytearray(path.read_bytes())))
        if "classifier" not in (booster.attr("scikit_learn") or ""):
            return booster
        # The classifier that saved this file stops at its best iteration, and a booster does not.
        (classifier := module.XGBClassifier()).load_model(content)
        return classifier
    return module.CatBoostClassifier().load_model(str(path), format=form)


def as_classifier(trained: Any, origin: str) -> Any:
    """Take a model out of what only holds it, and refuse one that gives no class's score."""
    if is_a(trained, "sklearn.FrozenEstimator"):
        return as_classifier(trained.estimator, origin)
    if is_a(trained, "calibrant.CalibratedSearchCV") and hasattr(trained, "best_model_"):
        return as_classifier(trained.best_model_, origin)
    if is_a(trained, "calibrant.ModelEstimator"):
        return as_classifier(trained.model, origin)
    if is_a(trained, "calibrant.Model"):
        return trained._model
    if is_a(trained, "lightgbm.Booster", "xgboost.Booster"):
        return _bare_booster(trained, origin)
    if type(trained).__name__ == "CatBoost" and has_classes(trained):
        trained = import_module("catboost").to_classifier(trained.copy())
    scores = hasattr(trained, "predict_proba") or hasattr(trained, "decision_function")
    if not is_a(trained, "calibrant.CalibratedModel") and not (scores and has_classes(trained)):
        raise InputError(f"{origin} holds no fitted classifier.")
    return trained


def _bare_booster(booster: Any, origin: str) -> Any:
    if objective_of(booster) == "multi:softmax":  # It would only name the likeliest class.
        (booster := booster.copy()).set_param("objective", "multi:softprob")
    if (objective := objective_of(booster)) not in _FOR_CLASSES:
        raise InputError(f"{origin} gives no probabilities: its objective is {objective}.")
    return booster
