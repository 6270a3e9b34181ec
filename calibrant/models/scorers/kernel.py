"""Support vector machines with an RBF kernel, exact or approximate."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import factorial

from calibrant.arrays import Floats, Ints
from calibrant.models.encoding import Encoder
from calibrant.models.scorers.base import Scorer, empty_paths
from calibrant.models.scorers.kernel_paths import fill_kernel_totals
from calibrant.parallel import vectorized


@dataclass(frozen=True, eq=False)
class Kernel(Scorer):
    """The totals are ``bias + Σ coefficient · exp(-gamma |x - vector|²)``, for features x."""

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
        fill_kernel_totals(self, rows, background, orders, totals)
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
