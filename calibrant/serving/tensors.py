"""Expressions that read like numpy's, and that a `Graph` writes in its own language.

Every tensor is ``(rows, width)``, and every number is a double: a step of an isotonic calibrator
can be narrower than the error of single precision. Operators have ONNX's names.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.models.scorers import Scorer


class Graph(ABC):
    """A model in the making, under names that none of the user's columns has."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in columns))

    @abstractmethod
    def add(
        self, operator: str, operands: Iterable[Any], width: int, **attributes: Any
    ) -> "Tensor":
        """Apply an operator. Operands that are no tensors are constants."""

    @abstractmethod
    def totals(self, scorer: Scorer, values: "Tensor") -> "Tensor":
        """Give what `Scorer.totals` gives, or refuse a scorer that this language cannot hold."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """A stand-in for a ``(rows, width)`` array. Each operation on it adds to its graph."""

    graph: Graph
    name: str
    width: int
    __array_ufunc__ = None  # So that an array leaves ``array * tensor`` to the tensor.

    def then(self, operator: str, *operands: Any, width: int = 0, **attributes: Any) -> "Tensor":
        """Apply an operator. Unless ``width`` is given, it works element by element."""
        width = width or _widest(self, *operands)
        return self.graph.add(operator, (self, *operands), width, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.then("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.then("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.then("Div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Tensor":
        return -self + other

    def __neg__(self) -> "Tensor":
        return self.then("Neg")

    def __abs__(self) -> "Tensor":
        return self.then("Abs")

    def __matmul__(self, matrix: Any) -> "Tensor":
        return self.then("MatMul", np.asarray(matrix, float), width=matrix.shape[1])

    def __lt__(self, other: Any) -> "Tensor":
        return self.then("Less", other)

    def __ge__(self, other: Any) -> "Tensor":
        return self.then("GreaterOrEqual", other)

    def __and__(self, other: "Tensor") -> "Tensor":
        return self.then("And", other)

    def equals(self, other: Any) -> "Tensor":
        """Compare element by element."""
        return self.then("Equal", other)

    def is_blank(self) -> "Tensor":
        """Mark each NaN."""
        return self.then("IsNaN")

    def cast(self, dtype: type) -> "Tensor":
        """Convert to one of numpy's types."""
        return self.then("Cast", to=np.dtype(dtype))

    def clip(self, low: float, high: float) -> "Tensor":
        """Hold each number between two bounds."""
        return self.then("Clip", low, high)

    def columns(self, positions: Any) -> "Tensor":
        """Give the columns at these positions."""
        if np.array_equal(positions, range(self.width)):
            return self
        return self.then("Gather", np.asarray(positions, np.int64), width=len(positions), axis=1)

    def sum(self) -> "Tensor":
        """Add up each row."""
        return self.then("ReduceSum", [1], width=1)

    def entries_of(self, table: Any) -> "Tensor":
        """Take these whole numbers as positions along the first axis of a table."""
        return self.graph.add("Gather", (table, self.cast(np.int64)), self.width)


def _widest(*operands: Any) -> int:
    return max(each.width if isinstance(each, Tensor) else np.size(each) for each in operands)


def where(condition: Tensor, then: Any, otherwise: Any) -> Tensor:
    """Choose element by element."""
    return condition.then("Where", then, otherwise)


def side_by_side(parts: Sequence[Tensor], positions: Any = None) -> Tensor:
    """Join tensors. ``positions`` says where each of their columns goes, if not in turn."""
    first, *others = parts
    width = sum(each.width for each in parts)
    joined = first.then("Concat", *others, width=width, axis=1) if others else first
    return joined if positions is None else joined.columns(np.argsort(positions))


def exp(x: Tensor) -> Tensor:
    """Give the exponential."""
    return x.then("Exp")


def log(x: Tensor) -> Tensor:
    """Give the natural logarithm."""
    return x.then("Log")


def expit(x: Tensor) -> Tensor:
    """Give the logistic function as SciPy rounds it. A runtime's own may be an approximation."""
    return (1 + exp(-x)).then("Reciprocal")


def smoothed_logit(x: Tensor, smoothing: float) -> Tensor:
    """Give the log odds, with ``smoothing`` added to each side."""
    return log((x + smoothing) / (1 - x + smoothing))


def softplus(x: Tensor) -> Tensor:
    """Give ``log(1 + exp(x))``, which onnxruntime has only in single precision."""
    return x.then("Max", 0) + log(1 + exp(-abs(x)))


def softmax(x: Tensor) -> Tensor:
    """Turn each row's logits into probabilities."""
    powers = exp(_below_largest(x))
    return powers / powers.sum()


def log_softmax(x: Tensor) -> Tensor:
    """Turn each row's logits into log probabilities."""
    return (shifted := _below_largest(x)) - log(exp(shifted).sum())


def _below_largest(x: Tensor) -> Tensor:
    return x - x.then("ReduceMax", [1], width=1)
