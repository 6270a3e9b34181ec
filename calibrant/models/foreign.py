"""Users' own estimators, which stay live objects and are stored with skops."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, modelled_classes
from calibrant.data.cells import name_key
from calibrant.data.dataset import Dataset
from calibrant.data.files import check_file
from calibrant.data.schema import Schema
from calibrant.errors import InputError, listing
from calibrant.models.encoding import Encoder
from calibrant.models.scorers import Link, Scorer


@dataclass(frozen=True, eq=False)
class Foreign(Scorer):
    """An estimator that Calibrant fitted on its own features."""

    encoder: Encoder
    estimator: Any
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        return _outputs(self.estimator, self.link, self.encoder.transform(values))


@dataclass(frozen=True, eq=False)
class Trained(Scorer):
    """An estimator that came fitted, and takes the user's columns as they are."""

    schema: Schema
    estimator: Any
    classes: Ints
    """Which of our classes each of the estimator's is."""
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        frame = self.schema.frame_of(values)
        if (names := getattr(self.estimator, "feature_names_in_", None)) is None:
            outputs = _outputs(self.estimator, self.link, frame.to_numpy())
        else:
            frame = frame.rename(columns=name_key)[[name_key(name) for name in names]]
            outputs = _outputs(self.estimator, self.link, frame.set_axis(names, axis=1))
        if outputs.shape[1] == 1:
            outputs = np.hstack([-outputs if self.link == "margin" else 1 - outputs, outputs])
        count = self.classes.max() + 1
        return (outputs @ np.eye(count)[self.classes])[:, modelled_classes(count)]


def link_of(estimator: Any) -> Link:
    return "probability" if hasattr(estimator, "predict_proba") else "margin"


def _outputs(estimator: Any, link: Link, inputs: Any) -> Floats:
    if not len(inputs):
        return np.empty((0, len(modelled_classes(len(estimator.classes_)))))
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM's own.
    if link == "margin":
        return np.asarray(estimator.decision_function(inputs), float).reshape(len(inputs), -1)
    probabilities = np.asarray(estimator.predict_proba(inputs), float)
    return probabilities[:, modelled_classes(probabilities.shape[1])]


def import_classifier(path: str) -> Any:
    """The class at an import path. Nothing is called until it has proved to be a classifier."""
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
    """Load an estimator. As with any such file, this runs code: it must come from a friend."""
    import joblib
    import skops.io

    check_file(path)
    try:
        if path.suffix == ".skops":
            return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
        return joblib.load(path)
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{path} cannot be loaded as an estimator: {error!r}.") from None


def check_storable(scorer: Scorer) -> None:
    """Fail now, as one model, if an estimator would not come back from storage."""
    if isinstance(scorer, Foreign | Trained):
        import skops.io

        stored = skops.io.dumps(scorer.estimator)
        skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))


def adopt(estimator: Any, dataset: Dataset, origin: str) -> Trained:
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
    return Trained(link_of(estimator), schema, estimator, classes)
