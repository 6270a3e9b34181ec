"""Probabilities beside what happened: all that evaluation needs to know."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Flags, Floats, Ints, modelled_classes


@dataclass(frozen=True, eq=False)
class Forecast:
    """The probability of one event in each row. Weights average 1."""

    outcomes: Floats
    probabilities: Floats
    weights: Floats

    def mean(self, values: Floats | Flags) -> float:
        return float(self.weights @ values) / len(self.weights)


@dataclass(frozen=True, eq=False)
class Predictions:
    outcomes: Ints
    probabilities: Floats
    """``(rows, classes)``."""
    weights: Floats | None = None
    groups: Ints | None = None
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def is_binary(self) -> bool:
        return self.probabilities.shape[1] == 2

    @property
    def outputs(self) -> list[int]:
        return modelled_classes(self.probabilities.shape[1])

    def of_class(self, position: int) -> Forecast:
        return self._forecast(self.outcomes == position, self.probabilities[:, position])

    def top_label(self) -> Forecast:
        """Whether the likeliest class is right, beside the confidence in it."""
        chosen = self.probabilities.argmax(axis=1)
        return self._forecast(self.outcomes == chosen, self.probabilities.max(axis=1))

    def headline(self) -> Forecast:
        """The one forecast that stands for all: of the positive class, or else the top label."""
        return self.of_class(1) if self.is_binary else self.top_label()

    def take(self, rows: Ints | Flags) -> "Predictions":
        optional = (None if a is None else a[rows] for a in (self.weights, self.groups, self.times))
        return Predictions(self.outcomes[rows], self.probabilities[rows], *optional)  # type: ignore[arg-type]

    def _forecast(self, hits: Flags, probabilities: Floats) -> Forecast:
        weights = np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()
        return Forecast(hits.astype(float), np.ascontiguousarray(probabilities), weights)
