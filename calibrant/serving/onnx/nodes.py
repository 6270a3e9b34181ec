"""Each kind of `Scorer` and `Calibrator` as ONNX nodes. A scorer that runs Python is refused."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, modelled_classes
from calibrant.columns.schema import Column, Schema
from calibrant.errors import InputError
from calibrant.models.calibrators import METHODS, NEVER_CERTAIN, Calibrator
from calibrant.models.libraries import steps_of
from calibrant.models.scorers import Additive, Blend, Kernel, Scorer, Scores, Trees, Wrapped
from calibrant.models.scorers.wrapped import translated
from calibrant.serving.onnx.graph import (
    ML,
    Tensor,
    exp,
    expit,
    log,
    log_softmax,
    side_by_side,
    smoothed_logit,
    softmax,
    softplus,
    where,
)
from calibrant.serving.onnx.inputs import features_of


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
    "isotonic": _interpolated,
    "smooth": lambda parameters, scores: expit(_interpolated(parameters, scores)),
    "beta": _beta,
    "temperature": _temperature,
    "matrix": _matrix,
}


_MOST_NODES = 2**25
"""Beyond this, single precision cannot number the leaves, and a file nears ONNX's limit of 2 GB."""


def scores_of(scorer: Scorer, values: Tensor) -> Tensor:
    """Give the ``(rows, outputs)`` that `Scorer.scores` gives."""
    totals = _totals(scorer, values)
    if scorer.link == "margin":
        return totals
    if scorer.link == "probability":
        return totals.clip(0, 1)
    return expit(totals) if totals.width == 1 else softmax(totals)


@singledispatch
def _totals(scorer: Scorer, values: Tensor) -> Tensor:
    held = steps_of(getattr(scorer, "estimator", scorer))[-1]
    why = getattr(scorer, "why_slow", "")
    raise InputError(
        f"The model holds a {type(held).__name__}, which runs in Python and cannot be exported"
        f"{f': its trees were not converted, since {why}' if why else ''}. Export a candidate "
        "without it, as runs:/<id>/model, or serve this one with MLflow."
    )


@_totals.register
def _additive(scorer: Additive, values: Tensor) -> Tensor:
    features = features_of(scorer.encoder, values)
    totals = features @ scorer.linear + scorer.bias
    return totals + (features * features) @ scorer.quadratic if scorer.quadratic.any() else totals


@_totals.register
def _kernel(scorer: Kernel, values: Tensor) -> Tensor:
    features, vectors = features_of(scorer.encoder, values), scorer.vectors.astype(float)
    distances = features @ (-2 * vectors.T) + (vectors**2).sum(axis=1) + (features * features).sum()
    return exp(distances * -scorer.gamma) @ scorer.coefficients + scorer.bias


@_totals.register
def _trees(scorer: Trees, values: Tensor) -> Tensor:
    """Let the trees only find their leaves, since ONNX would give their sum in single precision."""
    if len(scorer.features) > _MOST_NODES:
        raise InputError(
            f"The model's trees have {len(scorer.features):,} nodes, and an ONNX file holds "
            f"{_MOST_NODES:,}. Train fewer or smaller trees."
        )
    features, asked, thresholds = _questions(scorer, features_of(scorer.encoder, values))
    roots, is_leaf = scorer.roots, asked < 0
    tree = np.repeat(np.arange(len(roots)), np.diff(roots, append=len(asked)))
    node = np.arange(len(asked)) - roots[tree]
    left, right = np.where(is_leaf, 0, scorer.children.T - roots[tree])
    leaves = features.then(
        "TreeEnsembleRegressor",
        width=len(roots),
        domain=ML,
        n_targets=len(roots),
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        nodes_featureids=asked.clip(0),
        nodes_values_as_tensor=thresholds,
        nodes_truenodeids=left,
        nodes_falsenodeids=right,
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=tree[is_leaf],
        target_weights=np.arange(is_leaf.sum(), dtype=float),
    )
    each_tree = leaves.entries_of(scorer.leaves[is_leaf].astype(float))  # (rows, trees, outputs)
    return each_tree.then("ReduceSum", [1], width=len(scorer.bias), keepdims=0) + scorer.bias


def _questions(scorer: Trees, features: Tensor) -> tuple[Tensor, Ints, Floats]:
    """Give the features, and each node's feature and threshold, with no split by a set of levels.

    Each such split gets a new feature, which is 1 for the levels that go right.
    """
    asked, thresholds = scorer.features.copy(), scorer.thresholds.astype(float)
    if len(by_set := np.flatnonzero(scorer.set_of >= 0)):
        splits = np.column_stack([asked[by_set], scorer.set_of[by_set]])
        splits, shared = np.unique(splits, axis=0, return_inverse=True)
        places = features.columns(splits[:, 0]) + splits[:, 1] * float(scorer.sets.shape[1])
        asked[by_set], thresholds[by_set] = features.width + shared, 0.5
        features = side_by_side([features, places.entries_of(scorer.sets.ravel()).cast(float)])
    return features, asked, thresholds


@_totals.register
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


@_totals.register
def _logged(scorer: Scores, values: Tensor) -> Tensor:
    scores = values.columns(scorer.columns)
    return where(scores.is_blank(), scorer.rates, scores)


@_totals.register
def _wrapped(scorer: Wrapped, values: Tensor) -> Tensor:
    schema = scorer.member_schema or scorer.schema
    own = [
        _translated(values.columns([position]), scorer.schema.columns[position], column, schema)
        for position, column in zip(scorer.positions, schema.columns, strict=True)
    ]
    scores = scores_of(scorer.members[0], side_by_side(own))
    scores = calibrated(scorer.calibrator, scores) if scorer.calibrator else scores
    count = scorer.classes.max() + 1
    ours = np.eye(count)[scorer.classes][:, modelled_classes(count)]
    return (complete(scores) if scores.width == 1 else scores) @ ours


def _translated(values: Tensor, ours: Column, theirs: Column, schema: Schema) -> Tensor:
    """Tabulate how a member reads each value that either of the two columns singles out."""
    if ours == theirs:
        return values
    listed = [*range(len(ours.levels) + (ours.kind == "category")), *ours.infinities]
    if theirs.kind == "category":
        listed += ours.read(pd.Series(theirs.levels), schema.notation)[0].tolist()
    if not len(keys := np.unique(pd.Series(listed, dtype=float).dropna())):
        return values
    images = dict(zip(keys.tolist(), translated(keys, ours, theirs, schema), strict=True))
    mapped = values.mapped(images, np.inf)
    other = where(values.is_blank(), np.nan, len(theirs.levels))
    return where(mapped.equals(np.inf), other if theirs.kind == "category" else values, mapped)
