"""Text whose cells are separated by commas, semicolons, tabs, bars or spaces, split by pyarrow."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calibrant.arrays import Flags, Ints
from calibrant.columns.table import BATCH_CELLS, check_width
from calibrant.data.files import MAX_LINE, Read
from calibrant.data.layout import Grid, Row, Rows
from calibrant.errors import InputError

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
DECLARED = re.compile(r'"?sep=(.)"?[^\S\r\n]*(?:[\r\n]|$)', re.IGNORECASE)
"""A first line from which Excel takes the file's separator."""
_CELL_CHARACTERS, _TOP_CHARACTERS = 6, 10_000
_SHEET_COLUMNS = 16_384
"""The most cells to which a spreadsheet pads a line."""
_QUOTED = r'("(?:[^"]++|"")*+"?)'
_Ragged = list[pyarrow.csv.InvalidRow]


def find_separator(text: str) -> str:
    """Find the separator that gives most lines as many cells. Ties go to the rarer one."""

    def regularity(separator: str) -> float:
        widths = Counter(row.actual_columns for row in Dialect(separator).parse(text, 1)[1])
        agreeing = max(widths.values(), default=0)
        return agreeing / 2 if separator == " " else agreeing  # Spaces also stand between words.

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best) else ","


@dataclass(frozen=True)
class Dialect:
    """The way in which a file's lines are split into cells."""

    separator: str
    origin: str = ""

    def top(self, read: Read, first: int) -> Rows:
        """Give the rows from line ``first`` on as lists, in which to look for the table."""
        for frame, ragged in self._blocks(read, first, 1, _TOP_CHARACTERS):
            yield from sorted([*zip(frame.index, frame.to_numpy().tolist(), strict=True), *ragged])

    def frames(self, read: Read, grid: Grid) -> Iterator[pd.DataFrame]:
        """Give the grid's rows in batches, indexed by their line numbers."""
        size = BATCH_CELLS * _CELL_CHARACTERS
        for frame, ragged in self._blocks(read, grid.first_line, len(grid.names), size):
            frame.columns = grid.names
            yield pd.concat([frame, grid.frame_of(ragged)]).sort_index() if ragged else frame

    def parse(self, text: str, width: int) -> tuple[pa.Table, _Ragged]:
        """Split the rows that have ``width`` cells, and list the others."""
        separator, names, ragged = self.separator, list(map(str, range(width))), []
        if separator == " ":
            padding = r"^ +| +(?= |$)"
            text = re.sub(rf"(?m)(?<!\S){_QUOTED}|{padding}", r"\1", text.replace("\t", " "))
        elif '"' in text and ' "' in text:  # To pyarrow, a quote after a space opens nothing.
            text = re.sub(rf"(?<![^{re.escape(separator)}\n]) *{_QUOTED}", r"\1", text)
        if not separator.isascii():
            text, separator = text.replace(separator, "\x1f"), "\x1f"

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(content := text.encode() + b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
            pyarrow.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
        columns = [pc.ascii_ltrim(cells, " ") for cells in table] if " " in text else table.columns
        if separator != self.separator:
            columns = [pc.replace_substring(cells, separator, self.separator) for cells in columns]
        return pa.table(columns, names), ragged

    def _blocks(
        self, read: Read, line: int, width: int, size: int
    ) -> Iterator[tuple[pd.DataFrame, Rows]]:
        """Give each block's rows of ``width`` cells and its other rows, from ``line`` on."""
        for _ in range(line - 1):
            read()
        unfinished = ""
        while len(unfinished) <= MAX_LINE and (more := read(size)):
            block = unfinished + more
            # The last row is an empty line of ours, unless an open quote has swallowed that.
            table, ragged = self.parse(text := block.rstrip("\n") + "\n", width)
            starts, regular = _first_lines(table, ragged, text)
            is_open = starts[-1] < text.count("\n")
            unfinished = block.split("\n", starts[-1])[-1] if is_open else ""
            lines = line + starts[:-1]
            frame = table[: regular[:-1].sum()].to_pandas().set_axis(lines[regular[:-1]])
            others = self._cells([row for row in ragged if row.number <= len(lines)])
            if width > 1 and (spanning := np.diff(starts)[regular[:-1]] > 1).any():
                self._refuse_swallowed_rows(frame[spanning])
            yield frame, [(lines[at], row) for at, row in others]
            line += block.count("\n") - unfinished.count("\n")
        if unfinished:
            raise InputError(
                f"{self.origin}, line {line} cannot be read: a quote is opened and never closed."
            )

    def _refuse_swallowed_rows(self, frame: pd.DataFrame) -> None:
        """Refuse a cell whose lines hold a row's separators each: two stray quotes enclose them."""
        separator, between = self.separator, frame.shape[1] - 1
        for line, *row in frame.itertuples() if separator != " " else ():
            for cell in (each for each in row if "\n" in each):
                breaks, inner = cell.count("\n"), cell.split("\n")[1:-1]
                bare = cell.count(separator) - cell.count(separator + " ")  # Prose has spaces.
                rows = sum(each.count(separator) == between for each in inner)
                is_exact = bare == breaks * between and (bare > 2 or cell[0] in (separator, "\n"))
                if is_exact or rows >= max(10, 0.9 * breaks):
                    raise InputError(
                        f"{self.origin}, line {line} opens a quote that runs to line "
                        f"{line + breaks}, and makes one cell of those rows. Remove the stray "
                        "quotes or, if it is one cell, save the table as Parquet or Excel."
                    )

    def _cells(self, ragged: _Ragged) -> Iterator[tuple[int, Row]]:
        """Split rows of any length, and give each with its position."""
        by_width = defaultdict(list)
        for row in ragged:
            by_width[row.actual_columns].append(row)
        for width, rows in by_width.items():
            if width > _SHEET_COLUMNS:
                check_width(width, self.origin)
            table, _ = self.parse("\n".join(row.text for row in rows), width)
            for row, *cells in zip(rows, *table.to_pydict().values(), strict=True):
                yield row.number - 1, cells


def _first_lines(table: pa.Table, ragged: _Ragged, text: str) -> tuple[Ints, Flags]:
    """Give each row's first line in the text, from 0, and whether the row is in ``table``."""
    regular = np.ones(len(table) + len(ragged), bool)
    regular[[row.number - 1 for row in ragged]] = False
    lines = np.ones(len(regular), int)
    if len(regular) <= text.count("\n"):
        lines[regular] += sum(pc.count_substring(cells, "\n").to_numpy() for cells in table)
        lines[~regular] = [1 + row.text.count("\n") for row in ragged]
    return np.cumsum(lines) - lines, regular
