"""Fitted base models as plain arrays, which outlive the scikit-learn that fitted them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from scipy.special import expit, factorial, softmax

from calibrant.arrays import Floats, Ints
from calibrant.models.encoding import Encoder
from calibrant.parallel import compiled, map_blocks, vectorized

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
        return self.bias + _sum_leaves(self.encoder.transform(values), *self.nodes, self.leaves)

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
    rows: Floats, roots: Ints, features: Ints, thresholds: Floats, children: Ints, leaves: Floats
) -> Floats:
    """All rows go down a tree level by level, so no step waits on a guess at another's branch."""
    totals = np.zeros((len(rows), leaves.shape[1]))
    nodes = np.empty(len(rows), np.uint32)
    walking = np.empty(len(rows), np.uint32)
    for root in roots:
        for row in range(len(rows)):
            nodes[row], walking[row] = root, row
        count = len(rows) if features[root] >= 0 else 0
        while count:
            still = np.uint64(0)
            for at in range(count):
                row = walking[at]
                node = nodes[row]
                above = rows[row, np.uint32(features[node])] > thresholds[node]
                nodes[row] = child = np.uint32(children[node, np.uint8(above)])
                walking[still] = row
                still += np.uint64(features[child] >= 0)
            count = int(still)
        for output in range(leaves.shape[1]):
            for row in range(len(rows)):
                totals[row, output] += leaves[nodes[row], output]
    return totals
