"""CatBoost's trees, read from its JSON model.

CatBoost splits a category by a statistic of its hash. Rather than repeat that arithmetic, we ask
the model which way each category goes.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Ints
from calibrant.own_models.conversion.ensemble import Categories, Ensemble, Inexact, Nodes, joined

_DEEPEST = 10


class _Split(NamedTuple):
    """Each split of a model has a number, and all nodes on one level of a tree share a split."""

    feature: int
    border: float = 0
    blanks_go_right: bool = False
    by_category: bool = False


def model_of(estimator: Any, pool: Any = None) -> dict[str, Any]:
    """Give the JSON model, with the hash of each category in the pool."""
    with tempfile.TemporaryDirectory() as folder:
        estimator.save_model(str(file := Path(folder, "model.json")), format="json", pool=pool)
        return json.loads(file.read_bytes())


def read(estimator: Any, rows: pd.DataFrame) -> Ensemble:
    """Read a classifier with symmetric trees. Each of its categories must occur in ``rows``."""
    model = model_of(estimator)
    if "oblivious_trees" not in model:
        raise Inexact("its trees are not symmetric")
    trees, (scale, bias) = model["oblivious_trees"], model["scale_and_bias"]
    if max(len(tree["splits"] or []) for tree in trees) > _DEEPEST:
        raise Inexact(f"its trees are over {_DEEPEST} levels deep")
    splits = list(_splits(model["features_info"]))
    categories = _categories(estimator, trees, splits, rows)
    nodes = (_nodes(tree, splits, categories, scale) for tree in trees)
    return joined("logit", bias, nodes, single=True)


def _splits(features: dict[str, Any]) -> Iterator[_Split]:
    """List the splits in the order in which CatBoost numbers them."""
    if features.get("text_features") or features.get("embedding_features"):
        raise Inexact("it has text or embedding features")
    for each in features.get("float_features", []):
        blanks = each["nan_value_treatment"] == "AsTrue"
        yield from (_Split(each["flat_feature_index"], at, blanks) for at in each["borders"] or [])
    categorical = features.get("categorical_features", [])
    for each in categorical:
        yield from [_Split(each["flat_feature_index"], by_category=True)] * len(
            each.get("values", [])
        )
    for statistic in features.get("ctrs", []):
        first, *others = statistic["elements"]
        if others:
            raise Inexact("it splits on combinations of columns (max_ctr_complexity=1 would not)")
        feature = categorical[first["cat_feature_index"]]["flat_feature_index"]
        yield from [_Split(feature, by_category=True)] * len(statistic["borders"])


def _categories(
    estimator: Any, trees: list[Any], splits: list[_Split], rows: pd.DataFrame
) -> dict[int, Categories]:
    """Find the categories that each split sends right. A leaf's number has a bit for each level."""
    if not any(split.by_category for split in splits):
        return {}
    if rows.empty:
        raise Inexact("its categories come from earlier steps of a pipeline")
    leaves: Ints = estimator.calc_leaf_indexes(rows, thread_count=1)
    went_right: dict[int, Flags] = {
        split["split_index"]: leaves[:, at] >> level & 1 > 0
        for at, tree in enumerate(trees)
        for level, split in enumerate(tree["splits"] or [])
    }
    return {
        number: Categories(
            tuple(rows.iloc[:, splits[number].feature].cat.codes[right].unique()), go_right=True
        )
        for number, right in went_right.items()
        if splits[number].by_category
    }


def _nodes(
    tree: dict[str, Any], splits: list[_Split], categories: dict[int, Categories], scale: float
) -> Nodes:
    """Lay a symmetric tree out level by level. Its last split comes first, as the highest bit."""
    numbers = [split["split_index"] for split in tree["splits"] or []][::-1]
    count = 2 ** len(numbers)
    widths = 2 ** np.arange(len(numbers) + 1)
    levels = np.array([*(splits[number] for number in numbers), _Split(-1)], float)
    features, borders, blanks, _ = np.repeat(levels, widths, axis=0).T
    weights = np.array(tree["leaf_weights"], float)
    return Nodes(
        features.astype(int),
        borders,
        2 * np.arange(2 * count - 1)[:, None] + [1, 2],
        np.pad(np.reshape(tree["leaf_values"], (count, -1)) * scale, ((count - 1, 0), (0, 0))),
        np.concatenate([weights.reshape(width, -1).sum(axis=1) for width in widths]),
        blanks > 0,
        {
            node: categories[number]
            for node, number in enumerate(np.repeat(numbers, widths[:-1]).tolist())
            if number in categories
        },
    )
