"""An encoder turns the user's columns into the numeric features that an estimator takes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.parallel import compiled

# What a feature does with its column's value v, given its numbers a, b and c. Stored in models.
# A blank gives 0 in all but BLANK.
SCALED = 0  # (v - a) / b
EQUALS = 1  # v == a
BLANK = 2  # v is blank
WAVE = 3  # sin(2π (v / a + b)): the place in a cycle of a days
LOG = 4  # (asinh(v / c) - a) / b: a logarithm that also takes zero and negative numbers
RAMP = 5  # (v - a) / b, held between 0 and 1, less c
LOOKUP = 6  # lookups[a + v] for the b known levels, and 0 for any other

FARTHEST = 1e12
"""No scaled feature is larger, so that sums of its square still fit in float32."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Each array but `lookups` has one entry a feature. A column's features are side by side."""

    columns: Ints
    operations: Ints
    a: Floats
    b: Floats
    c: Floats = field(default_factory=lambda: np.empty(0))
    """This may be empty where no operation needs it, as in format 1."""
    lookups: Floats = field(default_factory=lambda: np.empty(0))

    def transform(self, values: Floats) -> Floats:
        """Give ``(rows, features)`` in float32, which is what scikit-learn's trees compare in."""
        numbers = self.a, self.b, self.c, self.lookups
        return _encode(np.ascontiguousarray(values), self.columns, self.operations, *numbers)

    @cached_property
    def starts(self) -> Ints:
        """Say where each column's features start, and last where all end."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.columns))])


@compiled
def _encode(
    values: Floats, columns: Ints, operations: Ints, a: Floats, b: Floats, c: Floats, table: Floats
) -> Floats:
    features = np.zeros((len(values), len(columns)), np.float32)
    for row in range(len(values)):
        for at in range(len(columns)):
            value, operation = values[row, columns[at]], operations[at]
            if np.isnan(value):
                features[row, at] = operation == BLANK
            elif operation == EQUALS:
                features[row, at] = value == a[at]
            elif operation == SCALED:
                features[row, at] = min(max((value - a[at]) / b[at], -FARTHEST), FARTHEST)
            elif operation == WAVE:
                features[row, at] = np.sin(2 * np.pi * (value % a[at] / a[at] + b[at]))
            elif operation == LOG:
                features[row, at] = (np.arcsinh(value / c[at]) - a[at]) / b[at]
            elif operation == RAMP:
                features[row, at] = min(max((value - a[at]) / b[at], 0), 1) - c[at]
            elif operation == LOOKUP and 0 <= value < b[at]:
                features[row, at] = table[int(a[at] + value)]
    return features
