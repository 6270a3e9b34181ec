"""This module opens the file of a trained model, in whichever form its library saved it."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from calibrant.data.files import check_file
from calibrant.errors import InputError
from calibrant.models.estimators import read_estimator
from calibrant.models.libraries import has_classes, is_a

_HEAD = 4096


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
        return module.Booster(model_file=bytearray(path.read_bytes()))
    return module.CatBoostClassifier().load_model(str(path), format=form)


def as_classifier(trained: Any, origin: str) -> Any:
    """Take a model out of what only holds it, and refuse one that gives no class's score."""
    if is_a(trained, "sklearn.FrozenEstimator"):
        return as_classifier(trained.estimator, origin)
    if is_a(trained, "calibrant.CalibratedSearchCV") and hasattr(trained, "best_model_"):
        return as_classifier(trained.best_model_, origin)
    if is_a(trained, "calibrant.Model"):
        return trained._model
    if is_a(trained, "xgboost.Booster"):
        trained = _around_xgboost(trained, origin)
    if is_a(trained, "lightgbm.Booster"):
        objective = trained.dump_model(1).get("objective", "custom").split()[0]
        if objective not in ("binary", "cross_entropy", "multiclass", "multiclassova"):
            raise InputError(f"{origin} gives no probabilities: its objective is {objective}.")
        return trained
    if type(trained).__name__ == "CatBoost" and has_classes(trained):
        trained = import_module("catboost").to_classifier(trained.copy())
    scores = hasattr(trained, "predict_proba") or hasattr(trained, "decision_function")
    if not is_a(trained, "calibrant.CalibratedModel") and not (scores and has_classes(trained)):
        raise InputError(f"{origin} holds no fitted classifier.")
    return trained


def _around_xgboost(booster: Any, origin: str) -> Any:
    """Put a bare booster in a classifier, which takes frames and stops at the best iteration."""
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective not in ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"):
        raise InputError(f"{origin} gives no probabilities: its objective is {objective}.")
    classifier = import_module("xgboost").XGBClassifier()
    classifier.load_model(booster.save_raw())
    return classifier
