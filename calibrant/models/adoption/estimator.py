"""This module makes a fitted estimator a scorer of the table, by the user's own names."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.data.cells import cell_text
from calibrant.data.dataset import Dataset
from calibrant.data.schema import Column
from calibrant.errors import InputError, counted, listing
from calibrant.models.adoption import checks, classes, declared
from calibrant.models.adoption.cells import input_of, original_cells
from calibrant.models.adoption.columns import (
    as_categories,
    column_of,
    find_columns,
    table_of,
    usable_columns,
    with_every_level,
)
from calibrant.models.conversion import Inexact, convert_columns, is_tree_ensemble
from calibrant.models.scorers import PrefitScorer, Scorer
from calibrant.models.scorers.estimator import link_of


@dataclass(frozen=True, eq=False)
class Match:
    """A match pairs the columns and classes of a fitted estimator with those of a table."""

    estimator: Any
    dataset: Dataset
    origin: str

    def wanted_columns(self) -> list[Column]:
        """Give the estimator's columns as the schema should have them."""
        columns = list(self._columns)
        for at, known in self._known.items():
            columns[at] = as_categories(columns[at], known.categories, self.dataset)
        return [with_every_level(column, self.dataset) for column in columns]

    def scorer(self, labels: list[str], setting: str) -> tuple[Scorer, list[str]]:
        """Make the checked scorer, and notes on it. ``labels`` are those that ``setting`` names."""
        schema, table, notes = self.dataset.schema, table_of(self.dataset), []
        values = self.dataset.values[: len(table)]
        inputs, cells = [], []
        for at, column in enumerate(self._columns):
            name = self._names[at] if self._names else None
            cells.append(original_cells(table, column, known := self._known.get(at)))
            own = values[:, schema.names.index(column.name)]
            inputs.append(input_of(name, column, own, cells[-1], known))
        codes, numbered = self._classes(labels, setting)
        scorer = PrefitScorer(link_of(self.estimator), schema, self.estimator, codes, tuple(inputs))
        checks.check_scores(
            scorer, values, pd.concat(cells, axis=1, ignore_index=True), self.origin
        )
        if numbered:
            notes += self._confirm_order(scorer, setting)
        if self._names is None:
            taken = listing(column.name for column in self._columns)
            notes.append(f"{self.origin} names no columns, so it gets {taken} in that order.")
        if unknown := checks.unknown_columns(scorer, values):
            notes.append(
                f"{self.origin} knows none of the values in {listing(unknown)}. "
                "Check their spelling."
            )
        scorer, refusing = checks.with_stand_ins(scorer, values)
        if refusing:
            notes.append(
                f"{self.origin} refuses blanks or new values in {listing(refusing)}. "
                "Later rows that have one are scored with the column's usual value."
            )
        return converted(scorer, values), notes

    @cached_property
    def _names(self) -> list[str] | None:
        return declared.column_names(self.estimator)

    @cached_property
    def _columns(self) -> list[Column]:
        if self._names is not None:
            names = find_columns(self._names, self.dataset, self.origin)
            return [column_of(name, self.dataset) for name in names]
        count, usable = declared.column_count(self.estimator), usable_columns(self.dataset)
        names = usable if count == len(usable) else self.dataset.schema.names
        if count not in (None, len(names)):
            raise InputError(
                f"{self.origin} takes {counted(count, 'column')} without names, and the table has "
                f"{len(names)}: {listing(names)}. Name those that it does not take in data.drop."
            )
        return [column_of(name, self.dataset) for name in names]

    @cached_property
    def _known(self) -> dict[int, declared.Categorical]:
        cells = [original_cells(table_of(self.dataset), column) for column in self._columns]
        rows = pd.concat(cells, axis=1)
        rows = rows.set_axis(self._names, axis=1) if self._names else rows
        return declared.categorical_columns(self.estimator, rows, self.origin)

    def _classes(self, given: list[str], setting: str) -> tuple[Ints, bool]:
        """Give our class for each of the estimator's, and whether it only numbers them."""
        own, target = classes.labels_of(self.estimator), self.dataset.target
        if given and len(given) != len(own):
            raise InputError(f"{setting} names {len(given)}, but {self.origin} has {len(own)}.")
        if (named := classes.named_classes(given or own, target)) is not None:
            spelled = {cell_text(label) for label in own} <= dict(target.labels).keys()
            return named, not (given or spelled) and own == list(range(len(own)))
        if not given and (numbered := classes.numbered_classes(own, target)) is not None:
            return numbered, True
        remedy = f"Name its classes, in its order, in {setting}, or see data.positive."
        raise classes.other_classes(self.origin, given or own, target, remedy)

    def _confirm_order(self, scorer: PrefitScorer, setting: str) -> list[str]:
        taken = listing((self.dataset.target.classes[code] for code in scorer.classes), 50)
        if classes.contradicted(scorer.scores(self.dataset.values), self.dataset):
            raise InputError(
                f"{self.origin} only numbers its classes, and its scores do not fit them in the "
                f"order {taken}. Name them, in its order, in {setting}."
            )
        return [
            f"{self.origin} numbers its classes, which are taken as {taken} ({setting} decides)."
        ]


def converted(scorer: PrefitScorer, values: Floats) -> Scorer:
    """Give the scorer as `Trees` if that is exact on ``values``, and else with the reason."""
    if not is_tree_ensemble(scorer.estimator):
        return scorer
    try:
        with warnings.catch_warnings(action="ignore"):  # Of the odd rows that it is tried on.
            return convert_columns(scorer, values)
    except Inexact as reason:
        return replace(scorer, why_slow=str(reason))
    except ValueError:
        return replace(scorer, why_slow="it refuses the extreme rows that a conversion tries")
