"""A model's history is a keyed, append-only table, of which a night reads only what it needs.

Every scored row has a number for good. Its cells and probabilities, its *record*, lie in the file
of its cohort. The *log* has a small entry for each revision of a row or of its outcome, and the
last entry counts. No file ever changes, and nothing counts until `History.save` points at a state
that lists it, so a night that dies leaves the history as it was.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calibrant.arrays import Ints
from calibrant.columns.cells import as_text
from calibrant.monitoring.history.state import Cohort, Segment
from calibrant.monitoring.history.storage import Storage

NOWHERE = -1
"""This stands for no row, and for no source."""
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
_MERGED_SEGMENTS, _MOST_ENTRIES = 8, 1_000_000
_ROWS_AT_ONCE = 100_000


class History:
    """This is a history as it was last saved, with whatever has been added since."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.state = storage.read_state()
        self._entries: list[pa.Table] = []
        self._records: list[pd.DataFrame] = []
        self._outdated: list[str] = []
        # Several checks read tonight's cohorts, one after the other.
        self._read_spans = lru_cache(1)(self._records_of_spans)
        self.misread = False
        """Whether any record of the open cohort was misread."""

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

    def close_cohort(self, arrived: datetime) -> None:
        """Write the records that have been added as one cohort."""
        if not self._records:
            return
        records, cohorts = self._open_records(), self.state.cohorts
        first = cohorts[-1].first_row + cohorts[-1].rows if cohorts else 0
        cohorts.append(
            Cohort(
                file=self.storage.add_table("rows", _arrow(records)),
                first_row=first,
                rows=self.state.rows - first,
                arrived=arrived,
                misread=self.misread,
                broken=self.misread,
                dates=(records["date"].min(), records["date"].max()),
            )
        )
        self._records, self.misread = [], False

    def cohorts_of(self, rows: Ints) -> Iterator[tuple[Cohort, int]]:
        """Give each closed cohort that has some of these rows, with how many."""
        ends = [cohort.first_row + cohort.rows for cohort in self.state.cohorts]
        numbers, counts = np.unique(np.searchsorted(ends, rows, "right"), return_counts=True)
        for number, count in zip(numbers, counts.tolist(), strict=True):
            if number < len(ends):
                yield self.state.cohorts[number], count

    def write_log(self) -> None:
        """Write the entries that have been added, and merge small files so that few are read."""
        log = self.state.log
        if self._entries:
            log.append(self._segment(self._entries, 0))
            self._entries = []
        while (
            len(last := log[-_MERGED_SEGMENTS:]) == _MERGED_SEGMENTS
            and len({segment.merges for segment in last}) == 1
            and sum(segment.entries for segment in last) <= _MOST_ENTRIES
        ):
            tables = [self.storage.read_table(segment.file) for segment in last]
            self._outdated += [segment.file for segment in last]
            log[-_MERGED_SEGMENTS:] = [self._segment(tables, last[0].merges + 1)]

    def _segment(self, tables: list[pa.Table], merges: int) -> Segment:
        table = pa.concat_tables(tables)
        rows = pc.min_max(table["row"]).as_py()
        return Segment(
            file=self.storage.add_table("log", table),
            entries=len(table),
            lowest_row=rows["min"],
            highest_row=rows["max"],
            merges=merges,
        )

    def find(self, column: str, values: Ints) -> pd.DataFrame:
        """Give every revision, oldest first, of the rows that ever had one of these values."""
        rows = self._scan(column, values, self.state.log, ["row"])["row"]
        return self.revisions(rows.unique())

    def revisions(self, rows: Ints) -> pd.DataFrame:
        """Give every revision of these rows, oldest first."""
        segments = [
            segment
            for segment in self.state.log
            if ((rows >= segment.lowest_row) & (rows <= segment.highest_row)).any()
        ]
        return self._scan("row", rows, segments, ENTRY.names)

    def _scan(
        self, column: str, values: Ints, segments: list[Segment], wanted: list[str]
    ) -> pd.DataFrame:
        sought, found = pd.Index(values).unique(), [ENTRY.empty_table().select(wanted)]

        def hits(table: pa.Table) -> pa.Array:
            return pa.array(sought.get_indexer(table[column].to_numpy()) >= 0)

        for segment in segments if len(sought) else ():
            if (mask := hits(self.storage.read_table(segment.file, [column]))).true_count:
                found.append(self.storage.read_table(segment.file, wanted).filter(mask))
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
            yield from zip(batch, self._read_spans(spans), strict=True)

    def _records_of_spans(self, spans: tuple[tuple[int, int], ...]) -> list[pd.DataFrame]:
        rows = np.concatenate([np.arange(first, first + count) for first, count in spans])
        entries = latest(self.revisions(rows))
        starts = entries["row"].searchsorted([first for first, _ in spans])
        return [
            self.records(entries[start : start + count])
            for start, (_, count) in zip(starts, spans, strict=True)
        ]

    def waiting(self) -> pd.DataFrame | None:
        """Give the outcomes that have no row yet, if there are any."""
        return self._frame(self.state.waiting) if self.state.waiting else None

    def keep_waiting(self, outcomes: pd.DataFrame) -> None:
        """Let these be the outcomes that have no row yet."""
        self._outdated += filter(None, [self.state.waiting])
        self.state.waiting = None
        if len(outcomes):
            self.state.waiting = self.storage.add_table("waiting", _arrow(outcomes))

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
