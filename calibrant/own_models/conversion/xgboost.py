"""XGBoost's trees, read from its JSON model."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from calibrant.models.libraries import is_a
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
    """Read the trees that XGBoost uses: all of a booster's, and a classifier's up to its best."""
    bare = is_a(estimator, "xgboost.Booster")
    learner = json.loads((estimator if bare else estimator.get_booster()).save_raw("json"))[
        "learner"
    ]
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in _BINARY + _MULTICLASS:
        raise Inexact(f"its objective is {objective}")
    if booster["name"] == "gblinear":
        raise Inexact("it is linear")
    model = booster.get("gbtree", booster)["model"]  # Before 3.4, DART is one level deeper.
    if int(model["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        raise Inexact("its leaves are vectors")
    best = None if bare else learner["attributes"].get("best_iteration")
    count = model["iteration_indptr"][-1 if best is None else int(best) + 1]
    weights = booster.get("weight_drop") or model.get("weight_drop") or np.ones(count)
    parameters = learner["learner_model_param"]
    outputs = max(1, int(parameters["num_class"]))
    start = np.resize(np.float32(json.loads(parameters["base_score"])), outputs).astype(float)
    nodes = (
        _nodes(model["trees"][at], weights[at], model["tree_info"][at], outputs)
        for at in range(count)
    )
    bias = logit(start) if objective in _BINARY else start
    missing = np.nan if bare else float(np.float32(estimator.missing))
    return joined("logit", bias, nodes, single=True, missing=(missing, missing), skips_zeros=True)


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
