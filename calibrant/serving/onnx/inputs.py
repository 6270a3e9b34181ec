"""A graph's input for each of the user's columns, and the features that are made of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.arrays import Floats
from calibrant.columns.cells import BLANK_WORDS, TRUTHS, cell_text
from calibrant.columns.notation import Notation
from calibrant.columns.numbers import parse_number
from calibrant.columns.schema import Column, Schema
from calibrant.models import encoding
from calibrant.models.encoding import AS_IS, BLANK, FARTHEST, Encoder
from calibrant.serving.onnx.graph import Graph, Tensor, asinh, side_by_side, sin, where

_FARTHEST_DAY = 3_000_000
"""This is after the year 9999, so a larger date is in seconds or the like."""
_UNSEEN = float(np.finfo(float).max)


def is_text(column: Column) -> bool:
    """Tell whether a column's input is a string, and not a double."""
    return column.kind == "category" or (column.is_discrete and column.levels != ("0", "1"))


def describe(column: Column) -> str:
    """Say what a column's input holds."""
    if column.kind == "category":
        return "a category"
    if column.is_discrete:
        return " or ".join(column.levels)
    if column.kind == "date":
        return "days since 1970-01-01 UTC"
    if column.is_probability:
        return "a probability"
    unit = column.duration or column.unit.strip()
    return f"a number, in {unit}" if unit else "a number"


def inputs_of(schema: Schema, values: Floats) -> dict[str, NDArray[Any]]:
    """Turn ``(rows, columns)`` values back into a graph's ``(rows, 1)`` inputs."""
    inputs = {}
    for column, own in zip(schema.columns, values.T[..., None], strict=True):
        texts = np.array([*column.levels, "a value that training never had", ""], object)
        codes = np.nan_to_num(own, nan=-1).clip(-1, len(column.levels)).astype(int)
        inputs[column.name] = texts[codes] if is_text(column) else column.numbers(own)
    return inputs


def read_inputs(graph: Graph, schema: Schema) -> Tensor:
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
        elif column.kind == "date":
            far = abs(values.columns([position])) >= _FARTHEST_DAY
            probabilities = where(far, np.nan, probabilities)
    return probabilities + where(abs(values) >= _UNSEEN, np.nan, 0.0).sum()


def _numbers(cells: Tensor, columns: Sequence[Column], notation: Notation) -> Tensor:
    """Read each number that ``data.missing`` lists as a blank, and replace infinities."""
    for word in notation.missing or ():
        number = parse_number(word, ".")
        if np.isfinite(number) and notation.is_blank(cell_text(number)):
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
        codes.append(trimmed.columns([at]).mapped(_spellings(column, notation), other))
    return side_by_side(codes)


def _trimmed(cells: Tensor) -> Tensor:
    """Strip spaces, by splitting at them no times.

    A first row of words is added meanwhile, or cells that are all empty would split into nothing.
    """
    words = np.full((1, cells.width), "word", object)
    padded = cells.graph.add("Concat", (words, cells), cells.width, axis=0)
    stripped = padded.then("StringSplit", outputs=2, maxsplit=0)
    return stripped.then("Squeeze", [2]).then("Slice", [1], [np.iinfo(np.int64).max], [0])


def _spellings(column: Column, notation: Notation) -> dict[str, float]:
    """List the usual ways to write each level and a blank, with the values that `predict` reads.

    ONNX can only fold case by the locale of the machine that runs it.
    """
    words = [*column.levels, *TRUTHS, "", "NaN", *sorted(BLANK_WORDS), *(notation.missing or ())]
    numbers = [word.lstrip("0") or "0" for word in words if word.isdecimal()]
    numbers += [word for word in words if word.startswith("-") and word[1:].isdecimal()]
    words += [*numbers, *(f"{number}.0" for number in numbers)]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    texts = pd.Series([case(word).strip() for word in words for case in cases]).drop_duplicates()
    values, unknown = column.read(texts, notation)
    return dict(zip(texts[~unknown], values[~unknown].tolist(), strict=True))


class _Numbers(NamedTuple):
    a: Floats
    b: Floats
    c: Floats
    lookups: Floats


def features_of(encoder: Encoder, values: Tensor) -> Tensor:
    """Give the ``(rows, features)`` that `Encoder.transform` gives, rounded as it rounds them."""
    c = encoder.c if len(encoder.c) else encoder.b
    parts = []
    for operation in np.unique(encoder.operations).tolist():
        own = encoder.operations == operation
        cells = values.columns(encoder.columns[own])
        numbers = _Numbers(encoder.a[own], encoder.b[own], c[own], encoder.lookups)
        features = OPERATIONS[operation](cells, numbers)
        keeps_blanks = operation == BLANK or operation >= AS_IS
        parts.append(features if keeps_blanks else where(cells.is_blank(), 0, features))
    features = side_by_side(parts, np.argsort(encoder.operations, kind="stable"))
    is_double = (encoder.operations >= AS_IS).any()
    features = features if is_double else features.cast(np.float32).cast(float)
    if not len(encoder.pairs):
        return features
    first, second, signs = encoder.pairs.T
    sums = features.columns(first) + features.columns(second) * signs.astype(float)
    return side_by_side([features, sums.cast(np.float32).cast(float)])


def _wave(cells: Tensor, of: _Numbers) -> Tensor:
    rest = cells.then("Mod", of.a, fmod=1)
    rest = where(rest < 0, rest + of.a, rest)
    return sin(2 * np.pi * (rest / of.a + of.b))


def _lookup(cells: Tensor, of: _Numbers) -> Tensor:
    places = where((cells >= 0) & (cells < of.b), cells + of.a, len(of.lookups))
    return places.entries_of(np.append(of.lookups, 0))


def _as_is(cells: Tensor, of: _Numbers, in_range: Floats) -> Tensor:
    return where(
        cells.is_blank(), of.a, where((cells >= of.b) & (-cells >= -of.c), in_range, cells)
    )


def _level(cells: Tensor, of: _Numbers) -> Tensor:
    known = (cells >= 0) & (cells < of.a) & cells.then("Mod", 1, fmod=1).equals(0)
    return where(known, cells, cells.is_blank().cast(float) + of.a)


OPERATIONS: dict[int, Callable[[Tensor, _Numbers], Tensor]] = {
    encoding.SCALED: lambda cells, of: ((cells - of.a) / of.b).clip(-FARTHEST, FARTHEST),
    encoding.EQUALS: lambda cells, of: cells.equals(of.a).cast(float),
    encoding.BLANK: lambda cells, _: cells.is_blank().cast(float),
    encoding.WAVE: _wave,
    encoding.LOG: lambda cells, of: (asinh(cells / of.c) - of.a) / of.b,
    encoding.RAMP: lambda cells, of: ((cells - of.a) / of.b).clip(0, 1) - of.c,
    encoding.LOOKUP: _lookup,
    encoding.AS_IS: lambda cells, of: _as_is(cells, of, of.a),
    encoding.APART: lambda cells, of: _as_is(cells, of, -of.a),
    encoding.LEVEL: _level,
}
