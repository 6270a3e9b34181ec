"""This module splits text whose cells are separated by commas, semicolons, tabs, bars or spaces.

pyarrow splits each block of lines that is regular. Python's csv module, which is slower but takes
rows of any length, splits the top of the file and any other block.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import length_hint

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calibrant.data.files import MAX_LINE, Read
from calibrant.data.layout import Grid, Row, Rows
from calibrant.errors import InputError

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
DECLARED = re.compile(r'"?sep=(.)"?[^\S\r\n]*(?:[\r\n]|$)', re.IGNORECASE)
"""Excel takes a file's separator from a first line like this."""
_CELL_CHARACTERS = 6

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def find_separator(lines: list[str]) -> str:
    """Find the separator that gives most lines as many cells. Ties go to the rarer one."""

    def regularity(separator: str) -> float:
        widths: Counter[int] = Counter()
        with suppress(InputError):  # The sample may end inside a quoted cell.
            widths.update(len(row) for _, row in split_lines(lines, separator, ""))
        agreeing = max((rows for width, rows in widths.items() if width > 1), default=0)
        return agreeing / 2 if separator == " " else agreeing  # Spaces also stand between words.

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best) else ","


def split_lines(lines: Iterable[str], separator: str, origin: str, first: int = 1) -> Rows:
    """Give each row with the numbers of its lines. Skip blank lines, and read no line ahead."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    past_the_end = iter([""])  # A row takes this line in only if one of its quotes is open.
    reader = csv.reader(chain(lines, past_the_end), delimiter=separator, skipinitialspace=True)
    line = first
    try:
        for row in reader:
            span = range(line, first + reader.line_num)
            if row and not length_hint(past_the_end):
                raise csv.Error("a quote is opened and never closed")
            if row:
                yield span, row
            line = span.stop
    except csv.Error as error:
        raise InputError(f"{origin}, line {line} cannot be read: {error}.") from None


def split_batches(read: Read, separator: str, grid: Grid) -> Iterator[pd.DataFrame]:
    """Split a file's lines from the grid's first row on. Each frame's index is of line numbers."""
    first, rest = grid.first_line, iter(read, "")
    for _ in range(first - 1):
        read()
    while block := read(grid.batch_rows * len(grid.names) * _CELL_CHARACTERS):
        if (frame := _split_regular(block, separator, grid.names)) is not None:
            yield frame.set_axis(pd.RangeIndex(first, first + len(frame)))
            first += max(block.count("\n"), len(frame))
            continue
        lines, rows = io.StringIO(block, newline="").readlines(), []
        end = first + len(lines)
        for span, row in split_lines(chain(lines, rest), separator, grid.origin, first):
            rows.append((span, row))
            if len(span) > 1 and _holds_rows(row, separator):
                grid.long_cells.append(span)
            if (first := span.stop) >= end:  # A quoted cell may go on past the block.
                break
        yield grid.frame_of(rows)


def _holds_rows(row: Row, separator: str) -> bool:
    """Tell whether a cell has a row's worth of separators, as it has between two stray quotes."""
    return any(cell.count(separator) >= len(row) - 1 for cell in row)


def _split_regular(block: str, separator: str, names: list[str]) -> pd.DataFrame | None:
    """Split lines that are each one full row, with no space before a quote. Else give None."""
    text = block.rstrip("\r\n") + "\n"
    if separator == " " or not separator.isascii() or ('"' in text and ' "' in text):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n") or table[-1][-1].as_py().endswith("\n"):
        return None
    if " " in text:
        table = pa.table([pc.ascii_ltrim(cells, " ") for cells in table.columns], names)
    return table.to_pandas()
