"""The measures of how far probabilities are from frequencies, with intervals that cover.

Noise makes even true probabilities look off, so these estimates are biased upward and a bootstrap
interval around them misses. We invert a test instead: scale the observed gap from nothing to
more than was seen, simulate outcomes under each, and keep the sizes that could give our estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats
from calibrant.config import EvaluationConfig
from calibrant.evaluation.bins import Bins
from calibrant.evaluation.bootstrap import Estimate, design_effect
from calibrant.evaluation.predictions import Forecast

_SIZES = 5
_FEWEST_DRAWS = 50


@dataclass(frozen=True, eq=False)
class GapSimulation:
    """Truths of growing miscalibration, from none, and frequencies drawn under each."""

    bins: Bins
    truths: Floats
    draws: list[Floats]

    @classmethod
    def of(
        cls, bins: Bins, calibrated: Floats, rng: np.random.Generator, effect: float
    ) -> "GapSimulation":
        """Add to the ``calibrated`` draws others with a gap, at the design effect ``effect``."""
        gap, p = _smoothed_gap(bins), bins.probabilities
        seen, smoothed = bins.smooth_error(np.array([bins.frequencies, p + gap]))
        noise = np.sqrt(effect * bins.variance(gap**2 + p * (1 - p)))
        scales = np.linspace(0, (seen + 3.5 * noise) / max(smoothed, 1e-9), _SIZES + 1)
        truths = (p + np.outer(scales, gap)).clip(0, 1)
        count = max(_FEWEST_DRAWS, len(calibrated) // 5)
        draws = [bins.draw(truth, count, rng, effect) for truth in truths[1:]]
        return cls(bins, truths, [calibrated, *draws])

    def estimate(self, measure: Callable[[Floats], Floats]) -> tuple[Estimate, float]:
        """Give a measure with its interval, and the floor that 95% of true forecasts stay under."""
        seen = float(measure(self.bins.frequencies[None])[0])
        sizes = np.maximum.accumulate(measure(self.truths))
        # With no gap there is only one way to be wrong, and it gets the whole 5%.
        floor = float(np.quantile(measure(self.draws[0]), 0.95))
        simulated = np.array([measure(draws) for draws in self.draws[1:]])
        ranges = np.quantile(simulated, [0.025, 0.975], axis=1, method="weibull").T
        least, most = np.maximum.accumulate(np.vstack([[0, floor], ranges]), axis=0).T
        low = float(np.interp(seen, most, sizes))
        high = float(np.interp(seen, least, sizes)) + max(0, seen - least[-1])
        # An estimate far below the floor is luck: the rows rule out no error that noise can hide.
        return Estimate(seen, min(low, seen), max(high, seen, floor)), floor


def draw_calibrated(
    forecast: Forecast, config: EvaluationConfig, rng: np.random.Generator, draws: int = 0
) -> tuple[Bins, Floats]:
    """Pool a forecast, and draw the frequencies that it could show if it were true.

    Rows of a group that err together count as noise here. Rows of a month do not.
    """
    bins, residuals = Bins.of(forecast, config), forecast.outcomes - forecast.probabilities
    effect = design_effect(residuals, forecast.weights, forecast.groups)
    return bins, bins.draw(bins.probabilities, max(draws, config.resamples), rng, effect)


def _smoothed_gap(bins: Bins) -> Floats:
    """Average the gap at each bin over the bins of similar rank."""
    ranks = np.cumsum(bins.shares) - bins.shares / 2
    width = 0.5 * bins.rows.sum() ** -0.2
    kernel = bins.shares * np.exp(-(((ranks[:, None] - ranks) / width) ** 2) / 2)
    return kernel @ (bins.frequencies - bins.probabilities) / kernel.sum(axis=1)
