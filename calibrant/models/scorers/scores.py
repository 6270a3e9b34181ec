"""Probabilities that another system logged, as a base model."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from .base import Scorer


@dataclass(frozen=True, eq=False)
class Scores(Scorer):
    """The totals are columns of the table itself: one for two classes, and else one a class."""

    columns: Ints
    rates: Floats
    """The classes' shares, which are all that a night knows of a row without a score."""

    def totals(self, values: Floats) -> Floats:
        scores = values[:, self.columns]
        return np.where(np.isnan(scores), self.rates, scores)

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        """Switch each output at the step that takes over its column."""
        switches = np.argsort(orders, axis=2)[:, :, None, self.columns]
        taken = np.arange(orders.shape[2] + 1)[:, None] > switches
        mine, theirs = self.totals(rows), self.totals(background)
        return np.where(taken, mine[:, None, None, None], theirs[:, None, None])
