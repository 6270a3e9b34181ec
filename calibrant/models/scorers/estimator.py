"""Users' own estimators, which stay live objects and are stored with skops."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from calibrant.arrays import Floats, Ints, modelled_classes
from calibrant.data.cells import name_key
from calibrant.data.schema import Schema
from calibrant.models.encoding import Encoder
from calibrant.models.scorers.base import Link, Scorer


@dataclass(frozen=True, eq=False)
class EstimatorScorer(Scorer):
    """This scorer holds an estimator that Calibrant fitted on its own features."""

    encoder: Encoder
    estimator: Any
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        return _outputs(self.estimator, self.link, self.encoder.transform(values))


@dataclass(frozen=True, eq=False)
class PrefitScorer(Scorer):
    """This scorer holds an estimator that came fitted, and gives it the user's own columns."""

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
    """Say whether an estimator gives probabilities or only margins."""
    return "probability" if hasattr(estimator, "predict_proba") else "margin"


def _outputs(estimator: Any, link: Link, inputs: Any) -> Floats:
    if not len(inputs):
        return np.empty((0, len(modelled_classes(len(estimator.classes_)))))
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM's own.
    if link == "margin":
        return np.asarray(estimator.decision_function(inputs), float).reshape(len(inputs), -1)
    probabilities = np.asarray(estimator.predict_proba(inputs), float)
    return probabilities[:, modelled_classes(probabilities.shape[1])]
