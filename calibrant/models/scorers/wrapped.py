"""A whole model, with its own columns and classes, as the base of another."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints
from ...columns.schema import Column, Schema
from ...columns.strings import carrying
from ..calibrators import Calibrator
from .base import Scorer
from .estimator import in_our_classes


@dataclass(frozen=True, eq=False)
class Wrapped(Scorer):
    """The totals are the probabilities of its one member, in our classes."""

    members: tuple[Scorer]
    schema: Schema
    classes: Ints
    """The position among our classes of each of the member's."""
    member_schema: Schema | None = None
    """If the member has columns of its own, they are found among ours by name."""
    calibrator: Calibrator | None = None
    """If the member's scores were calibrated already, this does so."""

    def totals(self, values: Floats) -> Floats:
        return self._probabilities(self.members[0].totals(self._member_values(values)))

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        """Follow the member's paths, which stand still at each column that it does not have."""
        places = np.full(orders.shape[2], -1)
        places[self.positions] = np.arange(len(self.positions))
        moves = places[orders] >= 0
        totals = self.members[0].totals_along(
            self._member_values(rows),
            self._member_values(background),
            places[orders][moves].reshape(*orders.shape[:2], -1),
        )
        steps = np.pad(moves.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        return np.take_along_axis(self._probabilities(totals), steps[None, ..., None], axis=3)

    @property
    def has_paths(self) -> bool:
        """Say whether the member has paths."""
        return self.members[0].has_paths

    def rough(self) -> "Wrapped":
        return replace(self, members=(self.members[0].rough(),))

    def _probabilities(self, totals: Floats) -> Floats:
        scores = self.members[0].linked(totals)
        scores = self.calibrator.outputs(scores) if self.calibrator else scores
        return in_our_classes(scores, self.classes, "probability")

    @cached_property
    def positions(self) -> list[int]:
        """List where each of the member's columns is among ours."""
        return list(map(self.schema.position, (self.member_schema or self.schema).names))

    def _member_values(self, values: Floats) -> Floats:
        theirs, taken = self.member_schema or self.schema, values[:, self.positions]
        for at, (position, column) in enumerate(zip(self.positions, theirs.columns, strict=True)):
            if (ours := self.schema.columns[position]) != column:
                taken[:, at] = read = translated(taken[:, at], ours, column, theirs)
                taken = carrying(taken, taken, read)
        return taken.copy()


def translated(values: Floats, ours: Column, theirs: Column, schema: Schema) -> Floats:
    """Read our values as the member's column would have read their cells."""
    if ours.has_strings or theirs.has_strings:
        return theirs.finite(theirs.read(pd.Series(ours.cells(values)), schema.notation)[0])
    if "category" not in (ours.kind, theirs.kind):
        return theirs.finite(ours.numbers(values))
    if ours.kind != "category":
        return theirs.read(pd.Series(ours.cells(values)), schema.notation)[0]
    levels = theirs.read(pd.Series([*ours.levels, "(other)", ""]), schema.notation)[0]
    return theirs.finite(levels)[np.nan_to_num(values, nan=-1).astype(int)]
