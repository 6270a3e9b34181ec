"""Turning scikit-learn's fitted trees into `Trees`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from calibrant.arrays import Floats, Ints, modelled_classes, sample_rows
from calibrant.errors import InputError
from calibrant.models.encoding import Encoder
from calibrant.models.scorers import Link, Trees

_CHECKED_ROWS = 500


class _Tree(NamedTuple):
    """One tree has the arrays that `Trees` describes, with its nodes counted from 0."""

    features: Ints
    thresholds: Floats
    children: Ints
    leaves: Floats
    sizes: Ints


def convert_forest(estimators: Sequence[Any], encoder: Encoder, outputs: list[int]) -> Trees:
    """Convert fitted decision trees into one scorer that averages their probabilities."""
    trees = (
        _Tree(
            np.where(tree.children_left < 0, -1, tree.feature),
            tree.threshold,
            np.column_stack([tree.children_left, tree.children_right]),
            tree.value[:, 0, outputs] / len(estimators),
            tree.n_node_samples,
        )
        for tree in (estimator.tree_ for estimator in estimators)
    )
    return _joined("probability", encoder, np.zeros(len(outputs)), trees)


def convert_boosting(estimator: Any, encoder: Encoder, features: Floats) -> Trees:
    """Convert a fitted HistGradientBoostingClassifier, and check the result on its own rows.

    scikit-learn has no public way to read these trees, so any release may change their meaning.
    """
    outputs = modelled_classes(len(estimator.classes_))
    trees = (
        _Tree(
            np.where(tree.nodes["is_leaf"], -1, tree.nodes["feature_idx"]),
            tree.nodes["num_threshold"],
            np.column_stack([tree.nodes["left"], tree.nodes["right"]]),
            np.outer(tree.nodes["value"], np.eye(len(outputs))[output]),
            tree.nodes["count"],
        )
        for stage in estimator._predictors
        for output, tree in enumerate(stage)
    )
    scorer = _joined("logit", encoder, estimator._baseline_prediction.ravel(), trees)
    rows = features[sample_rows(len(features), _CHECKED_ROWS)]
    ours = scorer.linked(scorer.totals_of_features(rows))
    if not (error := np.abs(ours - estimator.predict_proba(rows)[:, outputs]).max()) < 1e-9:
        raise InputError(
            f"The converted trees differ from scikit-learn's own by {error:.2g}. "
            "Upgrade Calibrant, or install the scikit-learn that its constraints.txt names."
        )
    return scorer


def _joined(link: Link, encoder: Encoder, bias: Floats, trees: Iterable[_Tree]) -> Trees:
    features, thresholds, children, leaves, sizes = zip(*trees, strict=True)
    counts = [len(tree) for tree in features]
    roots = np.cumsum([0, *counts[:-1]])
    exact = np.concatenate(thresholds)
    rounded = exact.astype(np.float32)
    # Rounding down keeps every comparison with a float32 feature as it was.
    rounded = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
    return Trees(
        link,
        encoder,
        bias,
        roots.astype(np.int32),
        np.concatenate(features).astype(np.int32),
        rounded,
        (np.concatenate(children) + np.repeat(roots, counts)[:, None]).astype(np.int32),
        np.ascontiguousarray(np.concatenate(leaves)),
        np.concatenate(sizes).astype(np.float32),
    )
