"""A scorecard: whole points for a few bins of a few columns, which add up to the log odds."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ..encoding import STEP
from .additive import Additive

EVEN_ODDS, DOUBLING = 500, 20
"""The score at which both classes are equally likely, and the points that double the odds."""
POINT = float(np.log(2)) / DOUBLING
"""One point, in log odds."""


@dataclass(frozen=True, eq=False)
class Scorecard(Additive):
    """An additive model of steps and levels, whose bias and terms are whole multiples of `POINT`.

    Its own points count towards the positive class. A column's average row gets about 0, and so do
    blanks and levels that were too rare to get points of their own.
    """

    @property
    def base_points(self) -> int:
        """Give the bias in points."""
        return round(self.bias[0] / POINT)

    @property
    def positions(self) -> list[int]:
        """List the columns that have points."""
        return np.unique(self.encoder.columns[self.linear[:, 0] != 0]).tolist()

    def points(self, values: Floats) -> Floats:
        """Give the ``(rows, columns)`` points of ``(rows, columns)`` values."""
        return (self.terms(values)[..., 0] / POINT).round() + 0

    def bins(self, position: int, levels: int) -> tuple[Floats, Floats]:
        """Give a value from each of a column's bins, and its points.

        Those are each bin's lowest number or else each level and an unknown one, and last a blank.
        """
        own = (self.encoder.columns == position) & (self.encoder.operations == STEP)
        cells = np.append(np.arange(levels + 1) if levels else self.encoder.a[own], np.nan)
        values = np.full((len(cells), len(self.encoder.starts) - 1), np.nan)
        values[:, position] = cells
        return cells, self.points(values)[:, position]
