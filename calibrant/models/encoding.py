"""The encoder, which turns the user's columns into the numeric features that an estimator takes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from ..parallel import compiled
from .text import TextModel

# What a feature does with its column's value v, given its numbers a, b and c. Stored in models.
# A blank gives 0 unless its line says otherwise.
SCALED = 0  # (v - a) / b
EQUALS = 1  # v == a, or a < v < a + b for a level whose cells keep their strings
BLANK = 2  # v is blank
WAVE = 3  # sin(2π (v / a + b)): the place in a cycle of a days
LOG = 4  # (asinh(v / c) - a) / b: a logarithm that also takes zero and negative numbers
RAMP = 5  # (v - a) / b, held between 0 and 1, less c
LOOKUP = 6  # lookups[a + v] for the b known levels, and 0 for any other
TEXT = 7  # output c of the text model that has the b grams from the a-th on
STEP = 8  # v is at least a
AS_IS = 10  # v in double precision, and a for a blank or for v from b to c
LEVEL = 11  # v if it is one of 0 to a - 1, a for any other value, and a + 1 for a blank
APART = 12  # as AS_IS, but -a for v from b to c

FARTHEST = 1e12
"""No scaled feature is larger, so that sums of its square still fit in float32."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """The arrays up to `c` have one entry a feature. A column's features are side by side."""

    columns: Ints
    operations: Ints
    a: Floats
    b: Floats
    c: Floats = field(default_factory=lambda: np.empty(0))
    """Empty where no operation needs it, as in format 1."""
    lookups: Floats = field(default_factory=lambda: np.empty(0))
    grams: Ints = field(default_factory=lambda: np.empty(0, np.uint8))
    """The grams of all text models, as lines of UTF-8."""
    gram_numbers: Floats = field(default_factory=lambda: np.empty(0))
    """``(grams, 1 + outputs)``: each one's scale and weights."""
    pairs: Ints = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """``(pairs, 3)``: two features and a sign. Their sum or difference follows all other features.

    The difference of two logarithms stands for a ratio. Only trees take pairs.
    """

    def transform(self, values: Floats) -> Floats:
        """Give ``(rows, features)``, in float32 as scikit-learn's trees compare them.

        The encoder of converted trees has only `AS_IS` and those after it, in double precision.
        """
        if (self.operations >= AS_IS).any():
            ends = self.b, self.c if len(self.c) else self.b
            return _pass_on(
                np.ascontiguousarray(values), self.columns, self.operations, self.a, *ends
            )
        numbers = self.a, self.b, self.c, self.lookups
        features = _encode(np.ascontiguousarray(values), self.columns, self.operations, *numbers)
        for first, model in self.text_models.items():
            scores = model.scores(values[:, self.columns[first]])
            features[:, first : first + scores.shape[1]] = scores
        return self.with_pairs(features)

    def with_pairs(self, features: Floats) -> Floats:
        """Put the `pairs` after the ``(rows, features)`` of single columns."""
        if not len(self.pairs):
            return features
        first, second, signs = self.pairs.T
        sums = features[:, first] + signs.astype(np.float32) * features[:, second]
        return np.hstack([features, sums])

    @cached_property
    def text_models(self) -> dict[int, TextModel]:
        """Give each text column's model, by the position of its first `TEXT` feature."""
        grams, models = self.grams.tobytes().decode().splitlines(), {}
        for first in np.flatnonzero((self.operations == TEXT) & (self.b > 0)).tolist():
            if self.c[first] == 0:
                own = slice(int(self.a[first]), int(self.a[first] + self.b[first]))
                numbers = self.gram_numbers[own]
                models[first] = TextModel(grams[own], numbers[:, 0], numbers[:, 1:])
        return models

    def with_text_model(self, position: int, model: TextModel) -> "Encoder":
        """Give the `TEXT` features of the column at this position their model."""
        own = (self.columns == position) & (self.operations == TEXT)
        lines = np.frombuffer("".join(f"{gram}\n" for gram in model.grams).encode(), np.uint8)
        numbers = np.column_stack([model.scales, model.weights])
        return replace(
            self,
            a=np.where(own, len(self.gram_numbers), self.a),
            b=np.where(own, len(numbers), self.b),
            grams=np.append(self.grams, lines),
            gram_numbers=np.append(self.gram_numbers, numbers).reshape(-1, numbers.shape[1]),
        )

    @cached_property
    def starts(self) -> Ints:
        """Say where each column's features start, and last where all end."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.columns))])


@compiled
def _encode(  # noqa: C901 (a branch for each operation)
    values: Floats, columns: Ints, operations: Ints, a: Floats, b: Floats, c: Floats, table: Floats
) -> Floats:
    features = np.zeros((len(values), len(columns)), np.float32)
    for row in range(len(values)):
        for at in range(len(columns)):
            value, operation = values[row, columns[at]], operations[at]
            if np.isnan(value):
                features[row, at] = operation == BLANK
            elif operation == EQUALS:
                features[row, at] = value == a[at] or a[at] < value < a[at] + b[at]
            elif operation == SCALED:
                features[row, at] = min(max((value - a[at]) / b[at], -FARTHEST), FARTHEST)
            elif operation == STEP:
                features[row, at] = value >= a[at]
            elif operation == WAVE:
                features[row, at] = np.sin(2 * np.pi * (value % a[at] / a[at] + b[at]))
            elif operation == LOG:
                features[row, at] = (np.arcsinh(value / c[at]) - a[at]) / b[at]
            elif operation == RAMP:
                features[row, at] = min(max((value - a[at]) / b[at], 0), 1) - c[at]
            elif operation == LOOKUP and 0 <= value < b[at]:
                features[row, at] = table[int(a[at] + value)]
    return features


@compiled
def _pass_on(
    values: Floats, columns: Ints, operations: Ints, a: Floats, b: Floats, c: Floats
) -> Floats:
    """Give converted trees the columns themselves, in double precision and without blanks."""
    features = np.empty((len(values), len(columns)))
    for row in range(len(values)):
        for at in range(len(columns)):
            value = values[row, columns[at]]
            if operations[at] != LEVEL and b[at] <= value <= c[at]:
                features[row, at] = -a[at] if operations[at] == APART else a[at]
            elif operations[at] != LEVEL:
                features[row, at] = a[at] if np.isnan(value) else value
            elif 0 <= value < a[at] and value == np.floor(value):
                features[row, at] = value
            else:
                features[row, at] = a[at] + np.isnan(value)
    return features
