"""Trees' totals along paths. The steps that reach a node are consecutive, so one walk does all."""

from typing import TYPE_CHECKING

import numpy as np

from calibrant.arrays import Flags, Floats, Ints
from calibrant.parallel import compiled, inlined

if TYPE_CHECKING:
    from calibrant.models.scorers.trees import Trees

Split = tuple[int, float, int]
"""A split is a node's feature, its threshold, and its set or -1."""


@inlined
def goes_right(value: float, threshold: float, sets: Flags, which: int) -> bool:
    """Tell whether a split sends a feature's value to its second child."""
    return value > threshold if which < 0 else sets[np.uint32(which), np.uint32(value)]


def fill_tree_totals(
    scorer: "Trees", rows: Floats, background: Floats, orders: Ints, totals: Floats
) -> None:
    """Write the totals along paths, without the bias, into an array of zeros."""
    flat = orders.reshape(-1, orders.shape[2])
    _walk(
        scorer.encoder.transform(rows),
        np.repeat(scorer.encoder.transform(background), orders.shape[1], axis=0).T.copy(),
        (np.argsort(flat, axis=1) + 1).T[scorer.encoder.columns].astype(np.uint16, order="C"),
        *scorer.nodes,
        scorer.leaves,
        scorer.depth,
        totals.reshape(len(rows), len(flat), *totals.shape[3:]),
    )
    np.cumsum(totals, axis=-2, out=totals)


@compiled
def _walk(
    rows: Floats,
    others: Floats,
    switches: Ints,
    roots: Ints,
    features: Ints,
    thresholds: Floats,
    sets: Flags,
    set_of: Ints,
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
                    split = feature, thresholds[node], set_of[node]
                    mine = goes_right(rows[row, feature], thresholds[node], sets, set_of[node])
                    along, aside = _split(spans, level, count, others, switches, sets, split, mine)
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
    sets: Flags,
    split: Split,
    mine: bool,
) -> tuple[int, int]:
    """Keep the steps that go the explained row's way, and put the rest on the next level.

    Both halves are always written and only counted if not empty, so nothing here branches.
    """
    feature, threshold, which = split
    along = aside = np.uint64(0)
    here, below, of = np.uint64(level), np.uint64(level + 1), np.uint64(feature)
    for at in range(count):
        span = spans[here, np.uint64(at)]
        path, first, end = np.uint32(span >> 32), np.uint16(span >> 16), np.uint16(span)
        theirs = goes_right(others[of, path], threshold, sets, which)
        cut = np.uint16(switches[of, path] * (theirs != mine))
        spans[here, along] = np.uint64(path) << 32 | np.uint64(max(first, cut)) << 16 | end
        spans[below, aside] = span >> 16 << 16 | min(end, cut)
        along += np.uint64(cut < end)
        aside += np.uint64(first < cut)
    return int(along), int(aside)
