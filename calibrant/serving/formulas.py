"""A model's features, scores and calibrator as tensors: the one description behind each export."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Floats, modelled_classes
from calibrant.models import encoding
from calibrant.models.calibrators import METHODS, NEVER_CERTAIN, Calibrator
from calibrant.models.encoding import AS_IS, BLANK, FARTHEST, Encoder
from calibrant.models.scorers import Blend, Scorer, Scores
from calibrant.serving.tensors import (
    Tensor,
    expit,
    log,
    log_softmax,
    side_by_side,
    smoothed_logit,
    softmax,
    softplus,
    where,
)


class _Numbers(NamedTuple):
    a: Floats
    b: Floats
    c: Floats
    lookups: Floats


def features_of(encoder: Encoder, values: Tensor) -> Tensor:
    """Give the ``(rows, features)`` that `Encoder.transform` gives, rounded as it rounds them."""
    c = encoder.c if len(encoder.c) else encoder.b
    parts = []
    for operation in np.unique(encoder.operations).tolist():
        own = encoder.operations == operation
        cells = values.columns(encoder.columns[own])
        numbers = _Numbers(encoder.a[own], encoder.b[own], c[own], encoder.lookups)
        features = OPERATIONS[operation](cells, numbers)
        keeps_blanks = operation == BLANK or operation >= AS_IS
        parts.append(features if keeps_blanks else where(cells.is_blank(), 0, features))
    features = side_by_side(parts, np.argsort(encoder.operations, kind="stable"))
    is_double = (encoder.operations >= AS_IS).any()
    features = features if is_double else features.cast(np.float32).cast(float)
    if not len(encoder.pairs):
        return features
    first, second, signs = encoder.pairs.T
    sums = features.columns(first) + features.columns(second) * signs.astype(float)
    return side_by_side([features, sums.cast(np.float32).cast(float)])


def _wave(cells: Tensor, of: _Numbers) -> Tensor:
    rest = cells.then("Mod", of.a, fmod=1)
    rest = where(rest < 0, rest + of.a, rest)
    return (2 * np.pi * (rest / of.a + of.b)).then("Sine")


def _lookup(cells: Tensor, of: _Numbers) -> Tensor:
    places = where((cells >= 0) & (cells < of.b), cells + of.a, len(of.lookups))
    return places.entries_of(np.append(of.lookups, 0))


def _as_is(cells: Tensor, of: _Numbers, in_range: Floats) -> Tensor:
    inside = (cells >= of.b) & (-cells >= -of.c)
    return where(cells.is_blank(), of.a, where(inside, in_range, cells))


def _level(cells: Tensor, of: _Numbers) -> Tensor:
    known = (cells >= 0) & (cells < of.a) & cells.then("Mod", 1, fmod=1).equals(0)
    return where(known, cells, cells.is_blank().cast(float) + of.a)


OPERATIONS: dict[int, Callable[[Tensor, _Numbers], Tensor]] = {
    encoding.SCALED: lambda cells, of: ((cells - of.a) / of.b).clip(-FARTHEST, FARTHEST),
    encoding.EQUALS: lambda cells, of: cells.equals(of.a).cast(float),
    encoding.BLANK: lambda cells, _: cells.is_blank().cast(float),
    encoding.WAVE: _wave,
    encoding.LOG: lambda cells, of: ((cells / of.c).then("Asinh") - of.a) / of.b,
    encoding.RAMP: lambda cells, of: ((cells - of.a) / of.b).clip(0, 1) - of.c,
    encoding.STEP: lambda cells, of: (cells >= of.a).cast(float),
    encoding.LOOKUP: _lookup,
    encoding.AS_IS: lambda cells, of: _as_is(cells, of, of.a),
    encoding.APART: lambda cells, of: _as_is(cells, of, -of.a),
    encoding.LEVEL: _level,
}


def scores_of(scorer: Scorer, values: Tensor) -> Tensor:
    """Give the ``(rows, outputs)`` that `Scorer.scores` gives."""
    if isinstance(scorer, Blend):
        totals = _blend(scorer, values)
    elif isinstance(scorer, Scores):
        logged = values.columns(scorer.columns)
        totals = where(logged.is_blank(), scorer.rates, logged)
    else:
        totals = values.graph.totals(scorer, values)
    if scorer.link == "margin":
        return totals
    if scorer.link == "probability":
        return totals.clip(0, 1)
    return expit(totals) if totals.width == 1 else softmax(totals)


def _blend(scorer: Blend, values: Tensor) -> Tensor:
    terms = []
    for member, weight in zip(scorer.members, scorer.weights, strict=True):
        scores = scores_of(member, values)
        if member.link != "margin" and scores.width == 1:
            scores = smoothed_logit(scores, scorer.smoothing)
        elif member.link != "margin":
            scores = log(scores + scorer.smoothing)
        terms.append(weight * scores)
    return sum(terms[1:], terms[0] + scorer.bias)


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


def _interpolated(parameters: Floats, scores: Tensor) -> Tensor:
    return scores.then("Interpolate", parameters, width=1)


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
    "isotonic": _interpolated,
    "smooth": lambda parameters, scores: expit(_interpolated(parameters, scores)),
    "beta": _beta,
    "temperature": _temperature,
    "matrix": _matrix,
}
