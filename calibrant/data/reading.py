"""The one reader behind every command."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from calibrant.config import DataConfig
from calibrant.data import files, formats
from calibrant.data.cells import tidy
from calibrant.data.delimited import SEPARATORS, find_separator, split_lines
from calibrant.data.grid import SAMPLE_ROWS, Grid, Row
from calibrant.data.notation import find_notation
from calibrant.data.table import Table, check_names
from calibrant.errors import InputError

_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


class NoRows(InputError):
    """The source is readable but holds no rows, which for a night's data is no fault."""


def read_table(options: DataConfig, expected: Sequence[str] = ()) -> Table:
    """The whole table at ``options.path``. ``expected`` column names help to find its header."""
    batches = list(read_batches(options, expected))
    frame = pd.concat([batch.frame for batch in batches])
    return replace(batches[-1], frame=frame)


def read_tables(options: DataConfig, expected: Sequence[str], problems: list[str]) -> list[Table]:
    """Every table in a folder, pattern, file or query that has rows.

    One bad file among several adds to ``problems``, so that it does not block the others for good.
    """
    location = options.path or ""
    paths = [location] if "://" in location else list(map(str, files.find_files(location)))
    tables = []
    for path in paths:
        try:
            tables.append(read_table(options.model_copy(update={"path": path}), expected))
        except NoRows:
            continue
        except InputError as error:
            if path == location:
                raise
            problems.append(str(error))
    return tables


def read_batches(options: DataConfig, expected: Sequence[str] = ()) -> Iterator[Table]:
    """The table in batches of bounded size, all in the notation of the first."""
    source = _Source(options, expected)
    notation, rows = None, 0
    for frame in source.frames:
        frame.columns = [tidy(name) for name in frame.columns]
        check_names(frame.columns, source.origin)
        frame.index = pd.RangeIndex(rows, rows := rows + len(frame))
        notation = notation or find_notation(frame, options, source.separator)
        yield Table(frame, source.origin, notation, tuple(source.notes), source.read_as, False)
    if not rows:
        raise NoRows(f"{source.origin} has no rows.")


class _Source:
    """Tells a source's format by its content, and opens it."""

    def __init__(self, options: DataConfig, expected: Sequence[str]) -> None:
        if not options.path:
            raise InputError("Name a table to read, or a config that sets data.path.")
        self._options, self._expected = options, expected
        self.separator: str | None = None
        self.notes: list[str] = []
        self.read_as = ""
        if "://" in options.path:
            self.origin = "The query"
            self.frames = formats.sql_batches(options.path, options.query)
        else:
            path = Path(options.path)
            self.origin = path.name
            self.frames = self._open_file(path)

    def _open_file(self, path: Path) -> Iterator[pd.DataFrame]:
        files.check_file(path)
        with path.open("rb") as file:
            start = file.read(16)
        if not start:
            raise NoRows(f"{path} is empty.")
        if start.startswith(b"PAR1"):
            return formats.parquet_batches(path)
        if start.startswith(b"SQLite format"):
            return formats.sql_batches(f"sqlite:///{path}", self._options.query)
        if formats.is_workbook(path, start):
            sheet, rows = formats.sheet_rows(path, self._options.sheet)
            return self._frames(rows, f"Read the sheet {sheet!r}.")
        return self._open_text(path)

    def _open_text(self, path: Path) -> Iterator[pd.DataFrame]:
        encoding = self._options.encoding or files.find_encoding(path)
        lines = files.read_lines(path, encoding)
        skipped = self._options.skip_rows or 0
        sample = list(islice(lines, skipped + SAMPLE_ROWS))
        if _JSON.match("".join(sample[:3])):
            return formats.json_batches(chain(sample, lines), self.origin)
        self.separator = self._options.separator or find_separator(sample[skipped:])
        rows = split_lines(chain(sample, lines), self.separator, self.origin)
        parted = SEPARATORS.get(self.separator, repr(self.separator))
        return self._frames(rows, f"Read as {encoding} text, parted by {parted}.")

    def _frames(self, rows: Iterator[tuple[int, Row]], how: str) -> Iterator[pd.DataFrame]:
        skipped = self._options.skip_rows or 0
        rows = (row for row in rows if row[0] > skipped)
        grid = Grid(rows, self.origin, self._options, self._expected)
        self.notes, self.read_as = grid.notes, how
        return grid.batches()
