"""Models that add up one term a feature: logistic regression and Gaussian naive Bayes."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ..encoding import Encoder
from .base import Scorer, empty_paths


@dataclass(frozen=True, eq=False)
class Additive(Scorer):
    """The totals are ``bias + x @ linear + x² @ quadratic``, for features x."""

    encoder: Encoder
    bias: Floats
    linear: Floats
    quadratic: Floats

    def totals(self, values: Floats) -> Floats:
        features = self.encoder.transform(values).astype(float)
        return self.bias + features @ self.linear + features**2 @ self.quadratic

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        """Swap one column's term at each step."""
        mine, theirs = self.terms(rows), self.terms(background)
        totals = empty_paths(rows, orders, len(self.bias))
        totals[..., 0, :] = self.bias + theirs.sum(axis=1)[:, None]
        totals[..., 1:, :] = mine[:, orders] - theirs[np.arange(len(theirs))[:, None, None], orders]
        return np.cumsum(totals, axis=-2, out=totals)

    def terms(self, values: Floats) -> Floats:
        """Give each column's part of the totals, as ``(rows, columns, outputs)``."""
        features = self.encoder.transform(values).astype(float)[..., None]
        each = features * self.linear + features**2 * self.quadratic
        return np.add.reduceat(each, self.encoder.starts[:-1], axis=1)
