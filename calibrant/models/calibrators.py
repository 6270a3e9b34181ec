"""Calibrators, which map a base model's scores to probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from ..arrays import Floats, Ints, Link, complete
from .logistic import (
    FAINT,
    as_rows,
    fit_logistic,
    fit_penalised,
    fit_rising,
    smoothing_for,
    softplus,
)

NEVER_CERTAIN = 1e-9
_KNOTS, _STEPS_A_KNOT = 12, 16
_STIFFNESSES = (30, 1, 0.3, 0.1, 0.03, 0.01)
"""The roots of the penalties that `smooth` tries on its changes of slope."""
_COST_OF_FREEDOM = 1.5
"""What a degree of freedom must save in summed log loss. Akaike's 1 lets noise bend the curve."""

Fit = Callable[[Floats, Floats, Floats], Floats]
"""A fit takes scores, outcomes as 0 or 1, and weights, and gives parameters."""
Apply = Callable[[Floats, Floats], Floats]
"""Applying takes parameters and scores, and gives probabilities."""


@dataclass(frozen=True)
class Method:
    """One way to calibrate: how it is fitted, and how it is applied."""

    fit: Fit
    apply: Apply
    on_logits: bool = True
    """Whether probabilities are turned into logits first. Margins always come as they are."""
    joint: bool = False
    """Whether it takes all classes at once. Otherwise each is calibrated against the rest."""
    calibrates: bool = True
    """False for the method that passes probabilities on unchanged, even those of 0 and 1."""
    fewest_positives: int = 0
    """Below this many rows of a class it overfits, and the run warns of that."""
    fewest_classes: int = 2
    """It is only tried on tables with at least this many classes."""
    takes_margins: bool = True
    """False for a method that keeps the scale of its scores, which a margin does not have."""


@dataclass(frozen=True)
class Calibrator:
    """A fitted method, with parameters for each output or for all at once."""

    method: str
    parameters: tuple[tuple[float, ...], ...]
    smoothing: float | None
    """What is added to a probability and its complement before the logit. None takes no logit."""

    def probabilities(self, scores: Floats) -> Floats:
        """Turn ``(..., outputs)`` scores into ``(..., classes)`` probabilities."""
        return complete(self.outputs(scores))

    def outputs(self, scores: Floats) -> Floats:
        """Give the probabilities of the modelled classes alone."""
        method, scores = METHODS[self.method], _logits(scores, self.smoothing)
        if method.joint:
            mapped = method.apply(self._arrays[0], scores)
        else:
            pairs = enumerate(self._arrays)
            mapped = np.stack([method.apply(each, scores[..., at]) for at, each in pairs], axis=-1)
        if method.calibrates:
            mapped = mapped.clip(NEVER_CERTAIN, 1 - NEVER_CERTAIN)
        return mapped if mapped.shape[-1] == 1 else complete(mapped)

    @cached_property
    def _arrays(self) -> list[Floats]:
        return [np.array(each) for each in self.parameters]


def fit_calibrator(
    name: str, link: Link, scores: Floats, outcomes: Ints, weights: Floats | None = None
) -> Calibrator:
    """Fit a method of `METHODS` to ``(rows, outputs)`` scores of rows that the model has not seen.

    ``outcomes`` are the positions of the rows' classes, and ``link`` is the scorer's.
    """
    method = METHODS[name]
    hits, weights = as_rows(outcomes, max(2, scores.shape[1]), weights)
    smoothing = smoothing_for(hits, weights) if method.on_logits and link != "margin" else None
    scores = _logits(scores, smoothing)
    parts = [(scores, hits)] if method.joint else zip(scores.T, hits.T, strict=True)
    parameters = tuple(tuple(method.fit(x, y, weights).tolist()) for x, y in parts)
    return Calibrator(name, parameters, smoothing)


def _logits(scores: Floats, smoothing: float | None) -> Floats:
    return scores if smoothing is None else np.log((scores + smoothing) / (1 - scores + smoothing))


def _targets(hits: Floats, weights: Floats) -> Floats:
    """Give Platt's targets, which stop short of 0 and 1."""
    positives, negatives = weights @ hits, weights @ (1 - hits)
    return np.where(hits, (positives + 1) / (positives + 2), 1 / (negatives + 2))


def _regress(terms: Floats, hits: Floats, weights: Floats) -> Floats:
    """Give slopes and then an intercept, fitted to Platt's targets."""
    centre, spread = terms.mean(axis=0), terms.std(axis=0)
    spread[spread <= 1e-10 * np.abs(centre)] = np.inf  # Constant, but for rounding.
    design = np.column_stack([(terms - centre) / spread, np.ones(len(hits))])
    fitted = fit_logistic(design, _targets(hits, weights), weights)
    slopes = fitted[:-1] / spread
    return np.append(slopes, fitted[-1] - slopes @ centre)


def _fit_platt(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Fit a logistic curve to the scores (Platt 1999)."""
    return _regress(scores[:, None], hits, weights)


def _platt(parameters: Floats, scores: Floats) -> Floats:
    return expit(parameters[0] * scores + parameters[1])


def _fit_beta(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Regress on ``log p`` and ``-log(1 - p)`` (Kull, Silva Filho and Flach 2017).

    A falling term is dropped, so that the map stays monotone.
    """
    terms = np.column_stack([-softplus(-scores), softplus(scores)])
    parameters = _regress(terms, hits, weights)
    falling = parameters[:2] < 0
    return _regress(terms * ~falling, hits, weights) if falling.any() else parameters


def _beta(parameters: Floats, scores: Floats) -> Floats:
    return expit(
        -parameters[0] * softplus(-scores) + parameters[1] * softplus(scores) + parameters[2]
    )


def _fit_isotonic(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Give the scores and then the probabilities of the corners (Zadrozny and Elkan 2002)."""
    from sklearn.isotonic import IsotonicRegression

    half_a_row = 0.5 / (weights.sum() + 1)
    fitted = IsotonicRegression(y_min=half_a_row, y_max=1 - half_a_row).fit(scores, hits, weights)
    return np.concatenate([fitted.X_thresholds_, fitted.y_thresholds_])


def _interpolated(parameters: Floats, scores: Floats) -> Floats:
    # scikit-learn merges scores closer than 1e-15, so no slope here can overflow.
    corners, heights = np.split(parameters, 2)
    return np.interp(scores, corners, heights)


def _fit_smooth(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Give the knots and then the log odds of a rising linear spline, which is flat beyond them.

    Changes of slope are penalised (Eilers and Marx 1996), so few rows leave it at Platt's line.
    """
    knots = _knots(scores, hits, weights)
    places = np.interp(scores, knots, np.arange(len(knots)))
    # Pooling rows in narrow steps makes the fit cost the same at any size.
    steps = np.unique((places * _STEPS_A_KNOT).astype(int), return_inverse=True)[1]
    sizes = np.bincount(steps, weights).clip(1e-300)
    places, targets = (
        np.bincount(steps, weights * each) / sizes for each in (places, _targets(hits, weights))
    )
    ramps = (places[:, None] - np.arange(-1, len(knots) - 1)).clip(0, 1)
    slopes = np.diag(np.ptp(knots) / np.diff(knots))
    bends = np.pad(np.diff(slopes, axis=0), ((0, 0), (1, 0)))
    rises: Floats = np.zeros(len(knots))
    rises[0], fits = logit(sizes @ targets / sizes.sum()), []
    for stiffness in _STIFFNESSES:
        rises, loss, freedom = fit_rising(ramps, targets, sizes, stiffness * bends, rises)
        fits.append((loss + _COST_OF_FREEDOM * freedom, rises))
    return np.append(knots, np.cumsum(min(fits, key=lambda fit: fit[0])[1]))


def _knots(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Place knots at quantiles in which both classes weigh alike, so that a rare one gets some."""
    balanced = weights / np.where(hits, weights @ hits, weights @ (1 - hits)).clip(1e-300)
    shares = np.linspace(0, 1, _KNOTS)
    knots = np.quantile(scores, shares, weights=balanced, method="inverted_cdf")
    closest = max(1e-4 * np.ptp(knots), 1e-10 * np.abs(knots).max(), 1e-100)
    return knots[np.diff(knots, prepend=-np.inf) > closest]


def _smooth(parameters: Floats, scores: Floats) -> Floats:
    return expit(_interpolated(parameters, scores))


def _class_logits(scores: Floats) -> Floats:
    """Give log probabilities, up to a constant in each row."""
    return -softplus(
        np.concatenate([scores, -scores], axis=-1) if scores.shape[-1] == 1 else -scores
    )


def _fit_temperature(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Find the one number to divide all logits by (Guo, Pleiss, Sun and Weinberger 2017)."""
    from scipy.optimize import minimize_scalar

    logits, truth = _class_logits(scores), complete(hits) if hits.shape[1] == 1 else hits

    def loss(log_temperature: float) -> float:
        return -weights @ (truth * log_softmax(logits / np.exp(log_temperature), axis=1)).sum(1)

    return np.exp([minimize_scalar(loss, bounds=(-7, 20), options={"xatol": 1e-8}).x])


def _temperature(parameters: Floats, scores: Floats) -> Floats:
    return softmax(_class_logits(scores) / parameters[0], axis=-1)[..., -scores.shape[-1] :]


def _offsets(scores: Floats) -> Floats:
    return scores if scores.shape[-1] == 1 else _class_logits(scores)


def _fit_intercept(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Shift each class's log odds, and keep the slope at 1 (recalibration in the large).

    It is the safest update on few rows (Steyerberg and others, Statistics in Medicine 2004).
    """
    ones = np.ones((len(hits), 1))
    return fit_penalised(hits, weights, ones, FAINT, offset=_offsets(scores))[1][0]


def _intercept(parameters: Floats, scores: Floats) -> Floats:
    logits = _offsets(scores) + parameters
    return expit(logits) if scores.shape[-1] == 1 else softmax(logits, axis=-1)


def _fit_matrix(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Give a temperature, and then a ``(classes + 1, classes)`` correction with its bias last.

    This is structured matrix scaling (Berta, Holzmüller, Jordan and Bach 2025). Its penalty is
    harder where one class's score moves another's, so few rows leave it at temperature scaling.
    """
    temperature, classes = _fit_temperature(scores, hits, weights), hits.shape[1]
    logs = log_softmax(_class_logits(scores) / temperature[0], axis=-1)
    crossing = np.vstack([1 - np.eye(classes), np.zeros(classes)])
    penalties = classes * np.where(crossing, classes - 1, 1)
    design = np.column_stack([logs, np.ones(len(logs))])
    _, correction = fit_penalised(hits, weights, design, penalties, offset=logs)
    return np.append(temperature, correction)


def _matrix(parameters: Floats, scores: Floats) -> Floats:
    logs = log_softmax(_class_logits(scores) / parameters[0], axis=-1)
    correction = parameters[1:].reshape(-1, scores.shape[-1])
    return softmax(logs + logs @ correction[:-1] + correction[-1], axis=-1)


METHODS = {
    "raw": Method(
        lambda *_: np.empty(0),
        lambda _, scores: scores,
        on_logits=False,
        calibrates=False,
        takes_margins=False,
    ),
    "intercept": Method(_fit_intercept, _intercept, joint=True, takes_margins=False),
    "platt": Method(_fit_platt, _platt),
    "isotonic": Method(_fit_isotonic, _interpolated, on_logits=False, fewest_positives=200),
    "smooth": Method(_fit_smooth, _smooth),
    "beta": Method(_fit_beta, _beta),
    "temperature": Method(_fit_temperature, _temperature, joint=True),
    "matrix": Method(_fit_matrix, _matrix, joint=True, fewest_classes=3),
}
