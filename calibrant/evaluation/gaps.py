"""The measures of how far probabilities are from frequencies, with intervals that cover.

Noise makes even true probabilities look off, so these estimates are biased upward and a bootstrap
interval around them misses. We invert a test instead: scale the observed gap from nothing to
more than was seen, simulate outcomes under each, and keep the sizes that could give our estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats
from calibrant.evaluation.bootstrap import Estimate
from calibrant.evaluation.cells import Cells

_RUNGS = 6


@dataclass(frozen=True, eq=False)
class Ladder:
    """Truths of growing miscalibration, from none at all, and frequencies drawn under each."""

    cells: Cells
    truths: Floats
    draws: list[Floats]

    @classmethod
    def of(
        cls, cells: Cells, calibrated: Floats, rng: np.random.Generator, effect: float
    ) -> "Ladder":
        """``calibrated`` are draws with no gap. ``effect`` is the design effect for the rest."""
        gap = _smoothed_gap(cells)
        seen, smoothed = cells.smooth_error(
            np.array([cells.frequencies, cells.probabilities + gap])
        )
        spread = cells.shares @ (gap**2 + cells.probabilities * (1 - cells.probabilities))
        noise = np.sqrt(spread * effect * np.sum(cells.shares**2 * cells.unevenness / cells.rows))
        scales = np.linspace(0, (seen + 3.5 * noise) / max(smoothed, 1e-9), _RUNGS + 1)
        truths = (cells.probabilities + np.outer(scales, gap)).clip(0, 1)
        draws = [cells.draw(truth, len(calibrated) // 2, rng, effect) for truth in truths[1:]]
        return cls(cells, truths, [calibrated, *draws])

    def estimate(self, measure: Callable[[Floats], Floats]) -> tuple[Estimate, Floats]:
        """The measure with its interval, and its value in each draw with no gap."""
        seen = float(measure(self.cells.frequencies[None])[0])
        sizes = np.maximum.accumulate(measure(self.truths))
        simulated = [measure(draws) for draws in self.draws]
        # With no gap there is only one way to be wrong, and it gets the whole 5%.
        ranges = [np.array([0, np.quantile(simulated[0], 0.95)])]
        ranges += [
            np.quantile(values, [0.025, 0.975], method="weibull") for values in simulated[1:]
        ]
        least, most = np.maximum.accumulate(np.array(ranges), axis=0).T
        low = float(np.interp(seen, most, sizes))
        high = float(np.interp(seen, least, sizes)) + max(0, seen - least[-1])
        return Estimate(seen, min(low, seen), max(high, seen)), simulated[0]


def _smoothed_gap(cells: Cells) -> Floats:
    """The gap at each cell, averaged over the cells of similar rank."""
    ranks = np.cumsum(cells.shares) - cells.shares / 2
    width = 0.5 * cells.rows.sum() ** -0.2
    kernel = cells.shares * np.exp(-(((ranks[:, None] - ranks) / width) ** 2) / 2)
    return kernel @ (cells.frequencies - cells.probabilities) / kernel.sum(axis=1)
