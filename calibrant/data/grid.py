"""Finding the table in rows of cells: below any title, above any footer, with or without names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import pandas as pd

from calibrant.config import DataConfig
from calibrant.data.cells import BLANK_WORDS, name_key, tidy, value_key
from calibrant.data.dates import is_date
from calibrant.data.numbers import is_number
from calibrant.data.table import BATCH_CELLS, check_names
from calibrant.errors import InputError, counted

Row = list[str]
SAMPLE_ROWS = 60
_MOST_TITLE_ROWS = 20
_TOTALS = {"total", "totals", "grand total", "sum"}
_UNIT = re.compile(r"[(\[].*[)\]]|[^\d]{0,12}")


class Grid:
    """Turns numbered rows of text into batches of named columns, and notes what it passed over.

    ``expected`` are the column names of the training table, when there is one.
    """

    def __init__(
        self,
        rows: Iterator[tuple[int, Row]],
        origin: str,
        options: DataConfig,
        expected: Sequence[str] = (),
    ) -> None:
        self.origin = origin
        self.notes: list[str] = []
        rows = (numbered for numbered in rows if "".join(numbered[1]).strip())
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            raise InputError(f"{origin} is empty.")
        cells = [[cell.strip() for cell in row] for _, row in sample]
        known = {name_key(name) for name in (*expected, options.target) if name}
        start = 0 if options.skip_rows is not None else _table_start(cells, known)
        if start:
            self.notes.append(f"Skipped {counted(start, 'title row')} (data.skip_rows decides).")
        named = _is_header(cells[start:], known) if options.header is None else options.header
        self._header = sample[start][1] if named else None
        self.names = self._column_names(cells[start:], options)
        start += named
        if named and _is_units_row(cells[start:]):
            self.notes.append(f"Skipped line {sample[start][0]}, which holds units.")
            start += 1
        self._rows = chain(sample[start:], rows)

    def _column_names(self, rows: list[Row], options: DataConfig) -> list[str]:
        width = max(_used_width(row) for row in rows)
        if self._header is None:
            if options.columns and len(options.columns) - width not in (0, 1):
                raise InputError(
                    f"{self.origin} has {width} columns, "
                    f"but data.columns names {len(options.columns)}."
                )
            self.notes.append("The first row holds data, not names (data.header decides).")
            given = options.columns
        else:
            given = [tidy(name) for name in self._header[:width]]
            if len(rows) > 1 and all(_used_width(row) == len(given) + 1 for row in rows[1:]):
                given.insert(0, "")  # R writes row names without a heading.
            width = len(given)
        given = [*given, *[""] * width][:width]
        names = [name or f"column_{position}" for position, name in enumerate(given, 1)]
        check_names(names, self.origin)
        return names

    def batches(self) -> Iterator[pd.DataFrame]:
        rows = self._without_footer()
        size = max(1, BATCH_CELLS // len(self.names))
        while batch := [self._fitted(*row) for row in islice(rows, size)]:
            columns = zip(self.names, zip(*batch, strict=True), strict=True)
            yield pd.DataFrame({name: pd.array(cells, dtype="str") for name, cells in columns})

    def _without_footer(self) -> Iterator[tuple[int, Row]]:
        """Holds back rows that look like a footer until a row of data shows that they are none."""
        held: list[tuple[int, Row]] = []
        for line, row in self._rows:
            if row == self._header:  # Files that were joined end to end.
                continue
            if row[0].strip(" :").casefold() in _TOTALS or (len(row) == 1 and len(self.names) > 2):
                held.append((line, row))
                continue
            yield from held
            held.clear()
            yield line, row
        if len(held) > 3:
            yield from held
        elif held:
            self.notes.append(f"Skipped a footer from line {held[0][0]}: {held[0][1][0][:40]!r}.")

    def _fitted(self, line: int, row: Row) -> Row:
        width = len(self.names)
        if len(row) == width:
            return row
        if _used_width(row) > width or len(row) < width:
            raise InputError(
                f"{self.origin}, line {line} has {counted(len(row), 'cell')}, but the table has "
                f"{width} columns. Mend the line, or set data.separator or data.skip_rows."
            )
        return row[:width]


def _used_width(row: Row) -> int:
    return next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _table_start(rows: list[Row], known: set[str]) -> int:
    """The header, or else the first row of data."""
    top = rows[:_MOST_TITLE_ROWS]
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    fullest = max(map(_filled, rows))
    full = [
        at for at, row in enumerate(top) if len(row) >= width - 1 and _filled(row) * 2 > fullest
    ]
    matches = [sum(name_key(cell) in known for cell in top[at]) for at in full]
    if any(matches):
        return full[matches.index(max(matches))]
    start = full[0] if full else 0
    # Of several rows of words above the values, the last full one holds the names.
    while (
        start + 2 < len(rows)
        and (len(rows[start]) < width or not any(map(_is_value, rows[start])))
        and _filled(rows[start + 1]) >= max(fullest, _filled(rows[start]))
        and len(set(rows[start + 1])) >= fullest
        and _words_above_values(rows[start + 1 :])
        and not _is_units_row(rows[start + 1 :], bracketed=True)
    ):
        start += 1
    return start


def _value_columns(rows: list[Row]) -> list[int]:
    """The positions at which these rows hold numbers or dates."""
    positions = []
    for position in range(max(map(len, rows), default=0)):
        cells = [row[position] for row in rows[:20] if position < len(row)]
        cells = [cell for cell in cells if cell and value_key(cell) not in BLANK_WORDS]
        if cells and sum(map(_is_value, cells)) >= 0.8 * len(cells):
            positions.append(position)
    return positions


def _above_values(rows: list[Row]) -> list[str]:
    """What the first row has in the columns where the others have numbers or dates."""
    cells = [rows[0][at] for at in _value_columns(rows[1:]) if at < len(rows[0])]
    return [cell for cell in cells if cell and value_key(cell) not in BLANK_WORDS]


def _words_above_values(rows: list[Row]) -> bool:
    cells = _above_values(rows)
    return bool(cells) and not any(map(_is_value, cells))


def _is_header(rows: list[Row], known: set[str]) -> bool:
    first = rows[0]
    if any(name_key(cell) in known for cell in first if not is_number(cell)):
        return True
    if len(first) > 2 and first[:-1] == [str(position) for position in range(len(first) - 1)]:
        return True  # The names that pandas gives.
    if cells := _above_values(rows):
        return not all(map(_is_value, cells))
    recurring = sum(
        any(row[at : at + 1] == [cell] for row in rows[1:]) for at, cell in enumerate(first)
    )
    return recurring * 2 <= len(first) and not (len(rows) == 1 and any(map(_is_value, first)))


def _is_units_row(rows: list[Row], bracketed: bool = False) -> bool:
    """Whether the first row has units where the others have numbers, and nothing elsewhere."""
    if len(rows) > 1 and not "".join(rows[0]).strip("-= "):  # No units, or a ruled line.
        return True
    if len(rows) < 3 or not _words_above_values(rows):
        return False
    cells = [cell for cell in rows[0] if cell]
    if all(cell[0] in "([" for cell in cells):
        return True
    only_above_values = len(cells) == len(_above_values(rows)) > 1
    return not bracketed and only_above_values and all(map(_UNIT.fullmatch, cells))
