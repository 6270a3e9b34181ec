"""How far a forecast's odds are from the truth, on a scale that suits any base rate.

The error is the root mean square of true less given log odds, each row weighted by ``p(1 - p)``.
Recalibrating with a curve of k parameters lowers the deviance by about a noncentral chi-squared
with k degrees of freedom, whose noncentrality is the squared error times the Fisher information.
The root of such a variable is nearly normal with variance 1, which gives the bounds. With a
straight line, the test of no error is that of Cox (Biometrika 1958). That square law fails for a
large error of level, whose bounds are the shifts that would cost as much deviance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, expit, logit, ndtri, rel_entr, stdtrit

from calibrant.arrays import Floats, Ints
from calibrant.evaluation.predictions import Forecast
from calibrant.models.logistic import fit_logistic, softplus

ONE_SIDED = float(ndtri(0.95))
_LINE, _CURVE, _FINE = 2, 5, 20
"""The knots of three curves: for level and slope, for bends, and for waves."""
_SHARE_OF_ALARMS = {_LINE: 0.7, _CURVE: 0.15, _FINE: 0.15}
_INFORMATION_A_KNOT = 10
_STEPS = 512
_SUREST = 1e-9
LARGEST_FACTOR = 100
TRIFLE = float(np.log(1.1))
"""A smaller error in log odds is not worth a remark, however sure it is."""


@dataclass(frozen=True)
class OddsError:
    """One-sided 95% bounds on the error in log odds. `low` is 0 if none was found."""

    low: float
    high: float
    information: float
    """The sum of ``p(1 - p)``, less what weights and groups cost."""
    slope: float
    """The slope of the true log odds on the given ones, or NaN if those are all alike."""

    @property
    def factors(self) -> tuple[float, float]:
        """Give the bounds as factors on the odds, rounded outward, up to `LARGEST_FACTOR`."""
        low, high = 100 * np.exp(np.minimum([self.low, self.high], 20)).clip(max=LARGEST_FACTOR)
        return float(np.floor(low) / 100), float(np.ceil(high) / 100)


@dataclass(frozen=True, eq=False)
class _Pooled:
    """A forecast pooled in narrow steps of log odds, so that fits cost the same at any size."""

    of_row: Ints
    weights: Floats
    logits: Floats
    frequencies: Floats

    @classmethod
    def of(cls, forecast: Forecast) -> "_Pooled":
        p = forecast.probabilities.astype(float).clip(_SUREST, 1 - _SUREST)
        logits = logit(p)
        steps = ((logits - logits.min()) * _STEPS / max(np.ptp(logits), 1e-3)).astype(int)
        of_row = np.cumsum(np.bincount(steps) > 0)[steps] - 1
        weights = np.maximum(np.bincount(of_row, forecast.weights), 1e-300)
        given, seen = (np.bincount(of_row, forecast.weights * v) for v in (p, forecast.outcomes))
        return cls(of_row, weights, logit((given / weights).clip(_SUREST)), seen / weights)

    @property
    def information(self) -> Floats:
        return self.weights * expit(self.logits) * expit(-self.logits)

    def fit(self, knots: int) -> tuple[Floats, int]:
        """Give the log odds of the best piecewise linear curve, and how many knots it has."""
        reached = np.cumsum(self.information)
        inner = np.searchsorted(reached, reached[-1] * np.arange(1, knots - 1) / (knots - 1))
        places = np.unique(self.logits[[0, *inner, -1]])
        basis = np.column_stack([np.interp(self.logits, places, e) for e in np.eye(len(places))])
        return basis @ fit_logistic(basis, self.frequencies, self.weights), len(places)

    def deviance(self, logits: Floats) -> float:
        return 2 * float(self.weights @ (softplus(logits) - self.frequencies * logits))

    def level_gain(self) -> float:
        """Give about the deviance that mending the level saves, below 0 if it is too high."""
        rates = (self.frequencies, expit(self.logits))
        seen, given = (np.average(each, weights=self.weights).clip(0, 1) for each in rates)
        gain = 2 * self.weights.sum() * rel_entr([seen, 1 - seen], [given, 1 - given]).sum()
        return float(np.copysign(gain, seen - given))

    def shift_costing(self, deviances: Floats, direction: float) -> Floats:
        """Find how far the true log odds must all lie in one direction to cost each deviance."""
        shifts = direction * np.geomspace(1e-3, 2 * np.log(LARGEST_FACTOR), 100)[:, None]
        true = self.logits + shifts
        costs = 2 * (expit(true) * shifts - softplus(true) + softplus(self.logits)) @ self.weights
        return np.interp(np.sqrt(deviances), np.sqrt(costs.clip(0)), np.abs(shifts[:, 0]), left=0)


def odds_error(
    forecast: Forecast, false_alarms: float, blocks: Ints | None = None, luck: float | None = None
) -> OddsError:
    """Bound the error. ``false_alarms`` is the most often that one is found in a true forecast.

    ``blocks`` gives each row's stretch of time, if rows that are near in time may err together.
    ``luck`` is given where each fold's forecast was fitted to the others' outcomes. It is the
    variance that fitting leaves in the model that ships, and widens the bounds. A fold that ran
    high then also gets a lower forecast, which makes waves that no shipped model has. So waves
    count half towards the lower bound.
    """
    forecast = forecast.as_sampled()
    pooled = _Pooled.of(forecast)
    line, line_knots = pooled.fit(_LINE)
    clusters = blocks if forecast.groups is None else forecast.groups
    effect = _design_effect(forecast, pooled, line, clusters)
    information = float(pooled.information.sum()) / effect
    most_knots = max(_CURVE, int(information / _INFORMATION_A_KNOT))
    low = high = most_gain = 0.0
    for wanted, share in _SHARE_OF_ALARMS.items():
        logits, knots = (
            (line, line_knots) if wanted == _LINE else pooled.fit(min(wanted, most_knots))
        )
        gain = (pooled.deviance(pooled.logits) - pooled.deviance(logits)) / effect
        critical = chdtri(knots, share * false_alarms)
        if (shown := gain / 2 if luck is not None and wanted == _FINE else gain) > critical:
            low = max(low, _noncentrality(shown, knots, -ONE_SIDED))
            most_gain = max(most_gain, shown - knots)
        if gain > critical or wanted == _CURVE:
            # A gain below what noise gives on average is luck, and must not narrow the bound.
            high = max(high, _noncentrality(max(gain, knots), knots, ONE_SIDED))
    bounds, level = np.sqrt(np.array([low, high]) / information), pooled.level_gain() / effect
    if low and abs(level) > most_gain / 2:
        bounds = pooled.shift_costing(effect * np.array([low, high]), np.sign(level))
    if luck:  # In time, the folds' calibrators also differ by drift, which excuses no error.
        bounds = np.sqrt((bounds**2 + [-luck * (blocks is None), luck]).clip(0))
    slope = (line[-1] - line[0]) / np.ptp(pooled.logits) if line_knots > 1 else np.nan
    return OddsError(float(bounds[0]), float(bounds[1]), information, float(slope))


def information_needed(error: float) -> float:
    """Give the information at which a true forecast is bounded by ``error`` nine times in ten."""
    return _noncentrality(chdtri(_CURVE, 0.1), _CURVE, ONE_SIDED) / error**2


def recalibrated(forecast: Forecast) -> Forecast:
    """Take the overall error out of a forecast, with a curve as fine as its rows can carry."""
    forecast = forecast.as_sampled()
    pooled = _Pooled.of(forecast)
    logits, _ = pooled.fit(int(np.clip(pooled.information.sum() / 100, _LINE, _FINE)))
    return Forecast(
        forecast.outcomes, expit(logits)[pooled.of_row], forecast.weights, forecast.groups
    )


def _noncentrality(gain: float, knots: int, errors: float) -> float:
    return max(0.0, max(0.0, float(np.sqrt(gain)) + errors) ** 2 - (knots - 1))


def _design_effect(
    forecast: Forecast, pooled: _Pooled, line: Floats, clusters: Ints | None
) -> float:
    """Say how much weights and clusters raise the variance of level or slope, whichever is more.

    Dividing a likelihood ratio by this is the correction of Rao and Scott (1984).
    """
    weights, p = forecast.weights, forecast.probabilities
    if clusters is None and not np.ptp(weights):
        return 1.0
    centred = pooled.logits - np.average(pooled.logits, weights=pooled.information)
    residuals = forecast.outcomes - expit(line)[pooled.of_row]
    effects = [1.0]
    for term in (np.ones(len(p)), centred[pooled.of_row]):
        implied, seen = weights * p * (1 - p) * term**2, weights * (residuals * term) ** 2
        effects += [weights @ each / each.sum() for each in (implied, seen) if each.sum() > 1e-9]
        if clusters is not None and seen.sum() > 1e-9:
            sums = np.bincount(clusters, weights * residuals * term)
            effects.append(sums @ sums / seen.sum() * _doubt(clusters, weights))
    return float(max(effects))


def _doubt(clusters: Ints, weights: Floats) -> float:
    """Widen a variance that rests on few clusters, as Student's t widens the normal."""
    sizes = np.bincount(clusters, weights)
    count = max(2.0, sizes.sum() ** 2 / (sizes @ sizes))
    return count / (count - 1) * (stdtrit(count - 1, 0.99) / ndtri(0.99)) ** 2
