"""The values that a what-if may give each column, and which of them go together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..columns.schema import Column
from ..models.model import CalibratedModel
from .policy import listed_values

_FEW_VALUES = 32
"""A number with no more different values than this only takes those."""
_STEPS = 50
"""Any other is rounded to the power of ten that cuts its usual range into this many, or more."""
_BINS = 5
_FEWEST_EXPECTED = 7
"""A pair of values that chance alone would give this often is absent by chance once in 1,000."""
_STRAY = 0.05
"""Made-up rows can have a pair that no real row has, up to this share of what chance would give."""
_TAIL = 0.005
"""A number is extreme if no more than this share of the rows go as far."""


@dataclass(frozen=True, eq=False)
class Options:
    """The values that one row may have in one column: its own, and then the nearest."""

    values: Floats
    distances: Floats
    """From the row's own value. The farthest change of a column is about 1."""


class MutableColumn:
    """A mutable column knows its values that are real, round and inside the training range."""

    def __init__(self, model: CalibratedModel, position: int, allowed: str | list[str]) -> None:
        self.position, self._column = position, model.schema.columns[position]
        self.is_directed = allowed in ("increasing", "decreasing")
        self._rises = allowed == "increasing"
        self._low, self._high = model.ranges[:, position]
        seen = model.background.sample[:, position]
        self._seen = np.sort(seen[np.isfinite(self._column.numbers(seen))])
        if isinstance(allowed, list):
            values = np.unique(listed_values(allowed, self._column, model.schema))
        elif self._column.is_discrete:
            values = np.unique(self._seen[self._seen < len(self._column.levels)])
        else:
            values = _round_numbers(self._seen, self._low, self._high, self._column)
        inside = self._column.is_discrete | ((values >= self._low) & (values <= self._high))
        self._values = values[inside]

    def options(self, own: float) -> Options:
        """List what a row that has this value may have. A blank cannot rise or fall."""
        values = self._values[self._values != own]
        if self.is_directed:
            values = values[values > own if self._rises else values < own]
        distances = self._distances(own, values)
        order = np.argsort(distances, kind="stable")
        return Options(np.append(own, values[order]), np.append(0, distances[order]))

    def _distances(self, own: float, values: Floats) -> Floats:
        """Average the shares of the rows and of the range that a number moves past.

        The first is the percentile shift of Ustun, Spangher and Liu, FAT* 2019. A new category is
        the farther, the rarer it is.
        """
        rows = max(len(self._seen), 1)
        below, up_to = (
            np.searchsorted(self._seen, np.append(own, values), side) / rows
            for side in ("left", "right")
        )
        if self._column.is_discrete:
            return 0.5 - (up_to - below)[1:] / 4
        ranks = (below + up_to) / 2
        if np.isnan(own):
            return 0.5 + np.abs(ranks[1:] - 0.5)
        return (
            np.abs(ranks[1:] - ranks[0]) + np.abs(values - own) / (self._high - self._low or 1)
        ) / 2


def _round_numbers(seen: Floats, low: float, high: float, column: Column) -> Floats:
    distinct = np.unique(seen)
    if len(distinct) <= _FEW_VALUES:
        return distinct
    start, stop = np.quantile(distinct, [0.05, 0.95])
    decimals = int(np.ceil(-np.log10((stop - start) / _STEPS)))
    while np.array_equal(distinct.round(decimals - 1), distinct):  # No finer than the data.
        decimals -= 1
    if column.kind == "date":
        decimals = 0
    usual = np.arange(start, stop, max(10.0**-decimals, (stop - start) / (10 * _STEPS)))
    tails = np.linspace([low, stop], [start, high], 2 * _STEPS).ravel()
    return np.unique(np.hstack([usual, tails, distinct]).round(decimals)) + 0.0  # Mends -0.0.


class Plausibility:
    """A finder of extreme numbers, and pairs of common values that never occur together.

    For the pairs, numbers are cut into fifths. So a customer with no internet is not told to add
    streaming, nor a borrower to ask for more than the goods cost.
    """

    def __init__(self, model: CalibratedModel, mutable: Ints) -> None:
        from scipy.sparse import csr_array

        sample, self._mutable = model.background.sample, mutable
        self._cuts = [_cuts(*each) for each in zip(model.schema.columns, sample.T, strict=True)]
        self._usual = np.transpose(
            [_usual_range(model.schema.columns[at], sample[:, at]) for at in mutable]
        )
        sizes = [len(cuts) + 1 for cuts in self._cuts]
        self._starts = np.cumsum([0, *sizes])
        bins = self._bins_of(sample)
        places = np.repeat(np.arange(len(bins)), bins.shape[1]), bins.ravel()
        held = csr_array((np.ones(bins.size), places), shape=(len(bins), self._starts[-1]))
        counts, columns = held.sum(axis=0), np.repeat(np.arange(len(sizes)), sizes)
        ours = np.flatnonzero(np.isin(columns, mutable))
        self._place = np.zeros(len(columns), int)
        self._place[ours] = np.arange(len(ours))
        expected = np.outer(counts[ours], counts) / len(sample)
        self._never = (
            ((held[:, ours].T @ held).toarray() <= _STRAY * expected)
            & (expected >= _FEWEST_EXPECTED)
            & (columns[ours, None] != columns)
        )

    def _bins_of(self, rows: Floats) -> Ints:
        """Number the ``(rows, columns)`` bins, all columns' in one sequence."""
        each = [
            np.searchsorted(cuts, cells) for cuts, cells in zip(self._cuts, rows.T, strict=True)
        ]
        return np.column_stack(each) + self._starts[:-1]

    def holds(self, changed: Floats, row: Floats) -> Flags:
        """Say which changed rows bring in no such number or pair, other than the row's own."""
        rows = np.vstack([row, changed])
        bins, values = self._bins_of(rows), rows[:, self._mutable]
        moved = bins[:, self._mutable]
        never = self._never[self._place[moved][:, :, None], bins[:, None, :]].any(axis=2)
        low, high = np.fmin(self._usual[0], values[0]), np.fmax(self._usual[1], values[0])
        strange = (never & (moved != moved[0])) | (values < low) | (values > high)
        return ~strange[1:].any(axis=1)


def _usual_range(column: Column, values: Floats) -> tuple[float, float]:
    filled = np.sort(values[~np.isnan(values)])
    if column.is_discrete or not len(filled):
        return -np.inf, np.inf
    extreme = int(_TAIL * len(filled))
    return filled[extreme], filled[-1 - extreme]


def _cuts(column: Column, values: Floats) -> Floats:
    """Give each bin's upper end. Blanks sort last, so the bin after infinity is theirs."""
    if column.is_discrete:
        return np.append(np.arange(len(column.levels)), np.inf)
    filled = values[~np.isnan(values)]
    inner = np.quantile(filled, np.arange(1, _BINS) / _BINS) if len(filled) else filled
    return np.append(np.unique(inner), np.inf)


def cell_of(column: Column, value: float) -> Any:
    """Give a value as JSON holds it, in a form that the model reads back as the same."""
    if column.kind == "number":
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)
    text = column.text(value)
    if column.levels == ("False", "True"):
        return text == "True"
    whole = column.is_discrete and all(_is_integer(level) for level in column.levels)
    return int(text) if whole else text


def _is_integer(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and str(int(text)) == text
