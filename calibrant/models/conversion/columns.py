"""This module restates a library's splits as splits of the user's own columns.

A feature of a category is known by trying each level, so its splits become sets of levels. A
feature of a number never falls as the number rises, so its thresholds are found by bisection.
"""

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints
from calibrant.models.conversion.ensemble import Ensemble, Inexact, Nodes, rounded_down
from calibrant.models.conversion.preprocessing import Preprocessing
from calibrant.models.encoding import AS_IS, LEVEL, Encoder
from calibrant.models.scorers import Trees

_FARTHEST = 1e30


def trees_on_columns(ensemble: Ensemble, preprocessing: Preprocessing, values: Floats) -> Trees:
    """Make a scorer that takes ``(rows, columns)`` values, and splits as the ensemble does."""
    nodes, usual = ensemble.nodes, values[0]
    levels = preprocessing.scorer.levels
    sources, tried = _try_columns(preprocessing, usual, levels)
    splits = np.flatnonzero(nodes.features >= 0)
    columns = sources[nodes.features[splits]]
    by_level = levels[columns] > 0
    numeric = splits[~by_level]
    if np.isin(numeric, list(nodes.categories)).any():
        raise Inexact("it takes a number or a date as categories")

    sets, set_of = _sets(nodes, splits[by_level], tried)
    thresholds = np.zeros(len(nodes.features))
    if preprocessing.keeps_numbers:
        thresholds[numeric] = _widened(nodes.thresholds[numeric], ensemble.single)
    else:
        thresholds[numeric] = _bisect(preprocessing, usual, sources, nodes, numeric)

    blanks = np.where(_go_right(nodes, splits, tried[nodes.features[splits], -1]), np.inf, -np.inf)
    blanks[by_level] = tried.shape[1] - 2
    kept, features = np.unique(np.column_stack([columns, blanks]), axis=0, return_inverse=True)
    missing = np.where(np.isinf(kept[:, 1]) & preprocessing.keeps_numbers, ensemble.missing, np.nan)
    operations = np.where(np.isinf(kept[:, 1]), AS_IS, LEVEL)
    encoder = Encoder(kept[:, 0].astype(int), operations, kept[:, 1].copy(), missing)
    all_features = nodes.features.copy()
    all_features[splits] = features
    return Trees(
        *(ensemble.link, encoder, ensemble.bias, ensemble.roots, all_features, thresholds),
        *(nodes.children, nodes.leaves, nodes.sizes, sets, set_of),
    )


def _try_columns(preprocessing: Preprocessing, usual: Floats, levels: Ints) -> tuple[Ints, Floats]:
    """Vary one column at a time, and give each feature's column and ``(features, tries)`` values.

    A category tries each of its levels and then an unknown one, and a number tries its extremes.
    The last try of each is a blank.
    """
    width = max(levels.max(), 1) + 2
    steady = preprocessing.features(usual[None])[0]
    sources, tried = np.zeros(len(steady), int), np.tile(steady[:, None], width)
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
    preprocessing: Preprocessing, usual: Floats, sources: Ints, nodes: Nodes, splits: Ints
) -> Floats:
    """Find the largest number that each split sends left, by halving the range of doubles."""
    keys = np.column_stack([nodes.features[splits], nodes.thresholds[splits]])
    keys, first, shared = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    features = keys[:, 0].astype(int)
    columns = sources[features]
    places = pd.Series(columns).groupby(columns).cumcount().to_numpy()
    rows = np.tile(usual, (places.max(initial=0) + 1, 1))
    high = np.full(len(keys), _FARTHEST).view(np.int64)
    low = -high
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        rows[places, columns] = _double(middle)
        right = _go_right(nodes, splits[first], preprocessing.features(rows)[places, features])
        low, high = np.where(right, low, middle), np.where(right, middle, high)
    return _double(low)[shared]


def _double(ranks: Ints) -> Floats:
    """Doubles of one sign are in the order of their bits, so an integer can rank them."""
    return np.sign(ranks) * np.abs(ranks).view(float)
