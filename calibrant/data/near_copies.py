"""The search for rows that are nearly the same, in time that grows with the rows.

As in record linkage (Fellegi and Sunter 1969), two rows are close by how unlikely their agreement
is: the sum over the columns of -log(the share of rows that lie between them). Only rows that some
random ordering puts side by side are compared.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints, sample_rows
from calibrant.columns.schema import Column
from calibrant.parallel import compiled, using_threads

_MOST_COLUMNS = 40
_MOST_LEVELS = 50
"""A category with more, such as a postcode, is left out: its rows may well share outcomes."""
_ORDERINGS = 32
_LARGEST_GROUP = 50
_LARGE = 20_000
_FITTED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Ranks:
    """Each cell as the stretch of its column's sorted rows that has its value, from 0 to 1."""

    features: Mapping[Column, Floats]
    outcomes: Ints
    times: Floats | None

    @cached_property
    def _ranked(self) -> list[tuple[Column, Floats, Floats]]:
        """Rank those columns that tell rows apart best."""
        found = []
        for column, values in self.features.items():
            _, codes, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
            if len(sizes) > 1 and not (column.is_discrete and len(sizes) > _MOST_LEVELS):
                ends = (np.append(0, sizes.cumsum()) / len(codes)).astype(np.float32)
                found.append((float(sizes @ sizes), column, ends[codes], ends[codes + 1]))
                found = sorted(found, key=lambda each: each[0])[:_MOST_COLUMNS]
        return [each[1:] for each in found]

    @property
    def columns(self) -> list[Column]:
        """List the columns that are ranked."""
        return [column for column, _, _ in self._ranked]

    @cached_property
    def low(self) -> Floats:
        """Give the ``(rows, columns)`` starts of the stretches."""
        return np.column_stack([low for _, low, _ in self._ranked] or [np.zeros((len(self), 0))])

    @cached_property
    def high(self) -> Floats:
        """Give their ends."""
        return np.column_stack([high for _, _, high in self._ranked])

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def _discrete(self) -> Flags:
        return np.array([column.is_discrete for column in self.columns], bool)

    def closeness(self, order: Ints) -> Floats:
        """Give how close each row of an ordering is to the one before it."""
        return _closeness(self.low, self.high, self._discrete, order)

    def agreement(self, first: Ints, second: Ints) -> Floats:
        """Give each column's agreement within the pairs: 0 by chance, and 1 where it is whole."""
        some = sample_rows(len(first), _FITTED_ROWS)
        first, second = first[some], second[some]

        def distance(others: Ints) -> Floats:
            apart = np.abs(self.low[first] - self.low[others])
            return np.where(self._discrete, apart > 0, apart).mean(axis=0)

        by_chance = distance(np.random.default_rng(0).permutation(second))
        return np.where(by_chance > 0.02, 1 - distance(second) / np.maximum(by_chance, 0.02), 0)

    def predicted(self, fitted: Ints) -> Floats:
        """Give every row ``(rows, classes)`` probabilities by a model too small to learn a row.

        Its classes are those of `hits`.
        """
        from sklearn.ensemble import HistGradientBoostingRegressor

        fitted, hits = fitted[sample_rows(len(fitted), _FITTED_ROWS)], self.hits
        if not self.columns:
            return np.zeros_like(hits) + hits[fitted].mean(axis=0)
        model = HistGradientBoostingRegressor(
            max_iter=40,
            learning_rate=0.15,
            max_depth=3,
            max_bins=32,
            min_samples_leaf=max(5, len(fitted) // 40),
        )
        with using_threads(1):
            return np.column_stack(
                [model.fit(self.low[fitted], each[fitted]).predict(self.low) for each in hits.T]
            )

    @cached_property
    def hits(self) -> Floats:
        """Mark the outcomes, as ``(rows, classes)``: one of two classes, or the three commonest."""
        common = np.argsort(-np.bincount(self.outcomes), kind="stable")
        return (self.outcomes[:, None] == common[: min(len(common) - 1, 3) or 1]).astype(float)

    @cached_property
    def residuals(self) -> Floats:
        """Give what that model leaves of the outcomes, scaled to a mean square of 1."""
        left = self.hits - self.predicted(np.arange(len(self.outcomes)))
        return left / max(np.sqrt(np.mean(np.sum(left**2, axis=1))), 0.1)


@compiled
def _closeness(low: Floats, high: Floats, discrete: Flags, order: Ints) -> Floats:
    found = np.empty(len(order) - 1)
    for at in range(len(found)):
        one, other, chance = order[at], order[at + 1], 1.0
        for column in range(low.shape[1]):
            first, second = low[one, column], low[other, column]
            if first == second or not discrete[column]:
                chance *= max(high[one, column], high[other, column]) - min(first, second)
        found[at] = -np.log(max(chance, 1e-300))
    return found


def likeness(residuals: Floats, first: Ints, second: Ints) -> Floats:
    """Give each pair's product of residuals, whose mean is their correlation."""
    return np.sum(residuals[first] * residuals[second], axis=1)


def group_near_copies(ranks: Ranks) -> Ints | None:
    """Group rows that are closer than chance would have them, if those also share outcomes."""
    rows = len(ranks.outcomes)
    if len(ranks.columns) < 2 or rows < 50:
        return None
    rng = np.random.default_rng(0)
    shuffled = {each: rng.permutation(np.asarray(ranks.features[each])) for each in ranks.columns}
    unrelated = replace(ranks, features=shuffled)
    if rows > _LARGE and not _has_close_rows(ranks, unrelated):
        return None
    first, second, closeness = _links(ranks)
    by_chance = _links(unrelated)[2]
    if np.sum(closeness > by_chance[len(by_chance) // 50] + 0.01) < 0.05 * rows:
        return None
    # Neighbours in time are alike in any series, and a forward split deals with those.
    judged = np.ones(len(first), bool)
    if ranks.times is not None:
        places = pd.Series(ranks.times).rank(pct=True).to_numpy()
        judged = np.abs(places[first] - places[second]) > 0.02
    shared = likeness(ranks.residuals, first, second) * judged
    count = int(np.argmax(np.cumsum(shared - 0.05 * judged))) + 1
    # Close links that chain through much of the table mark common values, and not a customer.
    closest = slice(count * 4 // 5)
    parts = connected(rows, first[closest], second[closest])
    chained = np.bincount(parts)[parts] > rows / 5
    kept = np.flatnonzero(~(chained[first] | chained[second])[:count])
    shared = shared[kept][judged[kept]]
    least = max(0.04 * rows, 0.12 * len(shared), 4 * np.sqrt(shared @ shared))
    if chained.mean() > 0.5 or shared.sum() <= least:
        return None
    return _merged(rows, first[kept], second[kept])


def _has_close_rows(ranks: Ranks, unrelated: Ranks) -> bool:
    """Tell cheaply whether the full search could find anything, from a few of its orderings."""

    def closest(rows: Ranks) -> Floats:
        found = np.zeros(len(rows))
        for order in islice(_orderings(rows), _ORDERINGS // 4):
            found[order[1:]] = np.maximum(found[order[1:]], rows.closeness(order))
        return found

    return bool(np.mean(closest(ranks) > np.quantile(closest(unrelated), 0.995) + 0.01) > 0.01)


def connected(size: int, first: Ints, second: Ints) -> Ints:
    """Number the parts into which links between ``first`` and ``second`` join so many points."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first)), (first, second)), (size, size))
    return connected_components(links, directed=False)[1]


def _links(ranks: Ranks) -> tuple[Ints, Ints, Floats]:
    """Give the links of the closest spanning tree, and their closeness, closest first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    rows = len(ranks.outcomes)
    tree = coo_array((rows, rows))
    for orders in np.split(np.array(list(_orderings(ranks)), np.int32), 4):
        found = tree.tocsr()
        for order in orders:
            closeness = ranks.closeness(order)
            found = found.minimum(coo_array((-1 - closeness, (order[1:], order[:-1])), tree.shape))
        tree = minimum_spanning_tree(found).tocoo()
    order = np.argsort(tree.data, kind="stable")
    return tree.row[order], tree.col[order], -1 - tree.data[order]


def _orderings(ranks: Ranks) -> Iterator[Ints]:
    """Sort the rows into the cells of random grids, and inside a cell by one more column."""
    rng, (rows, columns) = np.random.default_rng(0), ranks.low.shape
    middles = (ranks.low + ranks.high).T / 2
    worth = 1 / (ranks.high - ranks.low).mean(axis=0)  # The number of equally common values.
    for turn in range(_ORDERINGS):
        last, cells, key = turn % min(columns, _ORDERINGS // 2), 1.0, np.zeros(rows)
        wanted = rows / min(worth[last], rng.choice([8, 64, rows]))
        for at in rng.permutation(np.delete(np.arange(columns), last))[:10]:
            if cells < wanted:
                bins = rng.choice([8, 16])
                key = key * (bins + 1) + np.floor(middles[at] * bins + rng.random())
                cells *= min(bins, worth[at])
        yield np.argsort(key + middles[last] + rng.random(rows) / (4 * rows))


def _merged(rows: int, first: Ints, second: Ints) -> Ints:
    """Join rows along the links, closest first, but into no group so large that it unbalances."""
    roots, sizes, largest = list(range(rows)), [1] * rows, min(_LARGEST_GROUP, rows // 20)

    def root(row: int) -> int:
        while roots[row] != row:
            row = roots[row]
        return row

    for pair in zip(first.tolist(), second.tolist(), strict=True):
        small, large = sorted(map(root, pair), key=sizes.__getitem__)
        if sizes[small] + sizes[large] <= largest:
            roots[small], sizes[large] = large, sizes[small] + sizes[large]
    return pd.factorize(np.array([root(row) for row in range(rows)]))[0]
