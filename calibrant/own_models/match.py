"""A fitted estimator as a scorer of the table, checked against its own scores."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, sample_rows
from calibrant.columns.cells import cell_text, distinct, is_text
from calibrant.columns.schema import BLANK_IN_PANDAS, Column, Refusal
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted, listing
from calibrant.models.libraries import booster_of, steps_of, takes_documents
from calibrant.models.scorers import Scorer
from calibrant.models.scorers.estimator import (
    PrefitScorer,
    as_taken,
    claim_of,
    in_our_classes,
    link_of,
    own_outputs,
    own_scores,
)
from calibrant.own_models import classes, declared
from calibrant.own_models.columns import (
    as_categories,
    as_written,
    column_of,
    find_columns,
    table_of,
    usable_columns,
)
from calibrant.own_models.conversion import Inexact, convert_columns, is_tree_ensemble
from calibrant.own_models.original_cells import input_of, is_numeric, original_cells, parsed

_ROWS = 1000
TOLERANCE = 1e-6
_ALONE = 1e-4
"""Sums in single precision differ with the size of a batch, but by less than this."""


class Adopted(NamedTuple):
    """A model that came trained, as a scorer of the table."""

    scorer: Scorer
    notes: list[str]
    refusals: tuple[Refusal, ...] = ()


def check_scores(scorer: PrefitScorer, values: Floats, cells: pd.DataFrame, origin: str) -> None:
    """Refuse the scorer unless it gives the estimator's own scores for all original ``cells``."""
    try:
        own = own_scores(scorer.estimator, as_taken(scorer.estimator, cells), scorer.claim)
        errors = np.abs(scorer.totals(values) - in_our_classes(own, scorer.classes, scorer.link))
    except InputError as error:
        raise InputError(f"{origin} cannot score this table. {error}") from None
    if not errors.max() <= TOLERANCE:
        worst = int(errors.max(axis=1).argmax())
        cause = _difference(scorer, cells.iloc[[worst]], scorer.frame_of(values[[worst]]))
        raise InputError(
            f"{origin} gives scores that differ from its own by {errors.max():.2g}: {cause}."
        )
    # The ends of the range, where a mean or a rank of the batch would show.
    for row in (own[:, 0].argmin(), own[:, 0].argmax()):
        alone = scorer.totals(values[[row]])
        if np.abs(alone - in_our_classes(own[[row]], scorer.classes, scorer.link)).max() > _ALONE:
            raise InputError(f"{origin} gives a row another score alone than beside other rows.")


def _difference(scorer: PrefitScorer, original: pd.DataFrame, ours: pd.DataFrame) -> str:
    for at, each in enumerate(scorer.inputs):
        theirs, given = cell_text(original.iloc[0, at]), cell_text(ours.iloc[0, at])
        if theirs != given:
            return (
                f"in column {each.column!r} it tells {theirs!r} from {given!r}, and Calibrant "
                "reads them as the same. Spell them alike, or see data.missing and data.kinds"
            )
    return "it does not give the same row the same score twice"


def with_stand_ins(
    scorer: PrefitScorer, values: Floats
) -> tuple[PrefitScorer, tuple[Refusal, ...]]:
    """Find the columns in which the estimator refuses a blank or a new level.

    The column's usual value stands in there, so that monitoring and made-up rows can go on. A text
    that may not be blank is empty, which is the same cell in a file.
    """
    usual = values[sample_rows(len(values), _ROWS)]
    row, inputs = (
        usual[np.isnan(usual[:, scorer.positions]).sum(axis=1).argmin()],
        list(scorer.inputs),
    )
    odd = [
        (at, value)
        for at, each in enumerate(inputs)
        for value in [np.nan, *range(0 if each.others else len(each.cells) - 1)]
    ]
    refusals: list[Refusal] = []
    for at, value in _refused(scorer, row, odd):
        each, seen = inputs[at], usual[:, scorer.positions[at]]
        if each.others == "text" and each.dtype != "category":
            inputs[at] = replace(each, cells=(*each.cells[:-1], ""))
            if not _refused(replace(scorer, inputs=tuple(inputs)), row, [(at, value)]):
                continue
        refusals.append((each.column, "blanks" if np.isnan(value) else "new values"))
        if not each.cells:
            inputs[at] = replace(each, blank=float(np.nanmedian(seen)))
            continue
        commonest = each.cells[int(np.nan_to_num(pd.Series(seen).mode().get(0, np.nan), nan=-1))]
        cells = list(each.cells)
        cells[-1 if np.isnan(value) else int(value)] = commonest
        inputs[at] = replace(each, cells=tuple(cells))
    return replace(scorer, inputs=tuple(inputs)), tuple(dict.fromkeys(refusals))


def _refused(
    scorer: PrefitScorer, row: Floats, odd: list[tuple[int, float]]
) -> list[tuple[int, float]]:
    """Find the ``(input, value)`` pairs that the estimator refuses in a row, by halving them."""
    rows = row[None][[0] * len(odd)]
    rows[np.arange(len(odd)), [scorer.positions[at] for at, _ in odd]] = [value for _, value in odd]
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        if np.isfinite(scorer.totals(rows)).all():
            return []
    half = len(odd) // 2
    return _refused(scorer, row, odd[:half]) + _refused(scorer, row, odd[half:]) if half else odd


@dataclass(frozen=True, eq=False)
class Match:
    """The columns and classes of a fitted estimator, paired with those of a table."""

    estimator: Any
    dataset: Dataset
    origin: str

    def wanted_columns(self) -> list[Column]:
        """Give the estimator's columns as the schema should have them."""
        columns, as_strings = list(self._columns), self._taken_as_strings()
        for at, column in enumerate(columns):
            known = self._known.get(at)
            if at in as_strings:
                columns[at] = Column(column.name, "text", verbatim=True)
            elif known and known.closed and known.is_numeric:
                columns[at] = as_categories(column, known.categories, self.dataset)
            elif known:
                # CatBoost takes no blank, so it gets the word, unless it knows a blank as "nan".
                words = (
                    self._words(column) if known.hashed and "nan" not in known.categories else []
                )
                columns[at] = as_written(column, [*known.categories, *words], self.dataset)
            elif column.kind == "text":
                columns[at] = as_written(column, (), self.dataset)
            elif column.kind == "category" or (column.levels and not is_numeric(self._cells[at])):
                columns[at] = as_written(column, self._words(column), self.dataset)
        return columns

    def _words(self, column: Column) -> list[str]:
        """List a column's words for a blank that pandas would have left as they are."""
        table = table_of(self.dataset)
        words = set(filter(table.notation.is_blank, distinct(table[column.name])[1]))
        return sorted(words - BLANK_IN_PANDAS)

    def _taken_as_strings(self) -> set[int]:
        """Find the numbers and dates, such as ``36 months``, that a pipeline must read itself.

        It must if it refuses what Calibrant reads them as, or scores that otherwise than the text.
        """
        table = table_of(self.dataset)
        written = {
            at: cells.mask(cells.isin(BLANK_IN_PANDAS)).reset_index(drop=True)
            for at, column in enumerate(self._columns)
            if not column.is_discrete
            and at not in self._known
            and is_text(cells := table[column.name])
        }
        # pandas reads plain numbers itself, and its user will have told it of a decimal comma.
        worded = [
            at
            for at, cells in written.items()
            if (self._columns[at].kind == "date" or table.notation.decimal != ",")
            and not is_numeric(cells if table.typed else parsed(cells))
        ]
        if not worded or booster_of(steps_of(self.estimator)[0]):
            return set()

        def scores(chosen: list[int]) -> Floats | None:
            cells = [written[at] if at in chosen else each for at, each in enumerate(self._cells)]
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                return own_outputs(self.estimator, as_taken(self.estimator, self._frame(cells)))
            return None

        tried = [(each, scores(each)) for each in (*([at] for at in worded), worded)]
        accepted = [(chosen, theirs) for chosen, theirs in tried if theirs is not None]
        if (ours := scores([])) is None:
            return set(accepted[0][0]) if accepted else set()
        return {
            chosen[0]
            for chosen, theirs in accepted
            if len(chosen) == 1 and not np.allclose(theirs, ours, rtol=0, atol=TOLERANCE)
        }

    def adopted(self, labels: list[str], setting: str) -> Adopted:
        """Make the checked scorer. ``labels`` are the classes as ``setting`` names them."""
        schema, cells, notes = self.dataset.schema, list(self._cells), []
        values = self.dataset.values[: len(cells[0])]
        inputs = tuple(
            input_of(
                self._names[at] if self._names else None,
                column,
                values[:, schema.names.index(column.name)],
                cells[at],
                self._known.get(at),
            )
            for at, column in enumerate(self._columns)
        )
        codes, numbered = self._classes(labels, setting)
        link, claim = link_of(self.estimator), claim_of(self.estimator)
        scorer = PrefitScorer(link, schema, self.estimator, codes, inputs, claim=claim)
        scorer, refusals = with_stand_ins(scorer, values)
        for at, each in enumerate(scorer.inputs):
            if each.others and each.cells[-1] == "" and each.dtype != "category":
                cells[at] = cells[at].fillna("")
        check_scores(scorer, values, self._frame(cells), self.origin)
        if numbered:
            notes += self._confirm_order(scorer, setting)
        if self._names is None:
            taken = listing(column.name for column in self._columns)
            notes.append(f"{self.origin} names no columns, so it gets {taken} in that order.")
        if unknown := [
            inputs[at].column for at, each in self._known.items() if not each.categories
        ]:
            notes.append(
                f"{self.origin} knows no value in {listing(unknown)}. Check their spelling."
            )
        return Adopted(converted(scorer, values), notes, refusals)

    def _frame(self, cells: list[pd.Series]) -> pd.DataFrame:
        frame = pd.concat(cells, axis=1, ignore_index=True)
        return frame.set_axis(self._names, axis=1) if self._names else frame

    @cached_property
    def _cells(self) -> list[pd.Series]:
        table = table_of(self.dataset)
        return [
            original_cells(table, each, self._known.get(at))
            for at, each in enumerate(self._columns)
        ]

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
        texts = [each.name for each in self.dataset.schema.columns if each.kind == "text"]
        names = texts if takes_documents(self.estimator) and texts else names
        if count not in (None, len(names)):
            raise InputError(
                f"{self.origin} takes {counted(count, 'column')} without names, and the table has "
                f"{len(names)}: {listing(names)}. Name those that it does not take in data.drop."
            )
        return [column_of(name, self.dataset) for name in names]

    @cached_property
    def _known(self) -> dict[int, declared.Categorical]:
        table = table_of(self.dataset)
        rows = self._frame([original_cells(table, column) for column in self._columns])
        cells = table.frame[[column.name for column in self._columns]]
        known = declared.categorical_columns(self.estimator, rows, cells, self.origin)
        return {at: each._replace(from_file=not table.typed) for at, each in known.items()}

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
