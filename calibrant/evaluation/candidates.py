"""What is compared: any source of probabilities, and a base model with one calibrator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from calibrant.arrays import Floats
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.predictions import Predictions
from calibrant.formatting import percent, points
from calibrant.models.model import CalibratedModel

_LARGE = 0.15
"""A move is large from this size or, for a rare outcome, from twice its rate."""


@dataclass(frozen=True)
class Movement:
    """A row's move is the range of its probability over the fold models."""

    median: float
    worst_tenth: float
    """One row in ten moves this far, or further."""
    flipped: float
    """The share of rows whose predicted class is not the same in all folds."""
    is_large: bool

    def metrics(self) -> dict[str, float]:
        """Give the figures by the names that JSON and MLflow have for them."""
        return {"fold_movement": self.median, "fold_movement_p90": self.worst_tenth}

    @property
    def sentence(self) -> str:
        """Say how far rows move."""
        return (
            f"Between the fold models, a typical row's probability moves by {points(self.median)}, "
            f"and one row in ten by {points(self.worst_tenth)} or more. "
            f"The prediction changes for {percent(self.flipped)} of rows."
        )

    def warnings(self, name: str) -> list[str]:
        """Warn if single rows move far, however well calibrated the model is overall."""
        warning = (
            f"Single rows' probabilities from {name} depend on the luck of the training sample. "
            f"{self.sentence} More rows or a simpler model would steady them, and "
            "explain.bootstrap gives each row an interval."
        )
        return [warning] * self.is_large


def fold_movement(model: CalibratedModel, fold_scores: Floats) -> Movement:
    """Measure the moves in ``(folds, rows, outputs)`` scores, after the model's own calibrator.

    Of several classes, a row's likeliest counts. The folds share most of their rows, so a wholly
    new sample would move a probability further. Riley and Collins, Biometrical Journal 2023.
    """
    probabilities = model.calibrator.probabilities(fold_scores)
    means = probabilities.mean(axis=0)
    moves = np.ptp(probabilities, axis=0)[np.arange(len(means)), means.argmax(axis=1)]
    median, worst_tenth = np.quantile(moves, [0.5, 0.9]).tolist()
    predicted = np.array([model.predicted_classes(each) for each in probabilities])
    large = min(_LARGE, 2 * (1 - means.mean(axis=0).max()))
    flipped = float((predicted != predicted[0]).any(axis=0).mean())
    return Movement(median, worst_tenth, flipped, bool(worst_tenth >= large))


_OWN = "a user's own"
_SIMPLEST_FIRST = (
    "scorecard",
    "logistic",
    "naive_bayes",
    "spline",
    "tree",
    "svm",
    "forest",
    "boosting",
    "pairs",
    _OWN,
    "blend",
)


@dataclass(frozen=True, eq=False)
class Contender:
    """Whatever gives probabilities: a candidate, or a column in an audit."""

    name: str
    predictions: Predictions
    assessment: Assessment
    test: Assessment | None
    """The assessment of the test set, where there is one."""

    @property
    def base(self) -> str:
        """Name the base model, which candidates with different calibrators share."""
        return self.name

    @property
    def method(self) -> str | None:
        """Name the calibrator, if Calibrant fitted one."""
        return None

    def metrics(self) -> dict[str, float]:
        """Give all metrics by name, those of the test set with ``test_`` before them."""
        return self.assessment.metrics() | (self.test.metrics("test_") if self.test else {})


@dataclass(frozen=True, eq=False)
class Candidate(Contender):
    """A candidate's `predictions` and `assessment` are out of fold, for `Split.scored`."""

    model: CalibratedModel
    movement: Movement | None = None
    """A model that came trained has no fold models, and so none."""

    def metrics(self) -> dict[str, float]:
        """Give a contender's metrics, and how far rows move between the fold models."""
        return super().metrics() | (self.movement.metrics() if self.movement else {})

    @property
    def base(self) -> str:
        """Name the base model as the config does."""
        return self.model.provenance.base

    @property
    def method(self) -> str:
        """Name the calibrator."""
        return self.model.calibrator.method

    @property
    def kind(self) -> str:
        """Name the built-in model behind it, whatever the config calls it, or else a user's own."""
        settings = self.model.provenance.base_settings
        kind = settings.estimator or self.base
        return kind if kind in _SIMPLEST_FIRST and not settings.came_trained else _OWN

    @property
    def complexity(self) -> tuple[int, bool]:
        """Order candidates from the simplest: by kind of model, and then raw before calibrated."""
        return _SIMPLEST_FIRST.index(self.kind), self.method != "raw"


Entry = TypeVar("Entry", bound=Contender, covariant=True)


def best_of_each_model(ranked: Sequence[Entry]) -> list[Entry]:
    """Keep the first candidate of each base model, in order."""
    best: dict[str, Entry] = {}
    for each in ranked:
        best.setdefault(each.base, each)
    return list(best.values())
