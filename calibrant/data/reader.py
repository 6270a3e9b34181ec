"""The one reader behind every command."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import pandas as pd

from calibrant.columns.cells import name_key, tidy
from calibrant.columns.notation import Notation, find_notation, holds_dates, with_dates
from calibrant.columns.table import Table, check_names, check_width
from calibrant.config import DataConfig
from calibrant.config.score import is_database
from calibrant.data import delimited, files, formats, workbooks
from calibrant.data.formats import Partition
from calibrant.data.layout import SAMPLE_ROWS, Grid, NoRows
from calibrant.errors import InputError

_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_table(options: DataConfig, expected: Sequence[str] = ()) -> Table:
    """Read the whole table at ``options.path``. ``expected`` names help to find its header."""
    source = _Source(options, expected)
    frames = list(source.frames())
    # Batches of a categorical column differ in their levels, which concat takes for plain values.
    frame = pd.concat(frames).astype(dict.fromkeys(frames[0].select_dtypes("category"), "category"))
    return source.table(frame, find_notation(frame, options, source.separator))


def read_batches(
    options: DataConfig,
    expected: Sequence[str] = (),
    partition: Partition | None = None,
    notation: Notation | None = None,
) -> Iterator[Table]:
    """Read the table in batches of bounded size, all in one notation.

    To read one of `find_partitions` alone, give it with the table's `read_notation`.
    """
    source = _Source(options, expected, partition)
    dated = bool(notation and (notation.columns["slashed"] or notation.columns["dotted"]))
    # Staying a batch ahead gives the last one the notes on the end of the file.
    for frame, following in pairwise(chain(source.frames(), [None])):
        notation = notation or find_notation(frame, options, source.separator)
        if not dated and (dated := holds_dates(frame)):
            # The last row may be the one that shows whether the day comes first.
            is_whole = following is None and partition is None
            rest = [frame] if is_whole else _Source(options, expected).frames()
            notation = with_dates(notation, rest)
        yield source.table(frame, notation)


def find_partitions(options: DataConfig) -> list[Partition]:
    """List the parts of a table that can be read apart. Only Parquet has any."""
    if not options.path or is_database(options.path):
        return []
    parts = files.parquet_parts(files.path_at(options.path))
    for part in parts:
        files.check_file(part)
    return list(formats.parquet_partitions(parts))


def read_notation(options: DataConfig) -> Notation:
    """Give the notation in which `read_batches` starts to read the table."""
    return next(read_batches(options)).notation


class _Source:
    """A source tells its format by its content, and reads itself once."""

    def __init__(
        self, options: DataConfig, expected: Sequence[str], partition: Partition | None = None
    ) -> None:
        if not options.path:
            raise InputError("Name a table to read, or a config that sets data.path.")
        self._options, self._expected, self._location = options, expected, options.path
        self._partition = partition
        self.origin = "The query" if is_database(options.path) else Path(options.path).name
        self.separator: str | None = None
        self._notes: list[str] = []
        self._read_as, self._typed = "", True

    def frames(self) -> Iterator[pd.DataFrame]:
        rows = self._partition.first_row if self._partition else 0
        for frame in self._open():
            frame.columns = [tidy(name) for name in frame.columns]
            check_names(frame.columns, self.origin)
            check_width(frame.shape[1], self.origin)
            yield frame.set_axis(pd.RangeIndex(rows, rows := rows + len(frame)))
        if not rows and not self._partition:
            raise NoRows(f"{self.origin} has no rows.")

    def table(self, frame: pd.DataFrame, notation: Notation) -> Table:
        notes = tuple(self._notes)
        return Table(frame, self.origin, notation, notes, self._read_as, self._typed)

    def _open(self) -> Iterator[pd.DataFrame]:
        if is_database(self._location):
            return formats.sql_batches(self._location, self._options.query)
        if partitions := [self._partition] if self._partition else find_partitions(self._options):
            return chain.from_iterable(each.frames() for each in partitions)
        files.check_file(path := files.path_at(self._location))
        if not path.stat().st_size:
            raise NoRows(f"{path} is empty.")
        if files.starts_with(path, b"SQLite format"):
            if not isinstance(path, Path):
                raise InputError(f"SQLite cannot open {path} in its bucket. Download it first.")
            return formats.sql_batches(self._location, self._options.query)
        return self._open_sheet(path) if workbooks.is_workbook(path) else self._open_text(path)

    def _open_sheet(self, path: files.File) -> Iterator[pd.DataFrame]:
        sheet, cells = workbooks.read_sheet(path, self._options, self._notes)
        self._read_as, self._typed = f"Read the sheet {sheet!r}.", False
        rows = list(enumerate(cells, 1))
        top = rows[self._options.skip_rows :]
        grid = Grid(top, self.origin, self._options, self._expected, self._notes)
        dropped = set(map(name_key, self._options.drop))
        used = [name for name in grid.names if name_key(name) not in dropped]
        for frame in grid.body([grid.frame_of(rows[grid.first_line - 1 :])]):
            workbooks.refuse_unsaved(frame[used], self.origin)
            yield frame

    def _open_text(self, path: files.File) -> Iterator[pd.DataFrame]:
        options = self._options
        sample, encoding = files.sample_text(path, options.encoding)
        if not options.encoding and not encoding.startswith("utf"):
            self._notes.append(
                f"The encoding is guessed to be {encoding}. If letters look wrong, set "
                "data.encoding: cp1252 is usual in Western Europe and the Americas."
            )
        # A stray line above JSON lines is to be refused as JSON, and not as a table's.
        if _JSON.match(sample) or (path.suffix in (".jsonl", ".ndjson") and '\n{"' in sample):
            with files.open_text(path, encoding, longest=files.MAX_BYTES) as read:
                yield from formats.json_batches(iter(read, ""), self.origin)
            return
        declared = delimited.DECLARED.match(sample)
        skipped = options.skip_rows or int(bool(declared))
        separator = options.separator or (declared[1] if declared else None)
        top = "\n".join(sample.splitlines()[skipped:][:SAMPLE_ROWS])
        self.separator = separator = separator or delimited.find_separator(top)
        dialect = delimited.Dialect(separator, self.origin)
        with files.open_text(path, encoding) as read:
            rows = dialect.top(read, skipped + 1)
            grid = Grid(rows, self.origin, options, self._expected, self._notes)
        named = delimited.SEPARATORS.get(separator, repr(separator))
        self._read_as, self._typed = f"Read as {named}-separated {encoding} text.", False
        with files.open_text(path, encoding) as read:
            yield from grid.body(dialect.frames(read, grid))
