"""Probabilities beside what happened, which is all that evaluation needs to know."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from calibrant.arrays import Flags, Floats, Ints, modelled_classes

RARE = 0.1
"""Below this base rate, errors are told as ratios, and scales are stretched at the low end."""
_STRATA = 20


@dataclass(frozen=True, eq=False)
class Forecast:
    """The probability of one event. Arrays are ``(rows,)``; weights average 1."""

    outcomes: Floats
    probabilities: Floats
    weights: Floats
    groups: Ints | None = None
    event_weight: float = 1.0
    """A row with the event weighs this many times as much as a like row without it."""

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def is_rare(self) -> bool:
        """Say whether the event's rate is below `RARE`."""
        return self.mean(self.outcomes) < RARE

    def mean(self, values: Floats | Flags) -> float:
        """Average one value a row, by weight."""
        return float(self.weights @ values) / len(self)

    def take(self, rows: Ints | Flags) -> "Forecast":
        """Keep some rows. Rows that all lie in one group speak for that group alone."""
        weights = self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Forecast(
            self.outcomes[rows],
            self.probabilities[rows],
            weights / weights.mean(),
            groups if groups is not None and np.ptp(groups) else None,
            self.event_weight,
        )

    def as_sampled(self) -> "Forecast":
        """Restate the forecast for the rows as they were drawn, as in a case-control study.

        Where one class was thinned and weighted up, its rows' outcomes do not follow the
        probabilities. Dividing the odds by `event_weight` mends that, and changes no odds ratio.
        """
        if self.event_weight == 1:
            return self
        weights = self.weights / self.class_weight(self.outcomes)
        return replace(
            self,
            probabilities=self.probabilities / self.class_weight(1 - self.probabilities),
            weights=weights / weights.mean(),
            event_weight=1.0,
        )

    def class_weight(self, events: Floats) -> Floats:
        """Give the mean weight due to class, among rows of which this share have the event."""
        return 1 + (self.event_weight - 1) * events


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions: ``(rows, classes)`` probabilities, and ``(rows,)`` of all else."""

    outcomes: Ints
    probabilities: Floats
    weights: Floats | None = None
    groups: Ints | None = None
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def is_binary(self) -> bool:
        """Say whether there are two classes."""
        return self.probabilities.shape[1] == 2

    @property
    def outputs(self) -> list[int]:
        """List the classes that are judged: of two, the second stands for both."""
        return modelled_classes(self.probabilities.shape[1])

    @cached_property
    def row_weights(self) -> Floats:
        """Give weights that average 1, also where none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    def of_class(self, position: int) -> Forecast:
        """Give the forecast of one class against the rest."""
        return self._forecast(self.outcomes == position, self.probabilities[:, position])

    def top_label(self) -> Forecast:
        """Give the forecast that the likeliest class is right."""
        chosen = self.probabilities.argmax(axis=1)
        return self._forecast(self.outcomes == chosen, self.probabilities.max(axis=1))

    def headline(self) -> Forecast:
        """Give the forecast that stands for all: of the positive class, or else the top label."""
        return self.of_class(1) if self.is_binary else self.top_label()

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Put the rows of several parts of one table after each other."""
        arrays = ([getattr(part, each.name) for part in parts] for each in fields(cls))
        return cls(*(None if each[0] is None else np.concatenate(each) for each in arrays))  # type: ignore[arg-type]

    def take(self, rows: Ints | Flags) -> "Predictions":
        """Keep some rows."""
        optional = (None if a is None else a[rows] for a in (self.weights, self.groups, self.times))
        return Predictions(self.outcomes[rows], self.probabilities[rows], *optional)  # type: ignore[arg-type]

    def _forecast(self, hits: Flags, probabilities: Floats) -> Forecast:
        outcomes, weights = hits.astype(float), self.row_weights
        ratio = _event_weight(outcomes, probabilities, weights) if np.ptp(weights) else 1.0
        return Forecast(outcomes, np.ascontiguousarray(probabilities), weights, self.groups, ratio)


def _event_weight(outcomes: Floats, probabilities: Floats, weights: Floats) -> float:
    """Regress log weight on outcome among rows of like probability, and shrink noise to nothing."""
    cuts = np.quantile(probabilities, np.arange(1, _STRATA) / _STRATA)
    strata = np.searchsorted(cuts, probabilities)
    sizes = np.maximum(np.bincount(strata), 1)
    hits, logs = (
        values - (np.bincount(strata, values) / sizes)[strata]
        for values in (outcomes, np.log(np.maximum(weights, 1e-300)))
    )
    if abs(hits @ logs) < 1e-9:
        return 1.0
    slope = (hits @ logs) / (hits @ hits)
    variance = np.mean((logs - slope * hits) ** 2) / (hits @ hits)
    return float(np.exp(slope * max(0, 1 - 9 * variance / slope**2)))
