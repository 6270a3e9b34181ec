"""From the user's columns to the numeric features that an estimator takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.data.kinds import RARE_ROWS
from calibrant.data.schema import Column, Schema
from calibrant.parallel import compiled

MAX_INDICATORS = 50
"""Levels of a category that get a feature. Rarer and unseen ones share the absence of all."""

# What a feature does with its column's value v, given its two numbers a and b. Stored in models.
SCALED = 0  # (v - a) / b, and 0 for a blank
EQUALS = 1  # v == a
BLANK = 2  # v is blank
WAVE = 3  # sin(2π (v / a + b)): the place in a cycle of a days

_FARTHEST = 1e12  # Sums of its square still fit in float32.
_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0


@dataclass(frozen=True, eq=False)
class Encoder:
    """One entry a feature. The features of a column are next to each other."""

    columns: Ints
    operations: Ints
    a: Floats
    b: Floats

    def transform(self, values: Floats) -> Floats:
        """``(rows, features)`` in float32, which is what scikit-learn's trees compare in."""
        return _encode(np.ascontiguousarray(values), self.columns, self.operations, self.a, self.b)

    @cached_property
    def starts(self) -> Ints:
        """Column ``j`` has the features from ``starts[j]`` up to ``starts[j + 1]``."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.columns))])


def fit_encoder(schema: Schema, values: Floats, rows: Ints) -> Encoder:
    features = [
        (position, *feature)
        for position, column in enumerate(schema.columns)
        for feature in list(_features(column, values[rows, position])) or [(BLANK, 0, 0)]
    ]
    columns, operations, a, b = np.array(features, float).T.copy()
    return Encoder(columns.astype(np.int64), operations.astype(np.int64), a, b)


def _features(column: Column, values: Floats) -> Iterator[tuple[int, float, float]]:
    filled = values[~np.isnan(values)]
    if len(filled) < len(values):
        yield BLANK, 0, 0
    if not len(filled):
        return
    if column.kind == "category":
        sizes = np.bincount(filled.astype(int))[: len(column.levels)]
        common = np.sort(np.argsort(-sizes, kind="stable")[:MAX_INDICATORS])
        fewest = RARE_ROWS if len(values) >= 100 else 1
        yield from ((EQUALS, level, 0) for level in common if sizes[level] >= fewest)
    elif column.kind == "boolean":
        yield SCALED, filled.mean(), 1
    else:
        yield SCALED, float(np.median(filled)), filled.std() if np.ptp(filled) else 1
    yield from ((EQUALS, stand_in, 0) for stand_in in column.infinities if stand_in is not None)
    if column.kind == "date":
        for period in (_YEAR, _WEEK, _DAY):
            if np.ptp(filled) >= period and (filled % period).any():
                yield from ((WAVE, period, phase) for phase in (0, 0.25))


@compiled
def _encode(values: Floats, columns: Ints, operations: Ints, a: Floats, b: Floats) -> Floats:
    features = np.zeros((len(values), len(columns)), np.float32)
    for row in range(len(values)):
        for at in range(len(columns)):
            value = values[row, columns[at]]
            if np.isnan(value):
                features[row, at] = operations[at] == BLANK
            elif operations[at] == EQUALS:
                features[row, at] = value == a[at]
            elif operations[at] == SCALED:
                features[row, at] = min(max((value - a[at]) / b[at], -_FARTHEST), _FARTHEST)
            elif operations[at] == WAVE:
                features[row, at] = np.sin(2 * np.pi * (value % a[at] / a[at] + b[at]))
    return features
