"""The logistic regressions that scikit-learn cannot fit.

Calibration needs soft targets and an offset, and a blend needs bounds and a penalty with a centre.
"""

import numpy as np
from scipy.special import expit

from ..arrays import Floats, Ints, modelled_classes

FAINT = 0.01
"""A penalty this small only keeps a fit finite where the classes can be separated."""
_LOWEST = -40.0


def fit_logistic(
    design: Floats, targets: Floats, weights: Floats, offset: Floats | float = 0.0
) -> Floats:
    """Find the maximum-likelihood coefficients of a ``(rows, terms)`` design by Newton's method."""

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


def fit_rising(
    design: Floats, targets: Floats, weights: Floats, penalty: Floats, start: Floats
) -> tuple[Floats, float, float]:
    """Fit an intercept and then coefficients of at least 0, which cost ``|penalty @ them|² / 2``.

    Give them, their summed log loss and their effective degrees of freedom. Each of Newton's steps
    is a non-negative least squares problem, in which the intercept counts from `_LOWEST`.
    """
    from scipy.optimize import nnls

    def losses(coefficients: Floats) -> tuple[float, float]:
        logits = design @ coefficients
        loss = float(weights @ (softplus(logits) - targets * logits))
        return loss + ((penalty @ coefficients) ** 2).sum() / 2, loss

    floor = np.append(_LOWEST, np.zeros(len(start) - 1))
    coefficients, best = start, losses(start)
    for _ in range(50):
        fitted = expit(design @ coefficients)
        observed = information(design, fitted, weights) + 1e-6 * np.eye(len(start))
        root = np.linalg.cholesky(observed)
        gradient = design.T @ (weights * (targets - fitted))
        goal = root.T @ (coefficients - floor) + np.linalg.solve(root, gradient)
        system = np.vstack([root.T, penalty])
        step = nnls(system, np.append(goal, np.zeros(len(penalty))))[0] + floor - coefficients
        while (tried := losses(coefficients + step))[0] > best[0] and np.abs(step).max() > 1e-9:
            step /= 2
        coefficients, gain, best = coefficients + step, best[0] - tried[0], tried
        if gain < 1e-3:
            break
    leverages = np.linalg.qr(system[:, coefficients > floor])[0][: len(start)] ** 2
    return np.maximum(coefficients, floor), best[1], float(leverages.sum())


def information(design: Floats, fitted: Floats, weights: Floats) -> Floats:
    """Give the ``(terms, terms)`` Fisher information at the fitted probabilities."""
    return design.T @ (design * (weights * fitted * (1 - fitted))[:, None])


def softplus(logits: Floats) -> Floats:
    """Give ``log(1 + exp(x))``, several times faster than ``np.logaddexp``."""
    return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))


def fit_penalised(
    hits: Floats,
    weights: Floats,
    design: Floats,
    penalties: Floats | float,
    scores: Floats | None = None,
    expected: float = 1.0,
    pull: float = 0.0,
    offset: Floats | float = 0.0,
) -> tuple[Floats, Floats]:
    """Fit the logits ``offset + scores @ slopes + design @ coefficients`` by penalised log loss.

    ``hits`` is ``(rows, outputs)``, with one output for two classes. ``scores`` is
    ``(rows, outputs, slopes)``: each slope serves all outputs, is at least 0, and costs
    ``pull * (slope - expected)²``. ``design`` is ``(rows, terms)``: each of its coefficients,
    ``(terms, outputs)``, costs ``penalties`` times its square. The loss is summed over the rows.
    """
    from scipy.optimize import minimize

    scores = np.empty((*hits.shape, 0)) if scores is None else scores
    count, shape = scores.shape[2], (design.shape[1], hits.shape[1])
    flat = scores.reshape(hits.size, count)
    start = np.append(np.full(count, expected), np.zeros(shape))
    costs = np.append(np.full(count, pull), np.broadcast_to(penalties, shape))
    # L-BFGS takes few steps once every parameter has about the same curvature.
    noise = weights[:, None] * hits.var(axis=0).clip(1e-4)
    curvature = np.append(noise.ravel() @ flat**2, (design**2).T @ noise) + 2 * costs
    units = 1 / np.sqrt(curvature + 1e-9)

    def loss(steps: Floats) -> tuple[float, Floats]:
        moved = steps * units
        slopes, coefficients = np.split(start + moved, [count])
        logits = offset + (flat @ slopes).reshape(hits.shape) + design @ coefficients.reshape(shape)
        normaliser = _log_normaliser(logits)
        errors = weights[:, None] * (np.exp(logits - normaliser[:, None]) - hits)
        gradient = np.append(errors.ravel() @ flat, design.T @ errors) + 2 * costs * moved
        return weights @ (
            normaliser - (hits * logits).sum(axis=1)
        ) + costs @ moved**2, gradient * units

    lowest = np.append(-expected / units[:count], np.full(shape, -np.inf))
    bounds, options = (
        [(each, np.inf) for each in lowest],
        {"gtol": 1e-3, "ftol": 1e-14, "maxiter": 300},
    )
    found = minimize(loss, 0 * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    slopes, coefficients = np.split(start + found.x * units, [count])
    return slopes.clip(0), coefficients.reshape(shape)


def _log_normaliser(logits: Floats) -> Floats:
    if logits.shape[1] == 1:
        return softplus(logits[:, 0])
    largest = logits.max(axis=1)
    return largest + np.log(np.exp(logits - largest[:, None]).sum(axis=1))


def as_rows(outcomes: Ints, classes: int, weights: Floats | None) -> tuple[Floats, Floats]:
    """Give ``(rows, outputs)`` hits of 0 or 1, and weights that can stand for numbers of rows.

    A row of the lightest class weighs 1 on average. Where the other class was down-sampled, a prior
    of one row then stays as weak beside the rare events as it is without weights.
    """
    hits = (outcomes[:, None] == modelled_classes(classes)).astype(float)
    if weights is None:
        return hits, np.ones(len(outcomes))
    sizes = np.bincount(outcomes)
    return hits, weights / (np.bincount(outcomes, weights)[sizes > 0] / sizes[sizes > 0]).min()


def smoothing_for(hits: Floats, weights: Floats) -> float:
    """Give what to add to a probability before its logit: little beside the rarest class's rate."""
    rates = (weights @ hits + 1) / (weights.sum() + 2)
    return float(min(rates.min(), 1 - rates.max()) / 100)
