"""An ONNX graph's input for each of the user's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.arrays import Floats
from calibrant.columns.notation import Notation
from calibrant.columns.schema import Column, Schema
from calibrant.serving.exports import blank_numbers, describe, is_text, spellings
from calibrant.serving.onnx.graph import OnnxGraph, mapped
from calibrant.serving.tensors import Tensor, side_by_side, where

_FARTHEST_DAY = 3_000_000
"""A day after the year 9999, so a larger date is in seconds or the like."""
_UNSEEN = float(np.finfo(float).max)


def inputs_of(schema: Schema, values: Floats) -> dict[str, NDArray[Any]]:
    """Turn ``(rows, columns)`` values back into a graph's ``(rows, 1)`` inputs."""
    inputs = {}
    for column, own in zip(schema.columns, values.T[..., None], strict=True):
        texts = np.array([*column.levels, "a value that training never had", ""], object)
        codes = np.nan_to_num(own, nan=-1).clip(-1, len(column.levels)).astype(int)
        inputs[column.name] = texts[codes] if is_text(column) else column.numbers(own)
    return inputs


def read_inputs(graph: OnnxGraph, schema: Schema) -> Tensor:
    """Add the inputs, and give their ``(rows, columns)`` values as `Schema.read` would."""
    inputs = [graph.input(each.name, is_text(each), describe(each)) for each in schema.columns]
    parts, positions = [], []
    for wanted, read in ((True, _codes), (False, _numbers)):
        if own := [at for at, column in enumerate(schema.columns) if is_text(column) == wanted]:
            cells = side_by_side([inputs[at] for at in own])
            parts.append(read(cells, [schema.columns[at] for at in own], schema.notation))
            positions += own
    return side_by_side(parts, positions)


def without_unreadable(probabilities: Tensor, values: Tensor, schema: Schema) -> Tensor:
    """Give NaN for the rows that `predict` refuses, since a graph cannot raise an error."""
    for position, column in enumerate(schema.columns):
        if column.is_probability:
            cells = values.columns([position])
            probabilities = where((cells >= 0) & (-cells >= -1), probabilities, np.nan)
        elif limit := _FARTHEST_DAY if column.kind == "date" else column.most_fraction:
            far = abs(values.columns([position])) >= np.nextafter(limit, np.inf)
            probabilities = where(far, np.nan, probabilities)
    return probabilities + where(abs(values) >= _UNSEEN, np.nan, 0.0).sum()


def _numbers(cells: Tensor, columns: Sequence[Column], notation: Notation) -> Tensor:
    """Read each number that ``data.missing`` lists as a blank, and replace infinities."""
    for number in blank_numbers(notation):
        blanks = [np.nan if column.kind == "date" else number for column in columns]
        cells = where(cells.equals(blanks), np.nan, cells)
    low, high = np.array([column.infinities for column in columns], float).T
    # One that training lacked stays out of all bounds, for `without_unreadable` to find.
    low, high = np.nan_to_num(low, nan=-_UNSEEN), np.nan_to_num(high, nan=_UNSEEN)
    return where(cells.equals(-np.inf), low, where(cells.equals(np.inf), high, cells))


def _codes(cells: Tensor, columns: Sequence[Column], notation: Notation) -> Tensor:
    trimmed, codes = _trimmed(cells), []
    for at, column in enumerate(columns):
        other = len(column.levels) if column.kind == "category" else np.nan
        codes.append(mapped(trimmed.columns([at]), spellings(column, notation), other))
    return side_by_side(codes)


def _trimmed(cells: Tensor) -> Tensor:
    """Strip spaces, by splitting at them no times.

    A first row of words is added meanwhile, or cells that are all empty would split into nothing.
    """
    words = np.full((1, cells.width), "word", object)
    padded = cells.graph.add("Concat", (words, cells), cells.width, axis=0)
    stripped = padded.then("StringSplit", outputs=2, maxsplit=0)
    return stripped.then("Squeeze", [2]).then("Slice", [1], [np.iinfo(np.int64).max], [0])
