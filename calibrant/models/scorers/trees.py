"""Decision trees, forests and boosted trees, as flat arrays of nodes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calibrant.arrays import Flags, Floats, Ints
from calibrant.models.encoding import Encoder
from calibrant.models.scorers.base import Scorer, empty_paths
from calibrant.models.scorers.tree_paths import Split, fill_tree_totals, goes_right
from calibrant.parallel import compiled, inlined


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
        fill_tree_totals(self, rows, background, orders, totals)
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
                for at in range(start, end):
                    totals[lists[side, np.uint64(at)], output] += leaves[node, output]
    return totals


@inlined
def _partition(
    lists: Ints, side: int, start: int, end: int, by_feature: Floats, sets: Flags, split: Split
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
