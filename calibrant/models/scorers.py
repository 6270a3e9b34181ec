"""Fitted base models as plain arrays, which outlive the scikit-learn that fitted them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from scipy.special import expit, factorial, softmax

from calibrant.arrays import Floats, Ints
from calibrant.models.encoding import Encoder
from calibrant.parallel import compiled, inlined, map_blocks, vectorized

Link = Literal["probability", "logit", "margin"]
"""What a scorer's totals are. A margin cannot be read as a probability."""


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """Gives ``(rows, outputs)`` scores: one output for two classes, and else one a class."""

    link: Link
    block_rows: ClassVar[int] = 4096

    def scores(self, values: Floats) -> Floats:
        blocks = map_blocks(lambda rows: self.totals(values[rows]), len(values), self.block_rows)
        return self.linked(np.concatenate(blocks))

    def linked(self, totals: Floats) -> Floats:
        if self.link == "margin":
            return totals
        if self.link == "probability":
            return totals.clip(0, 1)
        return expit(totals) if totals.shape[-1] == 1 else softmax(totals, axis=-1)

    def rough(self) -> "Scorer":
        """A faster scorer that may err by about 1e-5, for estimates that are sampled anyway."""
        return self

    @abstractmethod
    def totals(self, values: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Additive(Scorer):
    """``bias + x @ linear + x² @ quadratic``: logistic regression and Gaussian naive Bayes."""

    encoder: Encoder
    bias: Floats
    linear: Floats
    quadratic: Floats

    def totals(self, values: Floats) -> Floats:
        features = self.encoder.transform(values).astype(float)
        return self.bias + features @ self.linear + features**2 @ self.quadratic


@dataclass(frozen=True, eq=False)
class Kernel(Scorer):
    """``bias + Σ coefficient · exp(-gamma |x - vector|²)``: an RBF SVM, exact or approximate."""

    encoder: Encoder
    bias: Floats
    vectors: Floats
    coefficients: Floats
    gamma: float
    block_rows: ClassVar[int] = 1024
    precision: ClassVar[type] = np.float64
    series: ClassVar[tuple[float, ...]] = tuple(1 / factorial(range(10, 0, -1)))

    def rough(self) -> "Kernel":
        # Single precision would not survive huge coefficients that cancel.
        return (
            _RoughKernel(**{f.name: getattr(self, f.name) for f in fields(self)})
            if np.linalg.norm(self.coefficients) < 1000
            else self
        )

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        """The first gives every exponent in one product with ``[x, |x|², 1]``."""
        vectors = self.vectors.astype(float).T
        exponents = np.vstack([-2 * vectors, np.ones(len(vectors.T)), (vectors**2).sum(axis=0)])
        return (-self.gamma * exponents).astype(self.precision), self.coefficients.astype(
            self.precision
        )

    def totals(self, values: Floats) -> Floats:
        features = self.encoder.transform(values).astype(float)
        extended: Floats = np.column_stack(
            [features, (features**2).sum(axis=1), np.ones(len(features))]
        ).astype(self.precision)
        exponents, coefficients = self._matrices
        totals = np.empty((len(values), len(self.bias)))
        for start in range(0, len(values), 256):  # Few enough rows to stay in the cache.
            kernel = extended[start : start + 256] @ exponents
            _exponentiate(kernel.ravel(), self.series)
            totals[start : start + 256] = kernel @ coefficients
        return totals + self.bias


class _RoughKernel(Kernel):
    precision = np.float32
    series = tuple(np.array(Kernel.series[-5:], np.float32))


@vectorized
def _exponentiate(exponents: Floats, series: tuple[float, ...]) -> None:
    """``exp`` in place, of numbers up to 0, to within rounding of 1. Few CPUs have it in SIMD.

    Taylor's series gives ``exp(x / 32) - 1``, and ``e (e + 2)`` doubles the exponent of that.
    """
    real = exponents.dtype.type
    for at in range(len(exponents)):
        small, excess = max(exponents[at], real(-40)) / real(32), real(0)
        for term in series:
            excess = excess * small + term
        excess *= small
        for _ in range(5):
            excess *= excess + real(2)
        exponents[at] = excess + real(1)


@dataclass(frozen=True, eq=False)
class Trees(Scorer):
    """``bias`` plus a leaf of each tree. Arrays have one entry a node, tree after tree."""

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

    def totals(self, values: Floats) -> Floats:
        by_feature = self.encoder.transform(values).T.copy()
        return self.bias + _sum_leaves(by_feature, *self.nodes, self.leaves, self.depth)

    @property
    def nodes(self) -> tuple[Ints, Ints, Floats, Ints]:
        return self.roots, self.features, self.thresholds, self.children

    @cached_property
    def depth(self) -> int:
        """The most splits on the way to a leaf."""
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
    children: Ints,
    leaves: Floats,
    depth: int,
) -> Floats:
    """All rows go down a tree together, and each node parts its rows in two without branching.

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
                cut = _part(lists, side, start, end, by_feature, features[node], thresholds[node])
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
def _part(
    lists: Ints, side: int, start: int, end: int, by_feature: Floats, feature: int, threshold: float
) -> int:
    """Write each row at both ends of the other list's stretch, and move on at the right one."""
    low, high, one = np.uint64(start), np.uint64(end - 1), np.uint64(1)
    source, target, of = np.uint64(side), np.uint64(1 - side), np.uint64(feature)
    for at in range(start, end):
        row = lists[source, np.uint64(at)]
        above = np.uint64(by_feature[of, row] > threshold)
        lists[target, low] = lists[target, high] = row
        low, high = low + one - above, high - above
    return int(np.int64(low))
