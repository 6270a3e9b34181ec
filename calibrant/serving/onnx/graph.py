"""A model's tensors as the nodes of an ONNX graph. A scorer that runs Python is refused."""

from collections.abc import Callable, Iterable
from functools import singledispatch
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper, numpy_helper

from calibrant.arrays import Floats, Ints, modelled_classes
from calibrant.columns.schema import Column, Schema
from calibrant.models.libraries import steps_of
from calibrant.models.scorers import Additive, Kernel, Scorer, Trees, Wrapped
from calibrant.models.scorers.wrapped import translated
from calibrant.serving.exports import NotExportable
from calibrant.serving.formulas import calibrated, complete, features_of, scores_of
from calibrant.serving.tensors import Graph, Tensor, exp, log, side_by_side, where

ML = "ai.onnx.ml"
_OPSETS = {"": 20, ML: 4}
_IR_VERSION = 9
_MOST_NODES = 2**25
"""Beyond this, single precision cannot number the leaves, and a file nears ONNX's limit of 2 GB."""


class OnnxGraph(Graph):
    """A graph of ONNX's nodes and constants."""

    def __init__(self, columns: Iterable[str]) -> None:
        super().__init__(columns)
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, is_text: bool, description: str) -> Tensor:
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
    ) -> Tensor:
        """Add a node, and give its first output. Operands that are no tensors become constants."""
        if operator in _COMPOSED:
            return _COMPOSED[operator](*operands)
        names = [
            each.name if isinstance(each, Tensor) else self._constant(each) for each in operands
        ]
        results = [f"{self.prefix}{len(self._nodes)}.{at}" for at in range(outputs)]
        node = helper.make_node(operator, names, results, domain=domain)
        node.attribute.extend(_attribute(*each) for each in attributes.items())
        self._nodes.append(node)
        return Tensor(self, results[0], width)

    def totals(self, scorer: Scorer, values: Tensor) -> Tensor:
        return _totals(scorer, values)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, float if isinstance(value, int) else None)
        name = f"{self.prefix}constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def finished(self, output: Tensor, name: str, title: str) -> onnx.ModelProto:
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
    if isinstance(value, np.dtype):
        return helper.make_attribute(name, helper.np_dtype_to_tensor_dtype(value))
    if name.endswith("_tensor"):
        return helper.make_attribute(name, numpy_helper.from_array(np.asarray(value)))
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    field = {"f": "floats", "S": "strings"}.get(value.dtype.kind, "ints")
    return onnx.AttributeProto(name=name, type=field.upper(), **{field: value.tolist()})


def mapped(keys: Tensor, images: dict[Any, float], default: float) -> Tensor:
    """Replace each text or number by its image, or by the default if it has none."""
    named = {"keys_strings" if isinstance(next(iter(images)), str) else "keys_tensor": [*images]}
    values = {"values_tensor": [*map(float, images.values())], "default_tensor": [1.0 * default]}
    return keys.graph.add("LabelEncoder", [keys], keys.width, domain=ML, **named, **values)


def _asinh(x: Tensor) -> Tensor:
    """Give ``log(x + sqrt(x² + 1))`` without overflow. It too is built in only for singles."""
    scale = abs(x).then("Max", 1)
    size, one = abs(x) / scale, scale.then("Reciprocal")
    return x.then("Sign") * (log(scale) + log(size + (size * size + one * one).then("Sqrt")))


def _sine(x: Tensor) -> Tensor:
    """Give the sine of an angle below 2.5π, with numpy's digits near a multiple of π.

    numpy's sine of π is 1.2e-16 and onnxruntime's is 0, and a tree may split between the two.
    """
    turns = (x / np.pi).then("Round")
    near = (x - turns * np.pi - turns * np.sin(np.pi)).then("Sin")
    return where(turns.equals(1), -near, near)


def _interpolated(scores: Tensor, parameters: Floats) -> Tensor:
    """Count the corners that a score has passed, and go on from the last along its slope."""
    corners, heights = np.split(parameters, 2)
    slopes = np.append(np.diff(heights) / np.diff(corners), 0)
    scores = scores.clip(corners[0], corners[-1])
    last = (scores >= corners).cast(float).sum() - 1
    beyond = scores - last.entries_of(corners)
    return last.entries_of(slopes) * beyond + last.entries_of(heights)


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "Asinh": _asinh,
    "Sine": _sine,
    "Interpolate": _interpolated,
}
"""The operators that ONNX lacks in double precision."""


@singledispatch
def _totals(scorer: Scorer, values: Tensor) -> Tensor:
    held = steps_of(getattr(scorer, "estimator", scorer))[-1]
    why = getattr(scorer, "why_slow", "")
    raise NotExportable(
        f"The model holds a {type(held).__name__}, which runs in Python and cannot be exported"
        f"{f': its trees were not converted, since {why}' if why else ''}."
    )


@_totals.register
def _additive(scorer: Additive, values: Tensor) -> Tensor:
    features = features_of(scorer.encoder, values)
    totals = features @ scorer.linear + scorer.bias
    return totals + (features * features) @ scorer.quadratic if scorer.quadratic.any() else totals


@_totals.register
def _kernel(scorer: Kernel, values: Tensor) -> Tensor:
    features, vectors = features_of(scorer.encoder, values), scorer.vectors.astype(float)
    distances = features @ (-2 * vectors.T) + (vectors**2).sum(axis=1) + (features * features).sum()
    return exp(distances * -scorer.gamma) @ scorer.coefficients + scorer.bias


@_totals.register
def _trees(scorer: Trees, values: Tensor) -> Tensor:
    """Let the trees only find their leaves, since ONNX would give their sum in single precision."""
    if len(scorer.features) > _MOST_NODES:
        raise NotExportable(
            f"The model's trees have {len(scorer.features):,} nodes, and an ONNX file holds "
            f"{_MOST_NODES:,}. Train fewer or smaller trees."
        )
    features, asked, thresholds = _questions(scorer, features_of(scorer.encoder, values))
    roots, is_leaf = scorer.roots, asked < 0
    tree = np.repeat(np.arange(len(roots)), np.diff(roots, append=len(asked)))
    node = np.arange(len(asked)) - roots[tree]
    left, right = np.where(is_leaf, 0, scorer.children.T - roots[tree])
    leaves = features.then(
        "TreeEnsembleRegressor",
        width=len(roots),
        domain=ML,
        n_targets=len(roots),
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        nodes_featureids=asked.clip(0),
        nodes_values_as_tensor=thresholds,
        nodes_truenodeids=left,
        nodes_falsenodeids=right,
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=tree[is_leaf],
        target_weights=np.arange(is_leaf.sum(), dtype=float),
    )
    each_tree = leaves.entries_of(scorer.leaves[is_leaf].astype(float))  # (rows, trees, outputs)
    return each_tree.then("ReduceSum", [1], width=len(scorer.bias), keepdims=0) + scorer.bias


def _questions(scorer: Trees, features: Tensor) -> tuple[Tensor, Ints, Floats]:
    """Give the features, and each node's feature and threshold, with no split by a set of levels.

    Each such split gets a new feature, which is 1 for the levels that go right.
    """
    asked, thresholds = scorer.features.copy(), scorer.thresholds.astype(float)
    if len(by_set := np.flatnonzero(scorer.set_of >= 0)):
        splits = np.column_stack([asked[by_set], scorer.set_of[by_set]])
        splits, shared = np.unique(splits, axis=0, return_inverse=True)
        places = features.columns(splits[:, 0]) + splits[:, 1] * float(scorer.sets.shape[1])
        asked[by_set], thresholds[by_set] = features.width + shared, 0.5
        features = side_by_side([features, places.entries_of(scorer.sets.ravel()).cast(float)])
    return features, asked, thresholds


@_totals.register
def _wrapped(scorer: Wrapped, values: Tensor) -> Tensor:
    schema = scorer.member_schema or scorer.schema
    own = [
        _translated(values.columns([position]), scorer.schema.columns[position], column, schema)
        for position, column in zip(scorer.positions, schema.columns, strict=True)
    ]
    scores = scores_of(scorer.members[0], side_by_side(own))
    scores = calibrated(scorer.calibrator, scores) if scorer.calibrator else scores
    count = scorer.classes.max() + 1
    ours = np.eye(count)[scorer.classes][:, modelled_classes(count)]
    return (complete(scores) if scores.width == 1 else scores) @ ours


def _translated(values: Tensor, ours: Column, theirs: Column, schema: Schema) -> Tensor:
    """Tabulate how a member reads each value that either of the two columns singles out."""
    if ours == theirs:
        return values
    listed = [*range(len(ours.levels) + (ours.kind == "category")), *ours.infinities]
    if theirs.kind == "category":
        listed += ours.read(pd.Series(theirs.levels), schema.notation)[0].tolist()
    if not len(keys := np.unique(pd.Series(listed, dtype=float).dropna())):
        return values
    images = dict(zip(keys.tolist(), translated(keys, ours, theirs, schema), strict=True))
    found = mapped(values, images, np.inf)
    other = where(values.is_blank(), np.nan, len(theirs.levels))
    return where(found.equals(np.inf), other if theirs.kind == "category" else values, found)
