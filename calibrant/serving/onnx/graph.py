"""This module builds an ONNX graph from expressions that read like numpy's.

Every tensor is ``(rows, width)``, and every number is a double: a step of an isotonic calibrator
can be narrower than the error of single precision.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
_OPSETS = {"": 20, ML: 4}
_IR_VERSION = 9


class Graph:
    """A graph collects nodes and constants, under names that none of the user's columns has."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in columns))
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, is_text: bool, description: str) -> "Tensor":
        """Add an input of one column."""
        kind = onnx.TensorProto.STRING if is_text else onnx.TensorProto.DOUBLE
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows", 1], description))
        return Tensor(self, name, 1)

    def add(
        self,
        operator: str,
        operands: Iterable[Any],
        width: int,
        domain: str = "",
        outputs: int = 1,
        **attributes: Any,
    ) -> "Tensor":
        """Add a node, and give its first output. Operands that are no tensors become constants."""
        names = [
            each.name if isinstance(each, Tensor) else self._constant(each) for each in operands
        ]
        results = [f"{self._prefix}{len(self._nodes)}.{at}" for at in range(outputs)]
        node = helper.make_node(operator, names, results, domain=domain)
        node.attribute.extend(_attribute(*each) for each in attributes.items())
        self._nodes.append(node)
        return Tensor(self, results[0], width)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, float if isinstance(value, int) else None)
        name = f"{self._prefix}constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def finished(self, output: "Tensor", name: str, title: str) -> onnx.ModelProto:
        """Give the ONNX model whose one output is this tensor, under this name."""
        last = helper.make_node("Identity", [output.name], [name])
        shape: list[str | int] = ["rows", output.width]
        result = helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape)
        return helper.make_model(
            helper.make_graph([*self._nodes, last], title, self._inputs, [result], self._constants),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
        )


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    """Make an attribute. ONNX's helper takes seconds to find the type of a forest's long lists."""
    if name.endswith("_tensor"):
        return helper.make_attribute(name, numpy_helper.from_array(np.asarray(value)))
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    field = {"f": "floats", "S": "strings"}.get(value.dtype.kind, "ints")
    return onnx.AttributeProto(name=name, type=field.upper(), **{field: value.tolist()})


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor stands for a ``(rows, width)`` array. Each operation on it adds to its graph."""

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

    def __or__(self, other: "Tensor") -> "Tensor":
        return self.then("Or", other)

    def equals(self, other: Any) -> "Tensor":
        """Compare element by element."""
        return self.then("Equal", other)

    def is_blank(self) -> "Tensor":
        """Mark each NaN."""
        return self.then("IsNaN")

    def cast(self, dtype: type) -> "Tensor":
        """Convert to one of numpy's types."""
        return self.then("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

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

    def mapped(self, images: dict[Any, float], default: float) -> "Tensor":
        """Replace each text or number by its image, or by the default if it has none."""
        keys = {"keys_strings" if isinstance(next(iter(images)), str) else "keys_tensor": [*images]}
        values = {
            "values_tensor": [*map(float, images.values())],
            "default_tensor": [1.0 * default],
        }
        return self.graph.add("LabelEncoder", [self], self.width, ML, 1, **keys, **values)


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


def asinh(x: Tensor) -> Tensor:
    """Give ``log(x + sqrt(x² + 1))`` without overflow. It too is built in only for singles."""
    scale = abs(x).then("Max", 1)
    size, one = abs(x) / scale, scale.then("Reciprocal")
    return x.then("Sign") * (log(scale) + log(size + (size * size + one * one).then("Sqrt")))


def sin(x: Tensor) -> Tensor:
    """Give the sine of an angle below 2.5π, with numpy's digits near a multiple of π.

    numpy's sine of π is 1.2e-16 and onnxruntime's is 0, and a tree may split between the two.
    """
    turns = (x / np.pi).then("Round")
    near = (x - turns * np.pi - turns * np.sin(np.pi)).then("Sin")
    return where(turns.equals(1), -near, near)


def softmax(x: Tensor) -> Tensor:
    """Turn each row's logits into probabilities."""
    powers = exp(_below_largest(x))
    return powers / powers.sum()


def log_softmax(x: Tensor) -> Tensor:
    """Turn each row's logits into log probabilities."""
    return (shifted := _below_largest(x)) - log(exp(shifted).sum())


def _below_largest(x: Tensor) -> Tensor:
    return x - x.then("ReduceMax", [1], width=1)
