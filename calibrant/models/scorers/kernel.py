"""Support vector machines with an RBF kernel.

The kernel is a product over columns, so each step of a SHAP path swaps one factor.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import factorial

from ...arrays import Floats, Ints
from ...parallel import inlined, vectorized
from ..encoding import Encoder
from .base import Scorer, empty_paths


@dataclass(frozen=True, eq=False)
class Kernel(Scorer):
    """The totals are ``bias + Σ coefficient · exp(-gamma |x - vector|²)``, for features x."""

    encoder: Encoder
    bias: Floats
    vectors: Floats
    coefficients: Floats
    gamma: float
    sizes: Floats | None = None
    """The cases that each vector is the mean of. In formats 1 and 2, vectors are training rows."""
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
        """Give the matrix that turns ``[x, |x|², 1]`` into exponents, and the coefficients."""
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

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        totals = empty_paths(rows, orders, len(self.bias))
        _fill_kernel_totals(self, rows, background, orders, totals)
        return np.add(totals, self.bias, out=totals)


class _RoughKernel(Kernel):
    precision = np.float32
    series = tuple(np.array(Kernel.series[-5:], np.float32))


@vectorized
def _exponentiate(exponents: Floats, series: tuple[float, ...]) -> None:
    """Take ``exp`` in place of numbers up to 0, with SIMD, which few CPUs offer for it.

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


_VECTORS_AT_ONCE = 160
"""Every block of vectors is padded to this size, so that the compiler unrolls its loops."""
_FACTORS_AT_ONCE = 4000


def _fill_kernel_totals(
    scorer: Kernel, rows: Floats, background: Floats, orders: Ints, totals: Floats
) -> None:
    """Write the totals along paths, without the bias, into an array of zeros.

    The factors of each different value are made once, for as much background as fits a CPU's cache.
    """
    both = np.vstack([rows, background])
    features, (entries, owners) = scorer.encoder.transform(both), _entries(both)
    padding = ((0, -len(scorer.vectors) % _VECTORS_AT_ONCE), (0, 0))
    vectors, precision = np.pad(scorer.vectors, padding), scorer.rough().precision
    coefficients: Floats = np.pad(scorer.coefficients, padding).T.astype(precision, order="C")
    starts, size = scorer.encoder.starts, max(1, _FACTORS_AT_ONCE // both.shape[1])
    for start in range(0, len(vectors), _VECTORS_AT_ONCE):
        block = slice(start, start + _VECTORS_AT_ONCE)
        by_feature = vectors[block].T.astype(float, order="C")
        for first in range(0, len(background), size):
            others = slice(first, first + size)
            wanted = np.vstack([entries[: len(rows)], entries[len(rows) :][others]])
            used, places = np.unique(wanted, return_inverse=True)
            factors = _exponents(
                features, owners[used], starts, by_feature, scorer.gamma, precision
            )
            np.exp(factors, out=factors)
            mine, theirs = np.split(places, [len(rows)])
            for output, weights in enumerate(coefficients[:, block]):
                _walk(
                    mine, theirs, orders[others], factors, weights, totals[:, others, ..., output]
                )


def _entries(values: Floats) -> tuple[Ints, Ints]:
    """Number each column's different values, and give a row and column that holds each."""
    entries, owners, count = np.empty(values.shape, np.int64), [], 0
    for column, cells in enumerate(values.T):
        _, firsts, which = np.unique(cells, return_index=True, return_inverse=True)
        entries[:, column], count = which + count, count + len(firsts)
        owners.append(np.column_stack([firsts, np.full(len(firsts), column)]))
    return entries, np.vstack(owners)


@vectorized
def _exponents(
    features: Floats, cells: Ints, starts: Ints, vectors: Floats, gamma: float, precision: type
) -> Floats:
    """Give ``-gamma`` times each cell's squared distance to each vector, within its column."""
    exponents: Floats = np.empty((len(cells), _VECTORS_AT_ONCE), precision)
    distances = np.empty(_VECTORS_AT_ONCE)
    for entry in range(len(cells)):
        row, column = cells[entry]
        distances[:] = 0
        for feature in range(starts[column], starts[column + 1]):
            value = features[row, feature]
            for at in range(_VECTORS_AT_ONCE):
                distances[at] += (value - vectors[feature, at]) ** 2
        for at in range(_VECTORS_AT_ONCE):
            exponents[entry, at] = max(-gamma * distances[at], -1000.0)
    return exponents


@vectorized
def _walk(  # noqa: C901  # As calls, its loops would lose their SIMD.
    rows: Ints, others: Ints, orders: Ints, factors: Floats, coefficients: Floats, totals: Floats
) -> None:
    """A step is the product of the row's factors so far and the other's still to come.

    Dividing a factor out would save a pass, but an outlier's factor underflows to zero.
    """
    columns = rows.shape[1]
    to_come = np.empty((columns + 1, _VECTORS_AT_ONCE), factors.dtype)
    so_far = np.empty_like(to_come[0])
    for row, other in np.ndindex(len(rows), len(others)):
        mine, theirs = rows[row], others[other]
        for at in range(_VECTORS_AT_ONCE):
            to_come[0, at] = coefficients[at]
        for column in range(columns):
            if mine[column] == theirs[column]:
                _multiply(to_come, 0, 0, factors, mine[column])
        for path in range(orders.shape[1]):
            left = 0
            for step in range(columns - 1, -1, -1):
                column = orders[other, path, step]
                if mine[column] != theirs[column]:
                    _multiply(to_come, left, left + 1, factors, theirs[column])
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
                        product = so_far[at] * factors[entry, at]
                        total += product * to_come[left, at]
                        so_far[at] = product
                totals[row, other, path, step + 1] += total


@inlined
def _multiply(products: Floats, source: int, target: int, factors: Floats, entry: int) -> None:
    for at in range(_VECTORS_AT_ONCE):
        products[target, at] = products[source, at] * factors[entry, at]
