"""A bootstrap whose cost does not grow with rows times resamples.

Rows are dealt into at most `MAX_UNITS` units, and units are resampled. Independent rows are dealt
at random, groups stay whole, and rows in time form consecutive blocks. The same rows and seed give
the same resamples, so that candidates are compared in pairs.
"""

from dataclasses import dataclass
from functools import lru_cache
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
        """Give the value under ``name``, and the bounds with ``_low`` and ``_high`` after it."""
        return {
            name: float(self.value),
            f"{name}_low": float(self.low),
            f"{name}_high": float(self.high),
        }


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each row's unit, and ``(resamples, units)`` counts of their draws."""

    units: Ints
    counts: Floats

    @classmethod
    def of(cls, predictions: Predictions, resamples: int, seed: int) -> "Bootstrap":
        """Deal the rows into units, and draw the resamples."""
        units = deal_units(predictions, np.random.default_rng(seed))
        return cls(units, _counts(int(units.max()) + 1, resamples, seed))

    def sums(self, values: Floats) -> Floats:
        """Sum one value a row in each resample."""
        return self.counts @ np.bincount(self.units, values)

    def sums_by(self, values: Floats, bins: Ints) -> Floats:
        """Sum one value a row within each row's bin, to ``(resamples, bins)``."""
        shape = (self.counts.shape[1], bins.max() + 1)
        return self.counts @ sparse.csr_array((values, (self.units, bins)), shape)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """Average one value a row in each resample, by weight."""
        return self.sums(values * weights) / self.sums(weights)

    @property
    def degrees_of_freedom(self) -> int:
        """Count those of Student's t, which widens an interval that rests on few units."""
        return max(self.counts.shape[1] - 1, 1)

    def margin(self, resampled: Floats) -> float:
        """Give half the width of a 95% interval."""
        finite = resampled[np.isfinite(resampled)]
        critical = float(stdtrit(self.degrees_of_freedom, 0.975))
        return critical * float(finite.std()) if len(finite) > 1 else np.nan

    def around(self, value: float, resampled: Floats) -> Estimate:
        """Put a symmetric interval around a value."""
        margin = self.margin(resampled)
        return Estimate(value, value - margin, value + margin)

    def positive(self, value: float, resampled: Floats) -> Estimate:
        """Put an interval around a loss or a ratio, on the log scale, which follows its skew."""
        factor = np.exp(self.margin(resampled) / value) if value > 0 else 1
        return Estimate(value, value / factor, value * factor)

    def share(self, value: float, resampled: Floats) -> Estimate:
        """Put an interval around a value between 0 and 1, on the logit scale."""
        if not 1e-12 < value < 1 - 1e-12:
            return Estimate(value, value, value)
        margin = self.margin(resampled) / (value * (1 - value))
        return Estimate(value, expit(logit(value) - margin), expit(logit(value) + margin))


@lru_cache(maxsize=2)  # All candidates share two: one out of fold, and one for the test set.
def _counts(units: int, resamples: int, seed: int) -> Floats:
    drawn = np.random.default_rng([seed, 1]).integers(units, size=(resamples, units))
    places = drawn + units * np.arange(resamples)[:, None]
    return np.bincount(places.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def deal_units(predictions: Predictions, rng: np.random.Generator) -> Ints:
    """Give each row's unit. Units may be taken as independent of each other."""
    rows = len(predictions)
    # Rows that all lie in one group speak for that group alone.
    if predictions.groups is not None and np.ptp(predictions.groups):
        groups = np.unique(predictions.groups, return_inverse=True)[1]
        return (rng.permutation(groups.max() + 1) % MAX_UNITS)[groups]
    if predictions.times is not None:
        places = np.argsort(np.argsort(predictions.times, kind="stable"))
        return places * min(int(np.sqrt(rows)), MAX_UNITS) // rows
    return rng.permutation(rows) % MAX_UNITS


def design_effect(residuals: Floats, weights: Floats, clusters: Any) -> float:
    """Say how many rows are worth one independent row, when those of a cluster err together."""
    if clusters is None:
        return 1.0
    centred = weights * (residuals - np.average(residuals, weights=weights))
    alone = float(centred @ centred)
    return max(1.0, float((np.bincount(clusters, centred) ** 2).sum()) / alone) if alone else 1.0
