"""A library's splits, restated as splits of the user's own columns.

A feature of a category is known by trying each level, so its splits become sets of levels. A
feature of a number never falls as the number rises, so its thresholds are found by bisection.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from calibrant.arrays import Flags, Floats, Ints
from calibrant.models.encoding import APART, AS_IS, LEVEL, Encoder
from calibrant.models.libraries import booster_of, is_a, steps_of
from calibrant.models.scorers import PrefitScorer, Trees
from calibrant.own_models.conversion.ensemble import Ensemble, Inexact, Nodes, rounded_down

_COLUMN_BY_COLUMN = tuple(
    f"sklearn.{name}"
    for name in (
        *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "SimpleImputer", "MissingIndicator"),
        *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "SelectorMixin"),
    )
)
"""Each feature of these steps depends on one column, and never falls as a number rises."""


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """All that happens to a row before it reaches the trees."""

    scorer: PrefitScorer
    steps: list[Any]
    ensemble: Ensemble

    def __post_init__(self) -> None:
        for step in self.steps:
            _check_step(step)

    @property
    def keeps_numbers(self) -> bool:
        """Tell whether numbers reach the trees as they are."""
        return not self.steps and all(each.dtype != "float32" for each in self.scorer.inputs)

    def features(self, values: Floats) -> Floats:
        """Give the ``(rows, features)`` that the trees compare, with NaN for their blanks."""
        numbers, (low, high) = self.numbers(values)
        return np.where((low <= numbers) & (numbers <= high), np.nan, numbers)

    def numbers(self, values: Floats) -> tuple[Floats, tuple[float, float]]:
        """Give the ``(rows, features)`` as the library gets them, and the range that it blanks."""
        rows = self.scorer.rows_of(values)
        for step in self.steps:
            rows = step.transform(rows)
        skipped = issparse(rows) and self.ensemble.skips_zeros
        numbers = self._array(self.ensemble.encode(rows) if self.ensemble.encode else rows)
        if self.ensemble.single:
            rounded = numbers.astype(np.float32).astype(float)
            # A sparse matrix still holds a tiny number that is rounded to zero afterwards.
            numbers = np.where(skipped & (rounded == 0), numbers, rounded)
        return numbers, (0, 0) if skipped else self.ensemble.missing

    def _array(self, rows: Any) -> Floats:
        if issparse(rows):
            return rows.toarray().astype(float)
        if not isinstance(rows, pd.DataFrame):
            return np.asarray(rows, float)
        codes = {
            name: cells.cat.codes.replace(-1, np.nan)
            for name, cells in rows.select_dtypes("category").items()
            if booster_of(steps_of(self.scorer.estimator)[-1])
        }
        return rows.assign(**codes).to_numpy(float, na_value=np.nan)


def _check_step(step: Any) -> None:
    if is_a(step, "sklearn.ColumnTransformer"):
        for _, transformer, _ in step.transformers_:
            for inner in steps_of(transformer) if transformer != "drop" else []:
                _check_step(inner)
        return
    imputes_a_number = not pd.isna(getattr(step, "missing_values", None))
    own_class = not type(step).__module__.startswith("sklearn.")
    if own_class or imputes_a_number or not is_a(step, *_COLUMN_BY_COLUMN):
        raise Inexact(f"its pipeline has a {type(step).__name__}")


_FARTHEST = 1e30


def trees_on_columns(ensemble: Ensemble, preprocessing: Preprocessing, values: Floats) -> Trees:
    """Make a scorer that takes ``(rows, columns)`` values, and splits as the ensemble does."""
    nodes, usual = ensemble.nodes, values[0]
    levels = preprocessing.scorer.levels
    sources, tried = _try_columns(preprocessing, usual, levels)
    splits = np.flatnonzero(nodes.features >= 0)
    asked = nodes.features[splits]
    columns = sources[asked]
    if (columns < 0).any():
        raise Inexact("it splits on a feature that cannot be traced to a column")
    by_level = levels[columns] > 0
    numeric = splits[~by_level]
    if np.isin(numeric, list(nodes.categories)).any():
        raise Inexact("it takes a number or a date as categories")

    sets, set_of = _sets(nodes, splits[by_level], tried)
    largest = partial(_bisect, preprocessing, usual, sources, asked[~by_level])
    thresholds = np.zeros(len(nodes.features))
    if preprocessing.keeps_numbers:
        thresholds[numeric] = _widened(nodes.thresholds[numeric], ensemble.single)
    else:
        thresholds[numeric] = largest(nodes.thresholds[numeric])

    # A step may fill the user's blanks, so those and the library's can go different ways.
    blank_right = _go_right(nodes, splits, tried[asked, -1])
    operations = np.where(blank_right == nodes.blanks_go_right[splits], AS_IS, APART)
    blanks, ranges = np.where(blank_right, np.inf, -np.inf), np.full((2, len(splits)), np.inf)
    operations[by_level], blanks[by_level] = LEVEL, tried.shape[1] - 2
    low, high = preprocessing.numbers(usual[None])[1]
    if np.isnan(low):
        operations[~by_level] = AS_IS
    else:
        ranges[0, ~by_level] = np.nextafter(largest(np.nextafter(low, -np.inf)), np.inf)
        ranges[1, ~by_level] = largest(high)
    described = np.column_stack([columns, operations, blanks, *ranges])
    kept, features = np.unique(described, axis=0, return_inverse=True)
    encoder = Encoder(*kept.T[:2].astype(int, order="C"), *kept.T[2:].copy())
    all_features = nodes.features.copy()
    all_features[splits] = features
    return Trees(
        *(ensemble.link, encoder, ensemble.bias, ensemble.roots, all_features, thresholds),
        *(nodes.children, nodes.leaves, nodes.sizes, sets, set_of),
    )


def _try_columns(preprocessing: Preprocessing, usual: Floats, levels: Ints) -> tuple[Ints, Floats]:
    """Vary one column at a time, and give each feature's column and ``(features, tries)`` values.

    A category tries each of its levels and then an unknown one, and a number tries its extremes.
    The last try of each is a blank. A feature that never moves has the column -1.
    """
    width = max(levels.max(), 1) + 2
    steady = preprocessing.features(usual[None])[0]
    sources, tried = np.full(len(steady), -1), np.tile(steady[:, None], width)
    for column in preprocessing.scorer.positions:
        tries = np.arange(levels[column] + 1) if levels[column] else [-_FARTHEST, _FARTHEST]
        rows = np.tile(usual, (len(tries) + 1, 1))
        rows[:, column] = [*tries, np.nan]
        found = preprocessing.features(rows).T
        moved = ~np.isclose(found, steady[:, None], 0, 0, equal_nan=True).all(axis=1)
        padded = [*np.minimum(np.arange(width - 1), len(tries) - 1), len(tries)]
        sources[moved], tried[moved] = column, found[moved][:, padded]
    return sources, tried


def _go_right(nodes: Nodes, splits: Ints, features: Floats) -> Flags:
    """Tell whether each split sends its feature's value right, taking that as a number."""
    above = features > nodes.thresholds[splits]
    return np.where(np.isnan(features), nodes.blanks_go_right[splits], above)


def _sets(nodes: Nodes, splits: Ints, tried: Floats) -> tuple[Flags, Ints]:
    """Give the ``(sets, tries)`` that go right, and each node's set. Equal splits share one."""
    numbers = {each: at for at, each in enumerate(set(nodes.categories.values()))}
    kinds = np.full(len(nodes.features), -1)
    kinds[list(nodes.categories)] = [numbers[each] for each in nodes.categories.values()]
    thresholds = np.where(kinds < 0, nodes.thresholds, 0)
    keys = np.column_stack([nodes.features, thresholds, nodes.blanks_go_right, kinds])[splits]
    _, first, shared = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    features = tried[nodes.features[splits[first]]]
    sets = _go_right(nodes, splits[first], features.T).T.copy()
    for right, codes, node in zip(sets, features, splits[first], strict=True):
        if split := nodes.categories.get(node):
            filled = ~np.isnan(codes)
            right[filled] = np.isin(np.trunc(codes[filled]), split.codes) == split.go_right
    sets, distinct = np.unique(sets, axis=0, return_inverse=True)
    set_of = np.full(len(nodes.features), -1, np.int32)
    set_of[splits] = distinct[shared]
    return sets, set_of


def _widened(thresholds: Floats, single: bool) -> Floats:
    """Give the largest doubles that go left, also where they are first rounded to singles."""
    thresholds = thresholds.clip(-_FARTHEST, _FARTHEST)  # Blanks lie beyond these.
    if not single:
        return thresholds
    below = rounded_down(thresholds)
    middle = (below.astype(float) + np.nextafter(below, np.inf)) / 2
    return np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)


def _bisect(
    preprocessing: Preprocessing, usual: Floats, sources: Ints, asked: Ints, limits: Floats | float
) -> Floats:
    """Find the largest number that keeps each feature within its limit, by halving the doubles."""
    keys = np.column_stack(np.broadcast_arrays(asked, limits))
    keys, shared = np.unique(keys, axis=0, return_inverse=True)
    features = keys[:, 0].astype(int)
    columns = sources[features]
    places = pd.Series(columns).groupby(columns).cumcount().to_numpy()
    rows = np.tile(usual, (places.max(initial=0) + 1, 1))
    high = np.full(len(keys), _FARTHEST).view(np.int64)
    low = -high
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        rows[places, columns] = _double(middle)
        right = preprocessing.numbers(rows)[0][places, features] > keys[:, 1]
        low, high = np.where(right, low, middle), np.where(right, middle, high)
    return _double(low)[shared]


def _double(ranks: Ints) -> Floats:
    """Doubles of one sign are in the order of their bits, so an integer can rank them."""
    return np.sign(ranks) * np.abs(ranks).view(float)
