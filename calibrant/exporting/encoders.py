"""This module writes an `Encoder` as nodes, with all features of one operation at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Floats
from calibrant.exporting.graph import Tensor, asinh, side_by_side, sin, where
from calibrant.models import encoding
from calibrant.models.encoding import AS_IS, BLANK, FARTHEST, Encoder


class _Numbers(NamedTuple):
    a: Floats
    b: Floats
    c: Floats
    lookups: Floats


def features_of(encoder: Encoder, values: Tensor) -> Tensor:
    """Give the ``(rows, features)`` that `Encoder.transform` gives, rounded as it rounds them."""
    c = encoder.c if len(encoder.c) else np.zeros_like(encoder.a)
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
    return features if is_double else features.cast(np.float32).cast(float)


def _wave(cells: Tensor, of: _Numbers) -> Tensor:
    rest = cells.then("Mod", of.a, fmod=1)
    rest = where(rest < 0, rest + of.a, rest)
    return sin(2 * np.pi * (rest / of.a + of.b))


def _lookup(cells: Tensor, of: _Numbers) -> Tensor:
    places = where((cells >= 0) & (cells < of.b), cells + of.a, len(of.lookups))
    return places.entries_of(np.append(of.lookups, 0))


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
    encoding.AS_IS: lambda cells, of: where(cells.is_blank() | cells.equals(of.b), of.a, cells),
    encoding.LEVEL: _level,
}
