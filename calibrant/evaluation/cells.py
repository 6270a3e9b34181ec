"""A forecast pooled into some hundred narrow cells, on which simulation is cheap at any size.

Every function of ``frequencies`` takes a ``(draws, cells)`` matrix and answers for each draw.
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


@dataclass(frozen=True, eq=False)
class Cells:
    """In order of probability. No cell is wider than 1/512, or crosses a percentile or a bin."""

    of_row: Ints
    bins: Ints
    """The bin of the reliability curve that each cell lies in."""
    rows: Ints
    shares: Floats
    probabilities: Floats
    frequencies: Floats
    unevenness: Floats
    """How much unequal weights raise the variance of a cell's frequency."""

    @classmethod
    def of(cls, forecast: Forecast, config: EvaluationConfig) -> "Cells":
        p, weights = forecast.probabilities, forecast.weights
        ordered = np.sort(p)
        edges = np.linspace(0, 1, config.bins + 1)[1:-1]
        if config.binning == "quantile":
            edges = np.quantile(ordered, edges)
        percentiles = ordered[np.arange(1, 100) * len(p) // 100]
        cuts = np.unique(np.concatenate([np.arange(1, _GRID) / _GRID, percentiles, edges]))
        ends = np.searchsorted(ordered, cuts, side="right")
        cuts = cuts[(np.diff(ends, prepend=0) > 0) & (ends < len(p))]  # No cell is empty.
        of_row = np.searchsorted(cuts, p)
        rows, mass = np.bincount(of_row), np.bincount(of_row, weights)
        bins = np.searchsorted(edges, ordered[np.cumsum(rows) - 1])
        return cls(
            of_row,
            np.unique(bins, return_inverse=True)[1],
            rows,
            mass / mass.sum(),
            (np.bincount(of_row, weights * p) / mass).clip(0, 1),
            np.bincount(of_row, weights * forecast.outcomes) / mass,
            rows * np.bincount(of_row, weights**2) / mass**2,
        )

    def draw(self, truth: Floats, draws: int, rng: np.random.Generator, effect: float) -> Floats:
        """Frequencies that these rows could show if ``truth`` were each cell's real probability."""
        noise = rng.binomial(self.rows, truth, (draws, len(truth))) / self.rows - truth
        return truth + noise * np.sqrt(self.unevenness * effect)

    def smooth_error(self, frequencies: Floats) -> Floats:
        """The smooth ECE of Błasiok and Nakkiran.

        That is the area under the absolute gap after smoothing with a Gaussian kernel that is
        reflected at 0 and 1, and whose width equals the result. Cosines diagonalise that kernel.
        """
        gaps = (frequencies - self.probabilities) * self.shares
        spectrum = gaps.astype(np.float32) @ self._cosines
        decay = (-(_WAVES**2) / 2).astype(np.float32)
        width = np.full(len(gaps), 0.03, np.float32)
        for _ in range(6):
            damping = np.exp(np.maximum(np.outer(width**2, decay), -30))
            error = np.abs(dct(spectrum * damping, type=3, overwrite_x=True)).mean(axis=1)
            # A wider kernel lowers the error, so a full step would swing around the answer.
            width = np.maximum(width**0.25 * error**0.75, _NARROWEST_KERNEL, dtype=np.float32)
        return error.astype(float)

    @cached_property
    def _cosines(self) -> Floats:
        return np.cos(np.outer(self.probabilities, _WAVES).astype(np.float32))

    def by_bin(self, frequencies: Floats) -> Floats:
        """``(draws, bins)`` weighted means."""
        starts = np.flatnonzero(np.diff(self.bins, prepend=-1))
        return np.add.reduceat(frequencies * self.shares, starts, axis=-1) / self.bin_shares

    @cached_property
    def bin_shares(self) -> Floats:
        return np.bincount(self.bins, self.shares).astype(float)

    def binned_error(self, frequencies: Floats) -> Floats:
        return np.abs(self.by_bin(frequencies - self.probabilities)) @ self.bin_shares

    def miscalibration(self, frequencies: Floats) -> Floats:
        """How much an isotonic recalibration would lower the Brier score."""
        fitted = isotonic_rows(frequencies, self.shares)
        gain = (frequencies - self.probabilities) ** 2 - (frequencies - fitted) ** 2
        return np.maximum(gain @ self.shares, 0)


def isotonic_rows(values: Floats, weights: Floats) -> Floats:
    """The isotonic fit of each row, in one call: lifted above the last, no row pools with it."""
    lift = (np.ptp(values) + 1) * np.arange(len(values))[:, None]
    weights = np.broadcast_to(np.maximum(weights, 1e-12), values.shape)
    fitted = isotonic_regression((values + lift).ravel(), weights=weights.ravel()).x
    return fitted.reshape(values.shape) - lift
