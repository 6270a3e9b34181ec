"""A bootstrap whose cost does not grow with rows times resamples.

Rows are dealt into at most `MAX_UNITS` units, and units are resampled. Independent rows are dealt
at random, groups stay whole, and rows in time form consecutive blocks. The same rows and seed give
the same resamples, so that candidates are compared in pairs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, stdtrit

from calibrant.arrays import Floats, Ints
from calibrant.evaluation.predictions import Predictions

MAX_UNITS = 1500


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def named(self, name: str) -> dict[str, float]:
        return {
            name: float(self.value),
            f"{name}_low": float(self.low),
            f"{name}_high": float(self.high),
        }


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    units: Ints
    """The unit of each row."""
    counts: Floats
    """``(resamples, units)``: how often each unit is drawn."""

    @classmethod
    def of(cls, predictions: Predictions, resamples: int, seed: int) -> "Bootstrap":
        rng = np.random.default_rng(seed)
        units = _deal(predictions, rng)
        count = units.max() + 1
        drawn = rng.integers(count, size=(resamples, count)) + count * np.arange(resamples)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return cls(units, counts.astype(float))

    def sums(self, values: Floats) -> Floats:
        """Each resample's sum."""
        return self.counts @ np.bincount(self.units, values)

    def sums_by(self, values: Floats, cells: Ints) -> Floats:
        """``(resamples, cells)`` sums."""
        shape = (self.counts.shape[1], cells.max() + 1)
        return self.counts @ sparse.csr_array((values, (self.units, cells)), shape)

    def means(self, values: Floats, weights: Floats) -> Floats:
        return self.sums(values * weights) / self.sums(weights)

    @property
    def critical(self) -> float:
        """Student's 97.5th percentile: 1.96, or more where there are few units."""
        return float(stdtrit(max(self.counts.shape[1] - 1, 1), 0.975))

    def margin(self, resampled: Floats) -> float:
        """Half the width of a 95% interval."""
        finite = resampled[np.isfinite(resampled)]
        return self.critical * float(finite.std()) if len(finite) > 1 else np.nan

    def around(self, value: float, resampled: Floats) -> Estimate:
        margin = self.margin(resampled)
        return Estimate(value, value - margin, value + margin)

    def positive(self, value: float, resampled: Floats) -> Estimate:
        """For a loss: symmetric on the log scale, which follows its skew."""
        factor = np.exp(self.margin(resampled) / value) if value > 0 else 1
        return Estimate(value, value / factor, value * factor)

    def share(self, value: float, resampled: Floats) -> Estimate:
        """For a value between 0 and 1: symmetric on the logit scale."""
        if not 1e-12 < value < 1 - 1e-12:
            return Estimate(value, value, value)
        margin = self.margin(resampled) / (value * (1 - value))
        return Estimate(value, expit(logit(value) - margin), expit(logit(value) + margin))


def _deal(predictions: Predictions, rng: np.random.Generator) -> Ints:
    rows = len(predictions)
    if predictions.groups is not None:
        groups = np.unique(predictions.groups, return_inverse=True)[1]
        return (rng.permutation(groups.max() + 1) % MAX_UNITS)[groups]
    if predictions.times is not None:
        places = np.argsort(np.argsort(predictions.times, kind="stable"))
        return places * min(int(np.sqrt(rows)), MAX_UNITS) // rows
    return rng.permutation(rows) % MAX_UNITS


def design_effect(residuals: Floats, weights: Floats, clusters: Any) -> float:
    """How many rows are worth one independent row, when those of a cluster err together."""
    if clusters is None:
        return 1.0
    centred = weights * (residuals - np.average(residuals, weights=weights))
    alone = float(centred @ centred)
    return max(1.0, float((np.bincount(clusters, centred) ** 2).sum()) / alone) if alone else 1.0
