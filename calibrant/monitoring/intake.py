"""Taking a night's tables into the history, so that no row and no outcome counts twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from calibrant.arrays import Ints
from calibrant.data.cells import as_text
from calibrant.data.schema import Reading, Schema
from calibrant.data.table import Table
from calibrant.data.target import NO_OUTCOME
from calibrant.errors import InputError, counted, listing
from calibrant.monitoring.history import History, Version, cells_of, keys_of, scored, values_of

_UNSEEN = -1
_RUN = 10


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
        schema = self.champion.model.schema
        known = np.empty(0, np.uint64) if all_new else _fingerprints(self.history.rows, schema)
        for table in tables:
            reading = schema.read(table)
            if len(reading.absent) == len(schema.columns):
                raise InputError(
                    f"{table.origin} has none of the model's columns: {listing(reading.absent)}."
                )
            cells = cells_of(table, reading, schema)
            prints = _fingerprints(cells, schema)
            rows = _earlier_rows(prints, known, named=(cells[["id", "time"]] != "").any(axis=None))
            new = rows == _UNSEEN
            rows[new] = len(self.history.rows) + np.arange(new.sum())
            if new.any():
                self._note_faults(table, reading, table.frame.index[new])
                added = History(scored(cells[new], reading.values[new], self.champion))
                self.history = self.history.extended(replace(added, progress=self.history.progress))
                known = known if all_new else np.concatenate([known, prints[new]])
            if table.find(self.champion.model.target.name):
                self._add_outcomes(table, rows, fresh=bool(new.any()))

    def add_late_outcomes(self, tables: Sequence[Table]) -> None:
        """Join outcomes by id, and by time too where they have it."""
        schema = self.champion.model.schema
        if tables and schema.id is None:
            raise InputError(
                "Late outcomes are joined by id, and this model has none. Train it with --id."
            )
        for table in tables:
            table.require(schema.id or "")
            keys = keys_of(table, schema)
            by = ["id", "time"] if (keys["time"] != "").any() else ["id"]
            rows = _matches(_hashes(keys[by]), _hashes(self.history.rows[by]))
            rows[keys["id"] == ""] = _UNSEEN
            if unmatched := int((rows == _UNSEEN).sum()):
                strays = counted(unmatched, "outcome")
                self.notes.append(f"{table.origin} has {strays} with no scored row of that id.")
            self._add_outcomes(table, rows, fresh=False)

    def _add_outcomes(self, table: Table, rows: Ints, fresh: bool) -> None:
        model = self.champion.model
        cells = table[model.target.name]
        classes, unknown = model.target.read(cells, table.notation.over(model.schema.notation))
        new = (
            (classes != NO_OUTCOME)
            & (rows != _UNSEEN)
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


def _hashes(frame: pd.DataFrame) -> Ints:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _fingerprints(rows: pd.DataFrame, schema: Schema) -> Ints:
    """Of what a row says, without its outcome, which may be filled in later."""
    values = pd.DataFrame(values_of(rows, schema), rows.index).astype(np.float32).fillna(np.inf)
    return _hashes(values.assign(id=rows["id"], time=rows["time"]))


def _matches(keys: Ints, known: Ints) -> Ints:
    """The position in ``known`` of each key: of its n-th occurrence for the key's n-th."""

    def numbered(hashes: Ints) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])

    return numbered(known).get_indexer(numbered(keys))


def _earlier_rows(prints: Ints, known: Ints, named: bool) -> Ints:
    """Where the history has each row already.

    Different cases without ids can look alike. So where rows often repeat, a table only counts as
    overlapping the history if the two share a run of rows.
    """
    run = min(_RUN, len(prints), len(known))
    if not run:
        return np.full(len(prints), _UNSEEN)
    if not named and len(np.unique(known)) < 0.99 * len(known):
        mixer = np.random.default_rng(0).integers(2**63, size=run, dtype=np.uint64) * 2 + 1
        new, old = (sliding_window_view(hashes, run) @ mixer for hashes in (prints, known))
        if not np.isin(new, old).any():
            return np.full(len(prints), _UNSEEN)
    return _matches(prints, known)
