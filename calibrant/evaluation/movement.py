"""This measures how far rows' probabilities move between the models of the folds."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats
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
    """This is the share of rows whose predicted class is not the same in all folds."""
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
