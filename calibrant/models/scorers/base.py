"""What every scorer can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from ...arrays import Floats, Ints, Link
from ...parallel import map_blocks


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """A fitted base model. It has one output for two classes, and else one a class."""

    link: Link
    block_rows: ClassVar[int] = 4096

    @abstractmethod
    def totals(self, values: Floats) -> Floats:
        """Give the ``(rows, outputs)`` sums before the link, for ``(rows, columns)`` values."""

    def scores(self, values: Floats) -> Floats:
        """Give the ``(rows, outputs)`` probabilities or margins that a calibrator takes."""
        blocks = map_blocks(lambda rows: self.totals(values[rows]), len(values), self.block_rows)
        return self.linked(np.concatenate(blocks))

    def linked(self, totals: Floats) -> Floats:
        """Turn ``(..., outputs)`` totals into scores."""
        if self.link == "margin":
            return totals
        if self.link == "probability":
            return totals.clip(0, 1)
        return expit(totals) if totals.shape[-1] == 1 else softmax(totals, axis=-1)

    def rough(self) -> "Scorer":
        """Give a faster scorer that may err by about 1e-5, for estimates that are sampled."""
        return self

    @property
    def has_paths(self) -> bool:
        """Say whether `totals_along` works. SHAP treats any other scorer as a black box."""
        return type(self).totals_along is not Scorer.totals_along

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        """Give the totals along paths to each row, far faster than by scoring every step.

        A path starts at a background row and takes over the row's columns one at a time.
        ``orders`` is ``(background rows, paths, columns)``, and the result is
        ``(rows, background rows, paths, columns + 1, outputs)``.
        """
        raise NotImplementedError


def empty_paths(rows: Floats, orders: Ints, outputs: int) -> Floats:
    """Make zeros in the shape that `Scorer.totals_along` gives."""
    return np.zeros((len(rows), *orders.shape[:2], orders.shape[2] + 1, outputs))
