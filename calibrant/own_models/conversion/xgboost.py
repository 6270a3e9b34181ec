"""This module reads XGBoost's trees from its JSON model."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from calibrant.own_models.conversion.ensemble import (
    Categories,
    Ensemble,
    Inexact,
    Nodes,
    in_output,
    joined,
)

_BINARY, _MULTICLASS = ("binary:logistic", "reg:logistic"), ("multi:softprob", "multi:softmax")


def read(estimator: Any, _: pd.DataFrame) -> Ensemble:
    """Read a classifier up to its best iteration, as XGBoost itself predicts."""
    learner = json.loads(estimator.get_booster().save_raw("json"))["learner"]
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in _BINARY + _MULTICLASS:
        raise Inexact(f"its objective is {objective}")
    if booster["name"] == "gblinear":
        raise Inexact("it is linear")
    model = booster.get("gbtree", booster)["model"]  # DART holds its trees one level down.
    if int(model["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        raise Inexact("its leaves are vectors")
    count = model["iteration_indptr"][int(learner["attributes"].get("best_iteration", -2)) + 1]
    weights = booster.get("weight_drop", np.ones(count))
    parameters = learner["learner_model_param"]
    outputs = max(1, int(parameters["num_class"]))
    start = np.resize(np.float32(json.loads(parameters["base_score"])), outputs).astype(float)
    nodes = (
        _nodes(model["trees"][at], weights[at], model["tree_info"][at], outputs)
        for at in range(count)
    )
    bias = logit(start) if objective in _BINARY else start
    return joined("logit", bias, nodes, single=True, missing=float(estimator.missing))


def _nodes(tree: dict[str, Any], weight: float, output: int, outputs: int) -> Nodes:
    """A node's condition is its leaf, or the threshold that a feature must be below to go left."""
    conditions, left = np.array(tree["split_conditions"], np.float32), tree["left_children"]
    sets = zip(*(tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True)
    return Nodes(
        np.where(np.array(left) < 0, -1, tree["split_indices"]),
        np.nextafter(conditions, -np.inf),
        np.column_stack([left, tree["right_children"]]),
        in_output(
            np.where(np.array(left) < 0, conditions.astype(float), 0) * weight, output, outputs
        ),
        np.array(tree["sum_hessian"]),
        np.array(tree["default_left"]) == 0,
        {
            node: Categories(tuple(tree["categories"][start : start + size]), go_right=True)
            for node, start, size in sets
        },
    )
