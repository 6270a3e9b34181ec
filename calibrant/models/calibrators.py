"""Maps from a base model's scores to probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_softmax, softmax

from calibrant.arrays import Floats, Ints, complete, modelled_classes
from calibrant.models.logistic import fit_logistic, softplus
from calibrant.models.scorers import Link

_NEVER_CERTAIN = 1e-9

Fit = Callable[[Floats, Floats, Floats], Floats]
"""From scores, outcomes as 0 or 1, and weights to parameters."""
Apply = Callable[[Floats, Floats], Floats]
"""From parameters and scores to probabilities."""


@dataclass(frozen=True)
class Method:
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


@dataclass(frozen=True)
class Calibrator:
    method: str
    parameters: tuple[tuple[float, ...], ...]
    smoothing: float | None
    """What is added to a probability and its complement before the logit. None takes no logit."""

    def probabilities(self, scores: Floats) -> Floats:
        """From ``(..., outputs)`` scores to ``(..., classes)`` probabilities."""
        return complete(self.outputs(scores))

    def outputs(self, scores: Floats) -> Floats:
        """The probabilities of the modelled classes alone."""
        method, scores = METHODS[self.method], _logits(scores, self.smoothing)
        if method.joint:
            mapped = method.apply(self._arrays[0], scores)
        else:
            pairs = enumerate(self._arrays)
            mapped = np.stack([method.apply(each, scores[..., at]) for at, each in pairs], axis=-1)
        if method.calibrates:
            mapped = mapped.clip(_NEVER_CERTAIN, 1 - _NEVER_CERTAIN)
        return mapped if mapped.shape[-1] == 1 else complete(mapped)

    @cached_property
    def _arrays(self) -> list[Floats]:
        return [np.array(each) for each in self.parameters]


def fit_calibrator(
    name: str, link: Link, scores: Floats, outcomes: Ints, weights: Floats | None = None
) -> Calibrator:
    method = METHODS[name]
    weights = np.ones(len(outcomes)) if weights is None else weights / weights.mean()
    hits = (outcomes[:, None] == modelled_classes(max(2, scores.shape[1]))).astype(float)
    smoothing = None
    if method.on_logits and link != "margin":
        # Small beside the rarest class's rate, so that small risks stay apart.
        rates = (weights @ hits + 1) / (len(hits) + 2)
        smoothing = float(min(rates.min(), 1 - rates.max()) / 100)
    scores = _logits(scores, smoothing)
    parts = [(scores, hits)] if method.joint else zip(scores.T, hits.T, strict=True)
    parameters = tuple(tuple(method.fit(x, y, weights).tolist()) for x, y in parts)
    return Calibrator(name, parameters, smoothing)


def _logits(scores: Floats, smoothing: float | None) -> Floats:
    return scores if smoothing is None else np.log((scores + smoothing) / (1 - scores + smoothing))


def _regress(terms: Floats, hits: Floats, weights: Floats) -> Floats:
    """Slopes and then an intercept, on Platt's targets, which stop short of 0 and 1."""
    positives, negatives = weights @ hits, weights @ (1 - hits)
    targets = np.where(hits, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = terms.mean(axis=0), terms.std(axis=0)
    spread[spread <= 1e-10 * np.abs(centre)] = np.inf  # Constant, but for rounding.
    design = np.column_stack([(terms - centre) / spread, np.ones(len(hits))])
    fitted = fit_logistic(design, targets, weights)
    slopes = fitted[:-1] / spread
    return np.append(slopes, fitted[-1] - slopes @ centre)


def _fit_platt(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    return _regress(scores[:, None], hits, weights)


def _platt(parameters: Floats, scores: Floats) -> Floats:
    return expit(parameters[0] * scores + parameters[1])


def _fit_beta(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """Logistic on ``log p`` and ``-log(1 - p)``. A falling term is dropped, to stay monotone."""
    terms = np.column_stack([-softplus(-scores), softplus(scores)])
    parameters = _regress(terms, hits, weights)
    falling = parameters[:2] < 0
    return _regress(terms * ~falling, hits, weights) if falling.any() else parameters


def _beta(parameters: Floats, scores: Floats) -> Floats:
    return expit(
        -parameters[0] * softplus(-scores) + parameters[1] * softplus(scores) + parameters[2]
    )


def _fit_isotonic(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    """The corners of the step function: their scores, and then their probabilities."""
    from sklearn.isotonic import IsotonicRegression

    half_a_row = 0.5 / (len(hits) + 1)
    fitted = IsotonicRegression(y_min=half_a_row, y_max=1 - half_a_row).fit(scores, hits, weights)
    return np.concatenate([fitted.X_thresholds_, fitted.y_thresholds_])


def _isotonic(parameters: Floats, scores: Floats) -> Floats:
    # scikit-learn merges scores closer than 1e-15, so no slope here can overflow.
    corners, probabilities = np.split(parameters, 2)
    return np.interp(scores, corners, probabilities)


def _class_logits(scores: Floats) -> Floats:
    """Log probabilities, up to a constant in each row."""
    return -softplus(
        np.concatenate([scores, -scores], axis=-1) if scores.shape[-1] == 1 else -scores
    )


def _fit_temperature(scores: Floats, hits: Floats, weights: Floats) -> Floats:
    from scipy.optimize import minimize_scalar

    logits, truth = _class_logits(scores), complete(hits) if hits.shape[1] == 1 else hits

    def loss(log_temperature: float) -> float:
        return -weights @ (truth * log_softmax(logits / np.exp(log_temperature), axis=1)).sum(1)

    return np.exp([minimize_scalar(loss, bounds=(-7, 20), options={"xatol": 1e-8}).x])


def _temperature(parameters: Floats, scores: Floats) -> Floats:
    return softmax(_class_logits(scores) / parameters[0], axis=-1)[..., -scores.shape[-1] :]


METHODS = {
    "raw": Method(
        lambda *_: np.empty(0), lambda _, scores: scores, on_logits=False, calibrates=False
    ),
    "platt": Method(_fit_platt, _platt),
    "isotonic": Method(_fit_isotonic, _isotonic, on_logits=False, fewest_positives=200),
    "beta": Method(_fit_beta, _beta),
    "temperature": Method(_fit_temperature, _temperature, joint=True),
}
