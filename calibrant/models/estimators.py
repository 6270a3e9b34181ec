"""Importing and loading users' own estimators, and matching them to the table."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calibrant.data.cells import name_key
from calibrant.data.dataset import Dataset
from calibrant.data.files import check_file
from calibrant.errors import InputError, listing
from calibrant.models.scorers.estimator import PrefitScorer, link_of


def import_classifier(path: str) -> Any:
    """Import a class by its path. Nothing is called until it has proved to be a classifier."""
    from sklearn.base import ClassifierMixin

    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import {path!r}: {error}.") from None
    if not (isinstance(found, type) and issubclass(found, ClassifierMixin)):
        raise InputError(f"{path!r} is not a scikit-learn classifier class.")
    if not hasattr(found, "predict_proba") and not hasattr(found, "decision_function"):
        raise InputError(f"{path!r} has neither predict_proba nor decision_function.")
    return found


def read_estimator(path: Path) -> Any:
    """Load an estimator. As with any such file, this runs code: it must be trusted."""
    import joblib
    import skops.io

    check_file(path)
    try:
        if path.suffix == ".skops":
            return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
        return joblib.load(path)
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{path} cannot be loaded as an estimator: {error!r}.") from None


def adopt(estimator: Any, dataset: Dataset, origin: str) -> PrefitScorer:
    """Match a fitted estimator's classes and columns to the table's."""
    if not hasattr(estimator, "classes_"):
        raise InputError(f"{origin} holds no fitted classifier.")
    target, schema = dataset.target, dataset.schema
    classes, _ = target.read(pd.Series(estimator.classes_), schema.notation)
    if classes.min() < 0 and list(estimator.classes_) == [0, 1]:
        classes = np.array([0, 1])  # It was trained on whether the outcome is the positive one.
    if set(classes) != set(range(len(target.classes))):
        raise InputError(
            f"{origin} predicts {listing(estimator.classes_)}, "
            f"but the classes of {target.name!r} are {listing(target.classes)}."
        )
    features = {name_key(name) for name in schema.names}
    needed = getattr(estimator, "feature_names_in_", [])
    if absent := [name for name in needed if name_key(name) not in features]:
        raise InputError(
            f"{origin} needs the columns {listing(absent)}, which are no features here. "
            "If they were left out, name their kinds in data.kinds."
        )
    return PrefitScorer(link_of(estimator), schema, estimator, classes)
