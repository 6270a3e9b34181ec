"""Decision trees, forests and boosted trees, as flat arrays of nodes.

The steps of a SHAP path that reach a node are consecutive, so one walk serves them all.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...arrays import Flags, Floats, Ints
from ...parallel import compiled, inlined
from ..encoding import Encoder
from .base import Scorer, empty_paths

_NodeTest = tuple[int, float, int]
"""A node's feature, its threshold, and its set or -1."""


@dataclass(frozen=True, eq=False)
class Trees(Scorer):
    """The totals are ``bias`` plus a leaf of each tree. Arrays list the nodes, tree after tree."""

    encoder: Encoder
    bias: Floats
    roots: Ints
    features: Ints
    """-1 at a leaf."""
    thresholds: Floats
    children: Ints
    """``(nodes, 2)``: where to go when the feature is at most, and above, the threshold."""
    leaves: Floats
    """``(nodes, outputs)``."""
    sizes: Floats
    """The training rows that reached each node."""
    sets: Flags = field(default_factory=lambda: np.zeros((0, 0), bool))
    """``(sets, codes)``: whether a split by a set of levels sends each code to the second child."""
    set_of: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    """Each node's set, or -1 where its threshold decides. It may be empty if there are no sets."""

    def totals(self, values: Floats) -> Floats:
        return self.totals_of_features(self.encoder.transform(values))

    def totals_of_features(self, features: Floats) -> Floats:
        """Give the totals of rows that are encoded already."""
        return self.bias + _sum_leaves(features.T.copy(), *self.nodes, self.leaves, self.depth)

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        totals = empty_paths(rows, orders, len(self.bias))
        _fill_tree_totals(self, rows, background, orders, totals)
        return np.add(totals, self.bias, out=totals)

    @cached_property
    def nodes(self) -> tuple[Ints, Ints, Floats, Flags, Ints, Ints]:
        """Give the arrays that describe the splits, as compiled code takes them."""
        set_of = self.set_of if len(self.set_of) else np.full(len(self.features), -1, np.int32)
        return self.roots, self.features, self.thresholds, self.sets, set_of, self.children

    @cached_property
    def depth(self) -> int:
        """Count the most splits on the way to a leaf."""
        level, depth = self.roots, 0
        while len(level := self.children[level[self.features[level] >= 0]].ravel()):
            depth += 1
        return depth


@compiled
def _sum_leaves(
    by_feature: Floats,
    roots: Ints,
    features: Ints,
    thresholds: Floats,
    sets: Flags,
    set_of: Ints,
    children: Ints,
    leaves: Floats,
    depth: int,
) -> Floats:
    """Send all rows down a tree together, and partition them at each node without branching.

    A node's rows are a stretch of one of two lists, and its children's are that of the other.
    """
    count = by_feature.shape[1]
    totals = np.zeros((count, leaves.shape[1]))
    lists = np.empty((2, count), np.uint32)
    waiting = np.empty((depth + 2, 4), np.int64)  # node, list, start, end
    for root in roots:
        for row in range(count):
            lists[0, row] = row
        waiting[0], pending = (np.int64(root), 0, 0, count), 1
        while pending:
            pending -= 1
            node, side = waiting[pending, 0], waiting[pending, 1]
            start, end = waiting[pending, 2], waiting[pending, 3]
            while features[node] >= 0:
                split = features[node], thresholds[node], set_of[node]
                cut = _partition(lists, side, start, end, by_feature, sets, split)
                side = 1 - side
                if start < cut < end:
                    waiting[pending] = np.int64(children[node, 1]), side, cut, end
                    pending += 1
                node, end = (children[node, 0], cut) if start < cut else (children[node, 1], end)
            for output in range(leaves.shape[1]):
                leaf = leaves[node, output]  # A boosted tree has 0 for all classes but one.
                for at in range(start, end if leaf else start):
                    totals[lists[side, np.uint64(at)], output] += leaf
    return totals


@inlined
def _partition(
    lists: Ints, side: int, start: int, end: int, by_feature: Floats, sets: Flags, split: _NodeTest
) -> int:
    """Write each row at both ends of the other list's stretch, and move on at the right one."""
    feature, threshold, which = split
    low, high, one = np.uint64(start), np.uint64(end - 1), np.uint64(1)
    source, target, of = np.uint64(side), np.uint64(1 - side), np.uint64(feature)
    for at in range(start, end):
        row = lists[source, np.uint64(at)]
        above = np.uint64(goes_right(by_feature[of, row], threshold, sets, which))
        lists[target, low] = lists[target, high] = row
        low, high = low + one - above, high - above
    return int(np.int64(low))


@inlined
def goes_right(value: float, threshold: float, sets: Flags, which: int) -> bool:
    """Tell whether a split sends a feature's value to its second child."""
    return value > threshold if which < 0 else sets[np.uint32(which), np.uint32(value)]


def _fill_tree_totals(
    scorer: Trees, rows: Floats, background: Floats, orders: Ints, totals: Floats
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
        scorer.encoder.pairs,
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
    pairs: Ints,
    changes: Floats,
) -> None:
    """Send all paths down each tree together, as spans of steps, and split the spans at a node.

    ``others`` and ``switches`` are ``(features, paths)``: the background row's feature, and the
    first step that has the explained row's. A leaf adds to ``changes`` where its span starts, and
    takes away where it ends. A span is packed as path, first step and end in 32, 16 and 16 bits.
    """
    paths, steps = changes.shape[1:3]
    # A node that asks about a pair can cut one span of each path in two. The last level is spare.
    spans = np.empty((depth + 3, paths * (depth + 2 if len(pairs) else 1)), np.uint64)
    between = np.empty((len(pairs), paths), others.dtype)
    starts, ends = np.empty((2, len(pairs), paths), np.uint16)
    waiting = np.empty((depth + 2, 2), np.int64)  # node, spans
    for row in range(len(rows)):
        _mix_pairs(rows[row], others, switches, pairs, between, starts, ends)
        for root in roots:
            for at in range(paths):
                spans[0, at] = at << 32 | steps
            level, node, count = 0, np.int64(root), paths
            while level >= 0:
                feature = features[node]
                if count and feature >= 0:
                    split = feature, thresholds[node], set_of[node]
                    mine = goes_right(rows[row, feature], thresholds[node], sets, set_of[node])
                    if feature < len(switches):
                        along, aside = _split(
                            spans, level, count, others, switches, sets, split, mine
                        )
                    else:
                        pair = feature - len(switches)
                        mixed = others[feature], between[pair], starts[pair], ends[pair]
                        along, aside = _split_pair(spans, level, count, mixed, split[1], mine)
                    if aside:
                        waiting[level, 0], waiting[level, 1] = children[node, np.uint8(mine)], along
                        level, node, count = level + 1, children[node, np.uint8(not mine)], aside
                    else:
                        node, count = children[node, np.uint8(mine)], along
                    continue
                for output in range(leaves.shape[1]):
                    leaf = leaves[node, output]
                    for at in range(count if leaf else 0):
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
    split: _NodeTest,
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


@inlined
def _mix_pairs(
    row: Floats,
    others: Floats,
    switches: Ints,
    pairs: Ints,
    between: Floats,
    starts: Ints,
    ends: Ints,
) -> None:
    """Write each pair's value while a path has only one of its columns, and those steps' range."""
    for pair in range(len(pairs)):
        first, second, sign = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        for path in range(others.shape[1]):
            one, other = switches[first, path], switches[second, path]
            starts[pair, path], ends[pair, path] = min(one, other), max(one, other)
            if one < other:
                between[pair, path] = row[first] + sign * others[second, path]
            else:
                between[pair, path] = others[first, path] + sign * row[second]


@inlined
def _split_pair(
    spans: Ints,
    level: int,
    count: int,
    mixed: tuple[Floats, Floats, Ints, Ints],
    threshold: float,
    mine: bool,
) -> tuple[int, int]:
    """Do as `_split` for a pair, where a path may leave the explained row's way and come back."""
    theirs, between, starts, ends = mixed
    along = aside = early = np.uint64(0)
    here, below, spare = np.uint64(level), np.uint64(level + 1), np.uint64(len(spans) - 1)
    for at in range(count):
        span = spans[here, np.uint64(at)]
        path, first, end = np.uint32(span >> 32), np.uint16(span >> 16), np.uint16(span)
        leaves = np.uint16(starts[path] * ((theirs[path] > threshold) == mine))
        returns = ends[path] if (between[path] > threshold) != mine else starts[path]
        returns = np.uint16(returns * (leaves < returns))
        leaves = min(leaves, returns)
        spans[here, along] = np.uint64(path) << 32 | np.uint64(max(first, returns)) << 16 | end
        spans[below, aside] = (
            np.uint64(path) << 32 | np.uint64(max(first, leaves)) << 16 | min(end, returns)
        )
        spans[spare, early] = span >> 16 << 16 | min(end, leaves)
        along += np.uint64(returns < end)
        aside += np.uint64(max(first, leaves) < min(end, returns))
        early += np.uint64(first < leaves)
    for at in range(early):
        spans[here, along + np.uint64(at)] = spans[spare, at]
    return int(along + early), int(aside)
