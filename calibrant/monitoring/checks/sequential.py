"""A sequential test of calibration, in which the evidence of many nights adds up.

It is a CUSUM (Page, Biometrika 1954) of Bernoulli log-likelihood ratios, as in risk-adjusted
monitoring (Steiner, Cook, Farewell and Treasure, Biostatistics 2000). Each alternative changes the
level or the slope of the log odds, and is tested against the edge of a band of errors that are too
small to matter or to have been avoided in training.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from calibrant.arrays import Floats
from calibrant.config import MonitorConfig
from calibrant.evaluation.predictions import Forecast
from calibrant.models.logistic import softplus
from calibrant.monitoring.checks.results import level_of

_STEPS = np.array([0.15, 0.35, 0.8])
"""The alternatives lie this far beyond the band, in log odds or in the log of the slope."""
_OF_THE_SLOPE = ["too timid (too near their average)", "too extreme (too far from their average)"]
ALTERNATIVES = np.repeat(["too low", "too high", *_OF_THE_SLOPE], len(_STEPS))
_SPREAD_AT_30_PERCENT = 0.21
_SHARES_OF_THE_BUDGET = 3
_MOST_LEVEL_ERROR = 0.3
"""However few rows a model had, a larger error than this is not excused."""


@dataclass(frozen=True)
class Band:
    """The errors of level and slope that count as calibrated, for one class."""

    tolerance: float
    level_error: float
    slope_error: float
    centre: float
    """The log odds that a change of slope leaves as they are."""
    least: float
    """No probability counts as nearer to 0 or 1 than this, so that no one row can decide."""

    @classmethod
    def of(cls, reference: Floats, fitted_rows: int, settings: MonitorConfig) -> "Band":
        """Make the band of a model with these ``(rows,)`` probabilities, fitted on so many rows."""
        least = max(min(reference.mean(), 1 - reference.mean()) / 20, 1e-7)
        p = reference.clip(least, 1 - least)
        spread = p * (1 - p)
        centre = np.average(logit(p), weights=spread)
        information = fitted_rows * np.array(
            [spread.mean(), (spread * (logit(p) - centre) ** 2).mean()]
        )
        errors = np.maximum(information, [_MOST_LEVEL_ERROR**-2, 1]) ** -0.5
        tolerance = settings.min_loss / _SPREAD_AT_30_PERCENT
        return cls(tolerance, float(errors[0]), float(errors[1]), float(centre), float(least))

    def ratios(self, forecast: Forecast, share: float = 1.0) -> Floats:
        """Give the log-likelihood ratio of each alternative, for a ``share`` of all the rows."""
        logits = logit(forecast.probabilities.clip(self.least, 1 - self.least))
        steps, sides = np.append(0, _STEPS), np.array([[1], [-1]])
        # The sum of the level's two allowances would hide a rare rate's doubling for weeks.
        shifts = sides * (max(self.tolerance, self.level_error / np.sqrt(share)) + steps)
        slopes = np.exp(sides * (self.tolerance + self.slope_error / np.sqrt(share) + steps))
        changed = np.concatenate(
            [logits + shifts[..., None], self.centre + slopes[..., None] * (logits - self.centre)]
        )
        likelihoods = (forecast.outcomes * changed - softplus(changed)) @ forecast.weights
        return (likelihoods[:, 1:] - likelihoods[:, :1]).ravel()


@dataclass(frozen=True)
class Cusum:
    """Where the test stands after a series of cohorts."""

    evidence: float
    limit: float
    is_off: bool
    alternative: str
    """What the leading alternative says of the probabilities."""
    start: int
    """The first cohort of the evidence for it."""


def limit_of(settings: MonitorConfig, tests: int = 1) -> float:
    """Give the evidence at which one of that many tests alerts: 6.9 for one, by default."""
    return float(np.log(tests / (_SHARES_OF_THE_BUDGET * level_of(settings))))


def cusum(ratios: Sequence[Sequence[float]], limit: float) -> Cusum:
    """Add up ``(cohorts, alternatives)`` ratios.

    The model is off from when a sum reaches the limit until as much evidence has spoken against
    the leading alternative. Then all sums start again.
    """
    sums, peaks = np.zeros((2, len(ALTERNATIVES)))
    starts, is_off = np.zeros(len(ALTERNATIVES), int), False
    for number, step in enumerate(np.array(ratios)):
        leader = peaks.argmax()
        if is_off and sums[leader] + step[leader] <= peaks[leader] - limit:
            sums, is_off = np.zeros_like(sums), False
        starts[sums == 0] = number
        sums = np.maximum(sums + step, 0)
        peaks = np.maximum(peaks, sums) if is_off else sums
        is_off = is_off or bool(sums.max() >= limit)
    leader = peaks.argmax()
    return Cusum(float(sums[leader]), limit, is_off, str(ALTERNATIVES[leader]), int(starts[leader]))
