"""A fitted estimator as a scorer of the table, checked against its own scores."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, sample_rows
from calibrant.columns.cells import cell_text
from calibrant.columns.schema import Column
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted, listing
from calibrant.models.libraries import booster_of, steps_of
from calibrant.models.scorers import Scorer
from calibrant.models.scorers.estimator import PrefitScorer, in_our_classes, link_of, own_scores
from calibrant.own_models import classes, declared
from calibrant.own_models.columns import (
    as_categories,
    column_of,
    find_columns,
    table_of,
    usable_columns,
    with_every_level,
)
from calibrant.own_models.conversion import Inexact, convert_columns, is_tree_ensemble
from calibrant.own_models.original_cells import input_of, original_cells

_ROWS = 1000
TOLERANCE = 1e-6


def check_scores(scorer: PrefitScorer, values: Floats, cells: pd.DataFrame, origin: str) -> None:
    """Refuse the scorer unless it gives the estimator's own scores for the original ``cells``."""
    rows = _telling_rows(scorer, cells)
    originals, values = cells.iloc[rows].reset_index(drop=True), values[rows]
    try:
        own = own_scores(scorer.estimator, scorer.as_taken(originals))
        errors = np.abs(scorer.totals(values) - in_our_classes(own, scorer.classes, scorer.link))
    except InputError as error:
        raise InputError(f"{origin} cannot score this table. {error}") from None
    if not errors.max() <= TOLERANCE:
        worst = int(np.nan_to_num(errors, nan=np.inf).max(axis=1).argmax())
        cause = _difference(scorer, originals.iloc[[worst]], scorer.frame_of(values[[worst]]))
        raise InputError(
            f"{origin} gives scores that differ from its own by {errors.max():.2g}: {cause}."
        )


def _telling_rows(scorer: PrefitScorer, cells: pd.DataFrame) -> Ints:
    """Pick a sample, a row with each spelling of each level, and each column's first blank."""
    firsts = [
        np.flatnonzero(~(column if each.cells else column.isna()).duplicated())[:_ROWS]
        for each, (_, column) in zip(scorer.inputs, cells.items(), strict=True)
    ]
    return np.unique(np.concatenate([sample_rows(len(cells), _ROWS), *firsts]))


def _difference(scorer: PrefitScorer, original: pd.DataFrame, ours: pd.DataFrame) -> str:
    for at, each in enumerate(scorer.inputs):
        theirs, given = cell_text(original.iloc[0, at]), cell_text(ours.iloc[0, at])
        if theirs != given:
            return (
                f"in column {each.column!r} it tells {theirs!r} from {given!r}, and Calibrant "
                "reads them as the same. Spell them alike, or see data.missing and data.kinds"
            )
    return "it does not give the same row the same score twice"


def with_stand_ins(scorer: PrefitScorer, values: Floats) -> tuple[PrefitScorer, list[str]]:
    """Let a column's usual value stand in where the estimator refuses a blank or a new level.

    Otherwise one such cell would fail a whole night's rows. Also give the columns concerned.
    """
    usual = values[sample_rows(len(values), _ROWS)]
    inputs = list(scorer.inputs)
    odd = [
        (at, value)
        for at, each in enumerate(inputs)
        for value in [np.nan, *range(len(each.cells) - 1)]
    ]
    for at, value in _refused(scorer, usual[0], odd):
        each, seen = inputs[at], usual[:, scorer.positions[at]]
        if not each.cells:
            inputs[at] = replace(each, blank=float(np.nanmedian(seen)))
            continue
        commonest = each.cells[int(np.nan_to_num(pd.Series(seen).mode().get(0, np.nan), nan=-1))]
        cells = list(each.cells)
        cells[-1 if np.isnan(value) else int(value)] = commonest
        inputs[at] = replace(each, cells=tuple(cells))
    changed = [new.column for new, old in zip(inputs, scorer.inputs, strict=True) if new != old]
    return replace(scorer, inputs=tuple(inputs)), changed


def _refused(
    scorer: PrefitScorer, row: Floats, odd: list[tuple[int, float]]
) -> list[tuple[int, float]]:
    """Find the ``(input, value)`` pairs that the estimator refuses in a row, by halving them."""
    rows = np.tile(row, (len(odd), 1))
    rows[np.arange(len(odd)), [scorer.positions[at] for at, _ in odd]] = [value for _, value in odd]
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        if np.isfinite(scorer.totals(rows)).all():
            return []
    half = len(odd) // 2
    return _refused(scorer, row, odd[:half]) + _refused(scorer, row, odd[half:]) if half else odd


def unknown_columns(scorer: PrefitScorer, values: Floats) -> list[str]:
    """Name each column that CatBoost splits on, yet in which it knows none of our levels."""
    first, rows = steps_of(scorer.estimator)[0], values[sample_rows(len(values), _ROWS)]
    if booster_of(first) != "catboost":
        return []
    scores, unknown = scorer.totals(rows), []
    for at in first.get_cat_feature_indices():
        other = rows.copy()
        other[:, scorer.positions[at]] = len(scorer.inputs[at].cells) - 2
        if first.get_feature_importance()[at] > 0 and np.array_equal(scores, scorer.totals(other)):
            unknown.append(scorer.inputs[at].column)
    return unknown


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
        check_scores(scorer, values, pd.concat(cells, axis=1, ignore_index=True), self.origin)
        if numbered:
            notes += self._confirm_order(scorer, setting)
        if self._names is None:
            taken = listing(column.name for column in self._columns)
            notes.append(f"{self.origin} names no columns, so it gets {taken} in that order.")
        if unknown := unknown_columns(scorer, values):
            notes.append(
                f"{self.origin} knows none of the values in {listing(unknown)}. "
                "Check their spelling."
            )
        scorer, refusing = with_stand_ins(scorer, values)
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
