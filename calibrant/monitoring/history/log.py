"""A model's history: a keyed, append-only table, of which a night reads only what it needs.

Every scored row has a number for good. Its cells and probabilities, its *record*, lie in the file
of its cohort. The *log* has a small entry for each revision of a row or of its outcome, and the
last entry counts. No file ever changes, and nothing counts until `History.save` points at a state
that lists it, so a night that dies leaves the history as it was.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calibrant.arrays import Flags, Ints
from calibrant.columns.cells import as_text
from calibrant.errors import InputError, listing
from calibrant.monitoring.history.records import hashes, key_of
from calibrant.monitoring.history.state import Cohort, LogFile
from calibrant.monitoring.history.storage import Storage

NOWHERE = -1
"""No row, or no source."""
ENTRY = pa.schema(
    {
        "row": pa.int64(),
        "cohort": pa.int32(),  # Whose file holds the record.
        "key": pa.uint64(),  # The hash of the id, however it is spelled. 0 without an id.
        "spelling": pa.uint64(),
        "time": pa.float64(),
        "content": pa.uint64(),  # The hash of the cells in the layout's columns.
        "layout": pa.int32(),
        "source": pa.int32(),
        "outcome": pa.string(),  # Empty while it is unknown.
        "outcome_source": pa.int32(),
    }
)
_MERGED_FILES, _MOST_ENTRIES = 8, 1_000_000
_ROWS_AT_ONCE = 100_000
Pending = Literal["waiting", "held"]


class History:
    """A history as it was last saved, with whatever has been added since."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.state = storage.read_state()
        self._entries: list[pa.Table] = []
        self._records: list[pd.DataFrame] = []
        self._outdated: list[str] = []
        # Several checks read tonight's cohorts, one after the other.
        self._read_spans = lru_cache(1)(self._records_of_spans)

    def save(self) -> None:
        """Make all that has been added count, in one step."""
        self.write_log()
        self.storage.save_state(self.state)
        while self._outdated:
            self.storage.discard(self._outdated.pop())

    def add(self, entries: pd.DataFrame, records: pd.DataFrame | None = None) -> None:
        """Add entries to the log and, if their cells are new, their records to the open cohort."""
        if not len(entries):
            return
        self._read_spans.cache_clear()
        if records is not None:
            entries = entries.assign(cohort=len(self.state.cohorts))
            self._records.append(records)
        self._entries.append(pa.Table.from_pandas(entries, ENTRY, preserve_index=False))
        if sum(map(len, self._entries)) > _ROWS_AT_ONCE:
            self.write_log()

    def number_rows(self, count: int) -> Ints:
        """Give the numbers of that many new rows."""
        self.state.rows += count
        return np.arange(self.state.rows - count, self.state.rows)

    @property
    def open_rows(self) -> int:
        """Count the records that wait in memory for their cohort to be closed."""
        return sum(map(len, self._records))

    def close_cohort(self, arrived: datetime, **known: Any) -> None:
        """Write the records that have been added as one cohort, with what is ``known`` of it."""
        if not self._records:
            return
        records, cohorts = self._open_records(), self.state.cohorts
        first = cohorts[-1].first_row + cohorts[-1].rows if cohorts else 0
        own = records[records["row"] >= first] if self.state.rows > first else records
        cohort = Cohort(
            file=self.storage.add_table("rows", _arrow(records)),
            first_row=first,
            rows=self.state.rows - first,
            arrived=arrived,
            dates=(own["date"].min(), own["date"].max()),
            time=own["time"].median() if own["time"].notna().any() else None,
            **known,
        )
        cohorts.append(cohort)
        self._records = []

    def cohorts_of(self, rows: Ints) -> Iterator[tuple[Cohort, Ints]]:
        """Give each closed cohort that has some of these rows, with their positions among them."""
        ends = [cohort.first_row + cohort.rows for cohort in self.state.cohorts]
        numbers = pd.Series(np.searchsorted(ends, rows, "right"))
        for number, positions in numbers.groupby(numbers).indices.items():
            if number < len(ends):
                yield self.state.cohorts[number], positions

    def write_log(self) -> None:
        """Write the entries that have been added, and merge small files so that few are read."""
        log = self.state.log
        if self._entries:
            log.append(self._log_file(self._entries, 0))
            self._entries = []
        while (
            len(last := log[-_MERGED_FILES:]) == _MERGED_FILES
            and len({each.merges for each in last}) == 1
            and sum(each.entries for each in last) <= _MOST_ENTRIES
        ):
            tables = [self.storage.read_table(each.file) for each in last]
            self._outdated += [each.file for each in last]
            log[-_MERGED_FILES:] = [self._log_file(tables, last[0].merges + 1)]

    def _log_file(self, tables: list[pa.Table], merges: int) -> LogFile:
        table = pa.concat_tables(tables)
        rows = pc.min_max(table["row"]).as_py()
        return LogFile(
            file=self.storage.add_table("log", table),
            entries=len(table),
            lowest_row=rows["min"],
            highest_row=rows["max"],
            merges=merges,
        )

    def find(self, column: str, values: Ints) -> pd.DataFrame:
        """Give every revision, oldest first, of the rows that ever had one of these values."""
        found = self._scan(column, values, self.state.log, ["row"])
        return self.revisions(found["row"].unique())

    def revisions(self, rows: Ints) -> pd.DataFrame:
        """Give every revision of these rows, oldest first."""
        files = [
            each
            for each in self.state.log
            if ((rows >= each.lowest_row) & (rows <= each.highest_row)).any()
        ]
        return self._scan("row", rows, files, ENTRY.names)

    def _scan(
        self, column: str, values: Ints, files: list[LogFile], wanted: list[str]
    ) -> pd.DataFrame:
        sought, found = pd.Index(values).unique(), [ENTRY.empty_table().select(wanted)]

        def hits(table: pa.Table) -> pa.Array:
            return pa.array(sought.get_indexer(table[column].to_numpy()) >= 0)

        for each in files if len(sought) else ():
            if (mask := hits(self.storage.read_table(each.file, [column]))).true_count:
                found.append(self.storage.read_table(each.file, wanted).filter(mask))
        found += [table.select(wanted).filter(hits(table)) for table in self._entries]
        return pa.concat_tables(found).to_pandas()

    def records(self, entries: pd.DataFrame) -> pd.DataFrame:
        """Give the record of each entry, in their order, with its ``outcome``."""
        parts = []
        for number, rows in entries.groupby("cohort")["row"]:
            closed = number < len(self.state.cohorts)
            stored = (
                self._frame(self.state.cohorts[number].file) if closed else self._open_records()
            )
            parts.append(_rows_of(stored, rows))
        records = parts[0] if len(parts) == 1 else _rows_of(pd.concat(parts), entries["row"])
        return records.assign(outcome=entries["outcome"].array)

    def read(self, cohorts: Iterable[Cohort]) -> Iterator[tuple[Cohort, pd.DataFrame]]:
        """Give the latest records of one cohort after another, and hold only a few in memory."""
        waiting = [cohort for cohort in cohorts if cohort.rows]
        while waiting:
            count = 1 + np.searchsorted(np.cumsum([each.rows for each in waiting]), _ROWS_AT_ONCE)
            batch, waiting = waiting[:count], waiting[count:]
            spans = tuple((each.first_row, each.rows) for each in batch)
            found = self._read_spans(spans)
            yield from ((each, found[each.first_row]) for each in batch if each.first_row in found)

    def _records_of_spans(self, spans: tuple[tuple[int, int], ...]) -> dict[int, pd.DataFrame]:
        rows = np.concatenate([np.arange(first, first + count) for first, count in spans])
        entries = latest(self.revisions(rows))
        bounds = {first: entries["row"].searchsorted([first, first + n]) for first, n in spans}
        return {first: self.records(entries[a:b]) for first, (a, b) in bounds.items() if b > a}

    def pending(self, kind: Pending) -> pd.DataFrame | None:
        """Give the outcomes that are ``waiting`` or the rows that are ``held``, if any."""
        return self._frame(name) if (name := getattr(self.state, kind)) else None

    def keep_pending(self, kind: Pending, frame: pd.DataFrame) -> None:
        """Replace the outcomes that are ``waiting`` or the rows that are ``held``."""
        self._outdated += filter(None, [getattr(self.state, kind)])
        name = self.storage.add_table(kind, _arrow(frame)) if len(frame) else None
        setattr(self.state, kind, name)

    def is_forgotten(self, ids: pd.Series) -> Flags:
        """Flag the ids that have been erased."""
        if not self.state.forgotten:
            return np.zeros(len(ids), bool)
        forgotten = np.array(self.state.forgotten, np.uint64)
        alike, exactly = (np.isin(self._salted(ids, exact), forgotten) for exact in (False, True))
        return alike | exactly

    def forget(self, id: str) -> tuple[int, list[str]]:
        """Erase an id for good. Count its rows and waiting outcomes, and name their sources.

        Files are removed last, and every one that the state does not list goes. So a rerun ends
        what a kill has left.
        """
        state, revisions = self.state, self._bar(id)
        erased, rows = revisions["row"].nunique(), pa.array(revisions["row"])
        sources = {*revisions["source"], *revisions["outcome_source"]}
        cohorts = [state.cohorts[number] for number in revisions["cohort"].unique()]
        files: list[Cohort | LogFile] = [*cohorts, *state.log]
        for stored in files:
            table = self.storage.read_table(stored.file)
            if len(rest := table.filter(pc.invert(pc.is_in(table["row"], rows)))) < len(table):
                stored.file = self.storage.add_table(stored.file.partition("/")[0], rest)
        for cohort, _ in self.cohorts_of(rows.to_numpy()):
            cohort.tallied, cohort.tallies, cohort.known, cohort.mature = False, [], 0, 0
        for kind in get_args(Pending):
            if (frame := self.pending(kind)) is not None:
                erased += (is_own := self.is_forgotten(frame["id"])).sum()
                sources |= {*frame[is_own].get("source", ())}
                self.keep_pending(kind, frame[~is_own])
        quoted = re.compile(re.escape(listing([id])), re.IGNORECASE)  # As an alert's example.
        for incident in state.incidents.values():
            incident.detail = quoted.sub("an erased id", incident.detail)
        for message in state.outbox:
            message.text = quoted.sub("an erased id", message.text)
        self._read_spans.cache_clear()
        for _ in range(2):  # The state before the last is kept too.
            self.save()
        listed = {state.waiting, state.held, *(each.file for each in state.cohorts)}
        listed |= {each.file for each in state.log}
        for name in set(self.storage.tables()) - listed:
            self.storage.discard(name)
        places = (place for place, each in state.sources.items() if each.number in sources)
        return int(erased), [place.partition(":")[2] for place in places]

    def _bar(self, id: str) -> pd.DataFrame:
        """Keep an id out from now on, and give the revisions of its rows.

        Ids that differ only in case or in zeros are one customer, unless the history has both.
        """
        ids, forgotten = pd.Series([id], dtype="str"), self.state.forgotten
        revisions = self.find("key", key_of(ids))
        own = revisions["spelling"] == hashes(ids)[0]
        is_rerun = int(self._salted(ids, exact=True)[0]) in forgotten
        exact = is_rerun or revisions["spelling"].nunique() > 1
        if exact and not (is_rerun or own.any()):
            raise InputError(f"Several ids are like {id!r}, and none is exactly that. Name one.")
        self.state.forgotten = sorted({*forgotten, int(self._salted(ids, exact)[0])})
        return revisions[own] if exact else revisions

    def _salted(self, ids: pd.Series, exact: bool) -> Ints:
        keys = hashes(ids) if exact else key_of(ids)
        return hashes(pd.DataFrame({"key": keys, "salt": self.state.salt ^ exact}))

    def _frame(self, name: str) -> pd.DataFrame:
        return self.storage.read_table(name).to_pandas(use_threads=False)

    def _open_records(self) -> pd.DataFrame:
        return pd.concat(self._records, ignore_index=True)


def latest(revisions: pd.DataFrame) -> pd.DataFrame:
    """Keep the revision of each row that counts, in the order of the rows."""
    return revisions.drop_duplicates("row", keep="last").sort_values("row", ignore_index=True)


def _rows_of(records: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    """Pick the last record of each of these rows, in their order."""
    numbers = records["row"]
    if not np.array_equal(numbers, rows):
        last = np.flatnonzero(~numbers.duplicated(keep="last"))
        records = records.iloc[last[pd.Index(numbers.iloc[last]).get_indexer(rows)]]
    return records.reset_index(drop=True)


def _arrow(frame: pd.DataFrame) -> pa.Table:
    mixed = {name: as_text(cells).array for name, cells in frame.items() if cells.dtype == object}
    return pa.Table.from_pandas(frame.assign(**mixed), preserve_index=False, nthreads=1)
