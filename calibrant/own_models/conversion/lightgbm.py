"""LightGBM's trees, read from the text of its model file."""

import re
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.own_models.conversion.ensemble import (
    Categories,
    Ensemble,
    Inexact,
    Nodes,
    codes_in,
    in_output,
    joined,
)

# A node's decision_type holds two flags and, in its next two bits, what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING, _ZERO = 0, 1
_TINY = float(np.float32(1e-35))
"""LightGBM takes any number up to this size for zero."""

Fields = dict[str, str]


def read(estimator: Any, _: pd.DataFrame) -> Ensemble:
    """Read a classifier or a booster up to its best iteration, as LightGBM itself predicts."""
    text = getattr(estimator, "booster_", estimator).model_to_string().split("\nend of trees")[0]
    header, *trees = (
        dict(line.partition("=")[::2] for line in part.splitlines())
        for part in re.split(r"\nTree=\d+\n", text)
    )
    objective, *options = header.get("objective", "custom").split()
    if objective not in ("binary", "multiclass", "cross_entropy"):
        raise Inexact(f"its objective is {objective}")
    if any(tree.get("is_linear") == "1" for tree in trees):
        raise Inexact("its leaves are linear models")
    outputs = int(header["num_tree_per_iteration"])
    scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    scale /= len(trees) // outputs if "average_output" in header else 1
    nodes = (_nodes(tree, scale, at % outputs, outputs) for at, tree in enumerate(trees))
    zeros = any((_numbers(tree, "decision_type") // 4 == _ZERO).any() for tree in trees)
    missing = (-_TINY, _TINY) if zeros else (np.nan, np.nan)
    return joined("logit", np.zeros(outputs), nodes, missing=missing)


def _nodes(tree: Fields, scale: float, output: int, outputs: int) -> Nodes:
    """List a tree's splits and then its leaves, which LightGBM numbers apart, as -1, -2 and on."""
    leaves, thresholds = _numbers(tree, "leaf_value"), _numbers(tree, "threshold")
    thresholds[thresholds == -_TINY] = np.nextafter(-_TINY, -1)
    kinds, splits = _numbers(tree, "decision_type").astype(int), len(thresholds)
    children = np.column_stack([_numbers(tree, "left_child"), _numbers(tree, "right_child")])
    blanks_go_right = np.where(kinds // 4 == _NOTHING, thresholds < 0, ~kinds & _DEFAULT_LEFT > 0)
    ends, words = _numbers(tree, "cat_boundaries").astype(int), _numbers(tree, "cat_threshold")
    by_category = kinds & _CATEGORICAL > 0
    bitsets = np.split(words, ends[1:-1])
    return Nodes(
        np.pad(_numbers(tree, "split_feature"), (0, len(leaves)), constant_values=-1),
        np.pad(thresholds, (0, len(leaves))),
        np.pad(np.where(children < 0, splits - children - 1, children), ((0, len(leaves)), (0, 0))),
        in_output(np.pad(leaves * scale, (splits, 0)), output, outputs),
        np.resize(
            np.append(_numbers(tree, "internal_count"), _numbers(tree, "leaf_count")),
            splits + len(leaves),
        ),
        np.pad(blanks_go_right | by_category, (0, len(leaves))),
        {
            int(node): Categories(codes_in(bitsets[int(thresholds[node])]), go_right=False)
            for node in np.flatnonzero(by_category)
        },
    )


def _numbers(tree: Fields, key: str) -> Floats:
    return np.array(tree.get(key, "").split(), float)
