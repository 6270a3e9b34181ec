"""A scorer's totals along paths from background rows to the row that is explained.

A path starts at a background row and takes over the explained row's columns one at a time, in a
given order. For ``orders`` of shape ``(background rows, paths, columns)``, `totals_along` gives
``(rows, background rows, paths, columns + 1, outputs)``, far faster than scoring every step.
"""

from functools import singledispatch

import numpy as np
from scipy.spatial.distance import cdist

from calibrant.arrays import Floats, Ints
from calibrant.models.scorers import Additive, Kernel, Scorer, Trees
from calibrant.parallel import compiled, inlined, vectorized

_TABLE_ENTRIES = 4_000_000
_VECTORS_AT_ONCE = 512


@singledispatch
def totals_along(scorer: Scorer, rows: Floats, background: Floats, orders: Ints) -> Floats:
    raise NotImplementedError(type(scorer))


def has_paths(scorer: Scorer) -> bool:
    return type(scorer) in totals_along.registry


def _zeros(rows: Floats, orders: Ints, outputs: int) -> Floats:
    return np.zeros((len(rows), *orders.shape[:2], orders.shape[2] + 1, outputs))


@totals_along.register
def _additive(scorer: Additive, rows: Floats, background: Floats, orders: Ints) -> Floats:
    """Each step swaps one column's term."""

    def terms(values: Floats) -> Floats:
        features = scorer.encoder.transform(values).astype(float)[..., None]
        each = features * scorer.linear + features**2 * scorer.quadratic
        return np.add.reduceat(each, scorer.encoder.starts[:-1], axis=1)

    mine, theirs = terms(rows), terms(background)
    steps = _zeros(rows, orders, len(scorer.bias))
    steps[..., 0, :] = scorer.bias + theirs.sum(axis=1)[:, None]
    steps[..., 1:, :] = mine[:, orders] - theirs[np.arange(len(theirs))[:, None, None], orders]
    return np.cumsum(steps, axis=-2, out=steps)


@totals_along.register
def _trees(scorer: Trees, rows: Floats, background: Floats, orders: Ints) -> Floats:
    """The steps of a path that reach a node are consecutive, so one walk scores them all."""
    flat = orders.reshape(-1, orders.shape[2])
    changes = _zeros(rows, orders, len(scorer.bias))
    changes[..., 0, :] = scorer.bias
    _walk_trees(
        scorer.encoder.transform(rows),
        np.repeat(scorer.encoder.transform(background), orders.shape[1], axis=0).T.copy(),
        (np.argsort(flat, axis=1) + 1).T[scorer.encoder.columns].astype(np.uint16, order="C"),
        *scorer.nodes,
        scorer.leaves,
        scorer.depth,
        changes.reshape(len(rows), len(flat), *changes.shape[3:]),
    )
    return np.cumsum(changes, axis=-2, out=changes)


@compiled
def _walk_trees(
    rows: Floats,
    others: Floats,
    switches: Ints,
    roots: Ints,
    features: Ints,
    thresholds: Floats,
    children: Ints,
    leaves: Floats,
    depth: int,
    changes: Floats,
) -> None:
    """Send all paths down each tree together, as spans of steps, and split the spans at a node.

    ``others`` and ``switches`` are ``(features, paths)``: the background row's feature, and the
    first step that has the explained row's. A leaf adds to ``changes`` where its span starts, and
    takes away where it ends. A span is packed as path, first step and end in 32, 16 and 16 bits.
    """
    paths, steps = changes.shape[1:3]
    spans = np.empty((depth + 2, paths), np.uint64)
    waiting = np.empty((depth + 2, 2), np.int64)  # node, spans
    for row in range(len(rows)):
        for root in roots:
            for at in range(paths):
                spans[0, at] = at << 32 | steps
            level, node, count = 0, root, paths
            while level >= 0:
                feature = features[node]
                if count and feature >= 0:
                    mine = rows[row, feature] > thresholds[node]
                    along, aside = _split(
                        spans, level, count, others, switches, feature, thresholds[node], mine
                    )
                    if aside:
                        waiting[level, 0], waiting[level, 1] = children[node, np.uint8(mine)], along
                        level, node, count = level + 1, children[node, np.uint8(not mine)], aside
                    else:
                        node, count = children[node, np.uint8(mine)], along
                    continue
                for output in range(leaves.shape[1]):
                    leaf = leaves[node, output]
                    for at in range(count):
                        span = spans[level, at]
                        path, end = np.uint32(span >> 32), np.uint16(span)
                        changes[row, path, np.uint16(span >> 16), output] += leaf
                        changes[row, path, min(end, np.uint16(steps - 1)), output] -= leaf * (
                            end < steps
                        )
                level -= 1
                node, count = waiting[level, 0], waiting[level, 1]


@inlined
def _split(
    spans: Ints,
    level: int,
    count: int,
    others: Floats,
    switches: Ints,
    feature: int,
    threshold: float,
    mine: bool,
) -> tuple[int, int]:
    """Keep the steps that go the explained row's way, and put the rest on the next level.

    Both halves are always written and only counted if not empty, so nothing here branches.
    """
    along = aside = np.uint64(0)
    here, below, of = np.uint64(level), np.uint64(level + 1), np.uint64(feature)
    for at in range(count):
        span = spans[here, np.uint64(at)]
        path, first, end = np.uint32(span >> 32), np.uint16(span >> 16), np.uint16(span)
        cut = np.uint16(switches[of, path] * ((others[of, path] > threshold) != mine))
        spans[here, along] = np.uint64(path) << 32 | np.uint64(max(first, cut)) << 16 | end
        spans[below, aside] = span >> 16 << 16 | min(end, cut)
        along += np.uint64(cut < end)
        aside += np.uint64(first < cut)
    return int(along), int(aside)


@totals_along.register
def _kernel(scorer: Kernel, rows: Floats, background: Floats, orders: Ints) -> Floats:
    """The RBF kernel is a product over columns, and each different value's factor is made once."""
    both = np.vstack([rows, background])
    features, starts = scorer.encoder.transform(both).astype(float), scorer.encoder.starts
    entries, blocks, count = np.empty(both.shape, np.int64), [], 0
    for column, values in enumerate(both.T):
        _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
        entries[:, column], count = which + count, count + len(firsts)
        blocks.append((firsts, slice(starts[column], starts[column + 1])))
    totals = _zeros(rows, orders, len(scorer.bias))
    precision = scorer.rough().precision
    size = _VECTORS_AT_ONCE * max(1, _TABLE_ENTRIES // count // _VECTORS_AT_ONCE)
    for start in range(0, len(scorer.vectors), size):
        vectors = scorer.vectors[start : start + size].astype(float)
        distances = [
            cdist(features[firsts, of], vectors[:, of], "sqeuclidean") for firsts, of in blocks
        ]
        factors = np.exp(np.maximum(-scorer.gamma * np.vstack(distances), -1000), dtype=precision)
        part: Floats = scorer.coefficients[start : start + size].T.astype(precision, order="C")
        for output, coefficients in enumerate(part):
            _walk_kernel(
                entries[: len(rows)],
                entries[len(rows) :],
                orders,
                factors,
                coefficients,
                totals[..., output],
            )
    return totals + scorer.bias


@vectorized
def _walk_kernel(  # noqa: C901  # As calls, its loops would lose their SIMD.
    rows: Ints, others: Ints, orders: Ints, factors: Floats, coefficients: Floats, totals: Floats
) -> None:
    """A step is the product of the row's factors so far and the other's still to come.

    Dividing a factor out would save a pass, but an outlier's factor underflows to zero.
    """
    columns = rows.shape[1]
    to_come = np.empty((columns + 1, _VECTORS_AT_ONCE), factors.dtype)
    so_far = np.empty_like(to_come[0])
    block = np.zeros((len(factors), _VECTORS_AT_ONCE), factors.dtype)
    for start in range(0, len(coefficients), _VECTORS_AT_ONCE):
        # Every block is padded to one size, which lets the compiler unroll the loops below.
        size = min(_VECTORS_AT_ONCE, len(coefficients) - start)
        block[:, :size] = factors[:, start : start + size]
        for row, other in np.ndindex(len(rows), len(others)):
            mine, theirs = rows[row], others[other]
            to_come[0] = 0
            for at in range(size):
                to_come[0, at] = coefficients[np.uint64(start + at)]
            for column in range(columns):
                if mine[column] == theirs[column]:
                    _multiply(to_come, 0, 0, block, mine[column])
            for path in range(orders.shape[1]):
                left = 0
                for step in range(columns - 1, -1, -1):
                    column = orders[other, path, step]
                    if mine[column] != theirs[column]:
                        _multiply(to_come, left, left + 1, block, theirs[column])
                        left += 1
                total = factors.dtype.type(0)
                for at in range(_VECTORS_AT_ONCE):
                    so_far[at] = 1
                    total += to_come[left, at]
                totals[row, other, path, 0] += total
                for step in range(columns):
                    column = orders[other, path, step]
                    if mine[column] != theirs[column]:
                        entry, left, total = mine[column], left - 1, factors.dtype.type(0)
                        for at in range(_VECTORS_AT_ONCE):
                            product = so_far[at] * block[entry, at]
                            total += product * to_come[left, at]
                            so_far[at] = product
                    totals[row, other, path, step + 1] += total


@inlined
def _multiply(products: Floats, source: int, target: int, factors: Floats, entry: int) -> None:
    for at in range(_VECTORS_AT_ONCE):
        products[target, at] = products[source, at] * factors[entry, at]
