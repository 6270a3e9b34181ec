"""scikit-learn's trees, forests and boosted trees, read from their arrays."""

from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, modelled_classes
from calibrant.own_models.conversion.ensemble import (
    Categories,
    Ensemble,
    Inexact,
    Nodes,
    codes_in,
    in_output,
    joined,
)


def read_forest(estimator: Any, _: pd.DataFrame) -> Ensemble:
    """Read a decision tree, or a forest, which averages its trees' probabilities."""
    outputs = modelled_classes(len(estimator.classes_))
    trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]
    nodes = (_nodes(tree, tree.value[:, 0, outputs] / len(trees)) for tree in trees)
    return joined("probability", np.zeros(len(outputs)), nodes, single=True)


def read_boosting(estimator: Any, _: pd.DataFrame) -> Ensemble:
    """Read a GradientBoostingClassifier, whose trees start from the classes' shares."""
    if estimator.loss != "log_loss" or estimator.init not in (None, "zero"):
        raise Inexact("it has a loss or an init of its own")
    outputs = estimator.estimators_.shape[1]
    logits = np.log(estimator.init_.class_prior_) if estimator.init is None else np.zeros(outputs)
    nodes = (
        _nodes(each.tree_, in_output(each.tree_.value * estimator.learning_rate, output, outputs))
        for (_, output), each in np.ndenumerate(estimator.estimators_)
    )
    return joined("logit", np.diff(logits) if len(logits) == 2 else logits, nodes, single=True)


def read_histogram(estimator: Any, _: pd.DataFrame) -> Ensemble:
    """Read a HistGradientBoostingClassifier, which has no public way to give its trees."""
    nodes = (
        Nodes(
            np.where(tree.nodes["is_leaf"], -1, tree.nodes["feature_idx"]),
            tree.nodes["num_threshold"],
            np.column_stack([tree.nodes["left"], tree.nodes["right"]]),
            in_output(tree.nodes["value"], output, len(stage)),
            tree.nodes["count"],
            tree.nodes["missing_go_to_left"] == 0,
            {
                node: Categories(codes_in(tree.raw_left_cat_bitsets[bitset]), go_right=False)
                for node, bitset in enumerate(tree.nodes["bitset_idx"])
                if tree.nodes["is_categorical"][node]
            },
        )
        for stage in estimator._predictors
        for output, tree in enumerate(stage)
    )
    encode = None if estimator.is_categorical_ is None else estimator._preprocessor.transform
    return joined("logit", estimator._baseline_prediction, nodes, encode=encode)


def _nodes(tree: Any, leaves: Floats) -> Nodes:
    return Nodes(
        np.where(tree.children_left < 0, -1, tree.feature),
        tree.threshold,
        np.column_stack([tree.children_left, tree.children_right]),
        leaves,
        tree.n_node_samples,
        tree.missing_go_to_left == 0,
    )
