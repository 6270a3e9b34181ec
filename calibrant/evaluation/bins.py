"""A forecast pooled into some hundred narrow bins, on which simulation is cheap at any size.

Every function of ``frequencies`` takes a ``(draws, bins)`` matrix and answers for each draw.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct
from scipy.optimize import isotonic_regression

from calibrant.arrays import Floats, Ints
from calibrant.config import EvaluationConfig
from calibrant.evaluation.predictions import Forecast

_GRID = 512
_NARROWEST_KERNEL = 1 / _GRID
_WAVES = np.pi * np.arange(_GRID)
_FEW_DRAWS = 8


@dataclass(frozen=True, eq=False)
class Bins:
    """Bins are in order of probability. None is wider than 1/512 or crosses a percentile."""

    of_row: Ints
    points: Ints
    """The point of the reliability curve that each bin belongs to."""
    rows: Ints
    shares: Floats
    probabilities: Floats
    frequencies: Floats
    unevenness: Floats
    """Weights multiply the variance of each bin's frequency by this, their class part aside."""
    event_weight: float

    @classmethod
    def of(cls, forecast: Forecast, config: EvaluationConfig) -> "Bins":
        """Pool a forecast so that no bin crosses an edge of the config's reliability curve."""
        p, weights = forecast.probabilities, forecast.weights
        ordered = np.sort(p)
        edges = np.linspace(0, 1, config.bins + 1)[1:-1]
        if config.binning == "quantile" and forecast.is_rare and ordered[-1] > 0:
            # Bins of like numbers of rows would put nearly all events into the last one.
            edges = ordered[np.searchsorted(ordered.cumsum(), edges * ordered.sum())]
        elif config.binning == "quantile":
            edges = np.quantile(ordered, edges)
        percentiles = ordered[np.arange(1, 100) * len(p) // 100]
        cuts = np.unique(np.concatenate([np.arange(1, _GRID) / _GRID, percentiles, edges]))
        ends = np.searchsorted(ordered, cuts, side="right")
        cuts = cuts[(np.diff(ends, prepend=0) > 0) & (ends < len(p))]  # No bin is empty.
        of_row = np.searchsorted(cuts, p)
        rows, mass = np.bincount(of_row), np.bincount(of_row, weights)
        points = np.searchsorted(edges, ordered[np.cumsum(rows) - 1])
        own_weights = weights / forecast.class_weight(forecast.outcomes)
        return cls(
            of_row,
            np.unique(points, return_inverse=True)[1],
            rows,
            mass / mass.sum(),
            (np.bincount(of_row, weights * p) / mass).clip(0, 1),
            np.bincount(of_row, weights * forecast.outcomes) / mass,
            rows * np.bincount(of_row, own_weights**2) / mass**2,
            forecast.event_weight,
        )

    def draw(self, truth: Floats, draws: int, rng: np.random.Generator, effect: float) -> Floats:
        """Draw frequencies that these rows could show if ``truth`` were each bin's probability.

        ``effect`` multiplies their variance.
        """
        swing = self._swing(truth)
        chances = (truth / swing).clip(0, 1)
        noise = rng.binomial(self.rows, chances, (draws, len(truth))) / self.rows - chances
        return truth + noise * swing * np.sqrt(self.unevenness * effect)

    def variance(self, spread: Floats) -> float:
        """Give the variance of the mean gap, if each bin's outcomes have this ``spread``."""
        scale = self._swing(self.probabilities) ** 2 / self.event_weight
        return float(np.sum(spread * scale * self.shares**2 * self.unevenness / self.rows))

    def _swing(self, truth: Floats) -> Floats:
        """Say how far a row's weighted residual moves when its outcome changes."""
        return self.event_weight * (1 - truth) + truth

    def smooth_error(self, frequencies: Floats) -> Floats:
        """Give the smooth ECE of Błasiok and Nakkiran (ICLR 2024).

        That is the area under the absolute gap after smoothing with a Gaussian kernel that is
        reflected at 0 and 1, and whose width equals the result. Cosines diagonalise that kernel.
        """
        gaps = (frequencies - self.probabilities) * self.shares
        spectrum = gaps.astype(np.float32) @ self._cosines
        few = _smoothed_error(spectrum[:_FEW_DRAWS], 0.03, steps=6)
        if len(spectrum) <= _FEW_DRAWS:
            return few
        return _smoothed_error(spectrum, float(few.mean()), steps=3)  # Draws have like widths.

    @cached_property
    def _cosines(self) -> Floats:
        return np.cos(np.outer(self.probabilities, _WAVES).astype(np.float32))

    def by_point(self, frequencies: Floats) -> Floats:
        """Average into the points of the reliability curve, ``(draws, points)``."""
        starts = np.flatnonzero(np.diff(self.points, prepend=-1))
        return np.add.reduceat(frequencies * self.shares, starts, axis=-1) / self._point_shares

    @cached_property
    def _point_shares(self) -> Floats:
        return np.bincount(self.points, self.shares).astype(float)

    def binned_error(self, frequencies: Floats) -> Floats:
        """Give the expected calibration error (ECE) over the points of the reliability curve."""
        return np.abs(self.by_point(frequencies - self.probabilities)) @ self._point_shares

    def miscalibration(self, frequencies: Floats) -> Floats:
        """Say how much an isotonic recalibration would lower the Brier score."""
        fitted = isotonic_rows(frequencies, self.shares)
        gain = (frequencies - self.probabilities) ** 2 - (frequencies - fitted) ** 2
        return np.maximum(gain @ self.shares, 0)


def _smoothed_error(spectrum: Floats, start: float, steps: int) -> Floats:
    """Move each kernel's width from ``start`` towards the error that it gives."""
    decay = (-(_WAVES**2) / 2).astype(np.float32)
    width = np.array([max(start, _NARROWEST_KERNEL)], np.float32)
    for _ in range(steps):
        damping = np.exp(np.maximum(np.outer(width**2, decay), -30))
        error = np.abs(dct(spectrum * damping, type=3, overwrite_x=True)).mean(axis=1)
        # A wider kernel lowers the error, so a full step would swing around the answer.
        width = np.maximum(width**0.25 * error**0.75, _NARROWEST_KERNEL, dtype=np.float32)
    return error.astype(float)


def isotonic_rows(values: Floats, weights: Floats) -> Floats:
    """Fit each row by isotonic regression in one call: lifted above the last, no row pools."""
    lift = (np.ptp(values) + 1) * np.arange(len(values))[:, None]
    weights = np.broadcast_to(np.maximum(weights, 1e-12), values.shape)
    fitted = isotonic_regression((values + lift).ravel(), weights=weights.ravel()).x
    return fitted.reshape(values.shape) - lift
