"""Taking a night's tables into the history, so that no row and no outcome counts twice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from calibrant.arrays import Ints
from calibrant.data.cells import as_text
from calibrant.data.schema import Reading
from calibrant.data.table import Table
from calibrant.data.target import NO_OUTCOME
from calibrant.errors import InputError, counted, listing
from calibrant.monitoring.history import KEYS, History, Version, cells_of, keys_of, scored
from calibrant.monitoring.recognition import UNSEEN, Seen, hashes, matches


@dataclass
class Intake:
    """A history while a night's tables are added to it."""

    history: History
    champion: Version
    faults: list[str] = field(default_factory=list)
    """What is wrong with the form of the new data."""
    notes: list[str] = field(default_factory=list)

    def add_rows(self, tables: Sequence[Table], all_new: bool = False) -> None:
        """Score the rows that are new, and take any outcomes that the tables hold."""
        seen = Seen(self.champion.model.schema)
        if not all_new:
            seen.add(self.history.rows)
        for table in tables:
            with self._as_a_fault(table, tables):
                self._add_table(table, seen)

    def add_late_outcomes(self, tables: Sequence[Table]) -> None:
        if tables and self.champion.model.schema.id is None:
            raise InputError(
                "Late outcomes are joined by id, and this model has none. Train it with --id."
            )
        for table in tables:
            with self._as_a_fault(table, tables):
                self._join_outcomes(table)

    @contextmanager
    def _as_a_fault(self, table: Table, tables: Sequence[Table]) -> Iterator[None]:
        """One bad table among several must not block the others for good."""
        try:
            yield
        except InputError as error:
            if len(tables) == 1:
                raise
            self.faults.append(f"{table.origin}: " * (table.origin not in str(error)) + str(error))

    def _add_table(self, table: Table, seen: Seen) -> None:
        schema, start = self.champion.model.schema, len(self.history.rows)
        reading = schema.read(table)
        if len(reading.absent) == len(schema.columns):
            raise InputError(
                f"{table.origin} has none of the model's columns: {listing(reading.absent)}."
            )
        cells = cells_of(table, reading, schema)
        rows = seen.find(cells)
        new = rows == UNSEEN
        rows[new] = start + np.arange(new.sum())
        if new.any():
            self._note_faults(table, reading, table.frame.index[new])
            added = scored(cells[new], reading.values[new], self.champion)
            self.history = self.history.extended(History(added, progress=self.history.progress))
            seen.add(self.history.rows[start:])
        if table.find(self.champion.model.target.name):
            self._add_outcomes(table, rows, fresh=bool(new.any()))

    def _join_outcomes(self, table: Table) -> None:
        """By id, and by time too where they have it."""
        schema = self.champion.model.schema
        table.require(schema.id or "")
        keys = keys_of(table, schema)
        by = list(KEYS) if (keys["time"] != "").any() else ["id"]
        rows = matches(hashes(keys[by]), hashes(self.history.rows[by]))
        rows[keys["id"] == ""] = UNSEEN
        if unmatched := int((rows == UNSEEN).sum()):
            strays = counted(unmatched, "outcome")
            self.notes.append(f"{table.origin} has {strays} with no scored row of that id.")
        self._add_outcomes(table, rows, fresh=False)

    def _add_outcomes(self, table: Table, rows: Ints, fresh: bool) -> None:
        model = self.champion.model
        cells = table[model.target.name]
        classes, unknown = model.target.read(cells, table.notation.over(model.schema.notation))
        new = (
            (classes != NO_OUTCOME)
            & (rows != UNSEEN)
            & ~np.isin(rows, self.history.outcomes["row"])
        )
        if unknown:
            problem = (
                f"{table.origin} has outcomes that the model does not know: {listing(unknown)}."
            )
            (self.faults if fresh or new.any() else self.notes).append(problem)
        outcomes = pd.DataFrame({"row": rows, "outcome": as_text(cells)})[new]
        self.history = self.history.extended(
            History(outcomes=outcomes, progress=self.history.progress)
        )

    def _note_faults(self, table: Table, reading: Reading, new: pd.Index) -> None:
        if reading.absent:
            self.faults.append(f"{table.origin} lacks the columns {listing(reading.absent)}.")
        for column, cells in reading.unknown.items():
            cells = cells[cells.index.isin(new)]
            if len(cells):
                (note,) = Reading(reading.values, {column: cells}).notes
                serious = not column.is_discrete and len(cells) > 0.01 * len(new)
                (self.faults if serious else self.notes).append(note)
