"""This module writes a `Calibrator` as nodes. `calibrant.models.calibrators` has the sources."""

from collections.abc import Callable

import numpy as np

from calibrant.arrays import Floats, modelled_classes
from calibrant.exporting.graph import (
    Tensor,
    expit,
    log_softmax,
    side_by_side,
    smoothed_logit,
    softmax,
    softplus,
)
from calibrant.models.calibrators import METHODS, NEVER_CERTAIN, Calibrator


def calibrated(calibrator: Calibrator, scores: Tensor) -> Tensor:
    """Give the ``(rows, outputs)`` that `Calibrator.outputs` gives."""
    method, apply = METHODS[calibrator.method], MAPS[calibrator.method]
    parameters = [np.array(each) for each in calibrator.parameters]
    if calibrator.smoothing is not None:
        scores = smoothed_logit(scores, calibrator.smoothing)
    if method.joint:
        mapped = apply(parameters[0], scores)
    else:
        pairs = enumerate(parameters)
        mapped = side_by_side([apply(each, scores.columns([at])) for at, each in pairs])
    if method.calibrates:
        mapped = mapped.clip(NEVER_CERTAIN, 1 - NEVER_CERTAIN)
    return mapped if mapped.width == 1 else complete(mapped)


def complete(outputs: Tensor) -> Tensor:
    """Turn ``(rows, outputs)`` probabilities into ``(rows, classes)`` ones that add up to 1."""
    return side_by_side([1 - outputs, outputs]) if outputs.width == 1 else outputs / outputs.sum()


def _beta(parameters: Floats, scores: Tensor) -> Tensor:
    low, high, bias = parameters
    return expit(-low * softplus(-scores) + high * softplus(scores) + bias)


def _isotonic(parameters: Floats, scores: Tensor) -> Tensor:
    """Count the corners that a score has passed, and go on from the last along its slope."""
    corners, heights = np.split(parameters, 2)
    slopes = np.append(np.diff(heights) / np.diff(corners), 0)
    scores = scores.clip(corners[0], corners[-1])
    last = (scores >= corners).cast(float).sum() - 1
    beyond = scores - last.entries_of(corners)
    return last.entries_of(slopes) * beyond + last.entries_of(heights)


def _class_logits(scores: Tensor) -> Tensor:
    return -softplus(side_by_side([scores, -scores]) if scores.width == 1 else -scores)


def _temperature(parameters: Floats, scores: Tensor) -> Tensor:
    probabilities = softmax(_class_logits(scores) / parameters[0])
    return probabilities.columns(modelled_classes(probabilities.width))


def _intercept(parameters: Floats, scores: Tensor) -> Tensor:
    if scores.width == 1:
        return expit(scores + parameters)
    return softmax(_class_logits(scores) + parameters)


def _matrix(parameters: Floats, scores: Tensor) -> Tensor:
    logs = log_softmax(_class_logits(scores) / parameters[0])
    correction = parameters[1:].reshape(-1, scores.width)
    return softmax(logs + logs @ correction[:-1] + correction[-1])


MAPS: dict[str, Callable[[Floats, Tensor], Tensor]] = {
    "raw": lambda _, scores: scores,
    "intercept": _intercept,
    "platt": lambda parameters, scores: expit(parameters[0] * scores + parameters[1]),
    "isotonic": _isotonic,
    "beta": _beta,
    "temperature": _temperature,
    "matrix": _matrix,
}
