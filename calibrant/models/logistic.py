"""Unpenalised logistic regression on a few columns, with soft targets and an offset.

scikit-learn's has neither, and both Platt scaling and the calibration intercept need them.
"""

import numpy as np
from scipy.special import expit

from calibrant.arrays import Floats


def fit_logistic(
    design: Floats, targets: Floats, weights: Floats, offset: Floats | float = 0.0
) -> Floats:
    """The maximum-likelihood coefficients of a ``(rows, terms)`` design, by Newton's method."""

    def loss(coefficients: Floats) -> float:
        logits = design @ coefficients + offset
        return float(weights @ (softplus(logits) - targets * logits))

    coefficients = np.zeros(design.shape[1])
    best = loss(coefficients)
    for _ in range(50):
        fitted = expit(design @ coefficients + offset)
        gradient = design.T @ (weights * (targets - fitted))
        step = np.linalg.lstsq(information(design, fitted, weights), gradient)[0]
        if gradient @ step < 1e-11 * best:  # One more step is exact to rounding.
            return coefficients + step
        while (tried := loss(coefficients + step)) > best and np.abs(step).max() > 1e-12:
            step /= 2
        coefficients, best = coefficients + step, tried
    return coefficients


def information(design: Floats, fitted: Floats, weights: Floats) -> Floats:
    return design.T @ (design * (weights * fitted * (1 - fitted))[:, None])


def softplus(logits: Floats) -> Floats:
    """``log(1 + exp(x))``, several times faster than ``np.logaddexp``."""
    return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
