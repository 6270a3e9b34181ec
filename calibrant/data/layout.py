"""Where the table lies in rows of cells: below any title and units, above any footer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calibrant.columns.cells import BLANK_WORDS, name_key, tidy, value_key
from calibrant.columns.dates import is_date
from calibrant.columns.notation import Notation
from calibrant.columns.numbers import is_number, read_numbers
from calibrant.columns.table import check_names, check_width
from calibrant.config import DataConfig
from calibrant.errors import InputError, counted

Row = list[str]
_MOST_TITLE_ROWS = 20
_TOTALS = {"total", "totals", "grand total", "sum"}
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°$€£¥/²³].*|[kcmµun]?[glmsvwaj]|[kmgh]?(hz|pa|wh|b)|mmhg|bpm|ppm|lbs?|oz|ft|in"
    r"|h|d|(year|yr|month|week|day|hour|hr|min|minute|sec|second|unit|point|dollar|euro)s?"
    r"|percent|count|usd|eur|gbp|chf|jpy",
    re.IGNORECASE,
)
_ERRORS = [word.upper() for word in BLANK_WORDS if word.startswith("#")]


class NoRows(InputError):
    """The source is readable but holds no rows, which for a night's data is no fault."""


def used_width(row: Row) -> int:
    """Count a row's cells up to the last that is filled."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def table_start(rows: list[Row], known: set[str]) -> int:
    """Find the header, or else the first row of data."""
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
        and not is_units_row(rows[start + 1 :], bracketed=True)
    ):
        start += 1
    return start


def _value_columns(rows: list[Row]) -> list[int]:
    """Find the positions at which these rows hold numbers or dates."""
    positions = []
    for position in range(max(map(len, rows), default=0)):
        cells = [row[position] for row in rows[:20] if position < len(row)]
        cells = [cell for cell in cells if cell and value_key(cell) not in BLANK_WORDS]
        if cells and sum(map(_is_value, cells)) >= 0.8 * len(cells):
            positions.append(position)
    return positions


def _above_values(rows: list[Row]) -> list[str]:
    """Give what the first row has in the columns where the others have numbers or dates."""
    cells = [rows[0][at] for at in _value_columns(rows[1:]) if at < len(rows[0])]
    return [cell for cell in cells if cell and value_key(cell) not in BLANK_WORDS]


def _words_above_values(rows: list[Row]) -> bool:
    cells = _above_values(rows)
    return bool(cells) and not any(map(_is_value, cells))


def is_header(rows: list[Row], known: set[str]) -> bool:
    """Tell whether the first row holds names. ``known`` are the keys of those that it may."""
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


def is_units_row(rows: list[Row], bracketed: bool = False) -> bool:
    """Tell whether the first row has units where the others have numbers, and nothing elsewhere."""
    if len(rows) > 1 and not "".join(rows[0]).strip("-= "):  # No units, or a ruled line.
        return True
    if len(rows) < 3 or not _words_above_values(rows):
        return False
    cells = [cell for cell in rows[0] if cell]
    if all(cell[0] in "([" for cell in cells):
        return True
    only_above_values = len(cells) == len(_above_values(rows)) + cells.count("-") > 1
    return not bracketed and only_above_values and any(map(_UNIT.fullmatch, cells))


def may_be_footer(row: Row, width: int) -> bool:
    """Tell whether a row starts with a word like "Total", or is a lone remark."""
    return row[0].strip(" :").casefold() in _TOTALS or (len(row) == 1 and width > 2)


def is_footer(row: Row, above: pd.DataFrame, whole: bool) -> bool:
    """Tell a row of totals from a row of data whose category is "Total".

    ``above`` holds the rows of data before it: all of them if ``whole``, and else the latest.
    """
    values = _value_columns(above.head(20).to_numpy().tolist())
    filled = [at for at, cell in enumerate(row) if at and cell.strip()]
    if len(row) < above.shape[1] or 0 in values or (len(row) > 1 and not filled):
        return True
    words = [at for at in range(1, len(row)) if at not in values and above.iloc[:, at].any()]
    if any(at in words and not Notation().is_blank(row[at]) for at in filled):
        return False
    if words or (len(above) >= 20 and above.iloc[:, 0].is_unique):
        return True
    columns = [pd.concat([above.iloc[:, at], pd.Series([row[at]])]) for at in filled]
    numbers = [read_numbers(cells, Notation())[0] for cells in columns]
    sums = [(abs(each[-1]), abs(np.nansum(each[:-1]))) for each in numbers]
    adding = sum(0.99 * rest <= last and (last <= 1.01 * rest or not whole) for last, rest in sums)
    return adding * 2 > len(sums)


Rows = Iterable[tuple[int, Row]]
"""Rows, each with the number of its first line."""
SAMPLE_ROWS = 60
_MOST_FOOTER_ROWS = 3


class Grid:
    """A grid knows from a file's first rows where its table starts and what its columns are.

    ``expected`` are the column names of the training table, when there is one. Whatever the grid
    passes over, it adds to ``notes``.
    """

    def __init__(
        self, top: Rows, origin: str, options: DataConfig, expected: Sequence[str], notes: list[str]
    ) -> None:
        self.origin, self.notes = origin, notes
        sample = []
        for line, row in islice((each for each in top if "".join(each[1]).strip()), SAMPLE_ROWS):
            check_width(used_width(row), origin)
            sample.append((line, row))
        if not sample:
            raise InputError(f"{origin} is empty.")
        cells = [[cell.strip() for cell in row] for _, row in sample]
        known = {name_key(name) for name in (*expected, options.target) if name}
        start = 0 if options.skip_rows is not None else table_start(cells, known)
        if start:
            notes.append(f"Skipped {counted(start, 'title row')} (data.skip_rows decides).")
        named = is_header(cells[start:], known) if options.header is None else options.header
        self._header = sample[start][1] if named else None
        self.names = self._column_names(cells[start:], options)
        # A word that the user calls a blank is no unit.
        blanks = set(map(value_key, options.missing or ()))
        below = cells[start + 1 :]
        if named and is_units_row(below) and not blanks & set(map(value_key, below[0])):
            start += 1
            notes.append(f"Skipped line {sample[start][0]}, which holds units.")
        if start + named == len(sample):
            raise NoRows(f"{origin} has no rows.")
        self.first_line = sample[start + named][0]

    def _column_names(self, rows: list[Row], options: DataConfig) -> list[str]:
        width = max(used_width(row) for row in rows)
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
            if len(rows) > 1 and all(used_width(row) == len(given) + 1 for row in rows[1:]):
                given.insert(0, "")  # R writes row names without a heading.
            width = len(given)
        given = [*given, *[""] * width][:width]
        names = [name or f"column_{position}" for position, name in enumerate(given, 1)]
        check_names(names, self.origin)
        return names

    def frame_of(self, rows: Rows) -> pd.DataFrame:
        """Put rows in a frame by line number. A short one, maybe a footer, is padded with NaN."""
        width, fitted = len(self.names), {}
        for line, row in rows:
            if len(row) > width and used_width(row) > width:
                if not may_be_footer(row, width):
                    raise self._misfit(line, len(row))
                row = row[:1]
            if row and (len(row) >= width or ("".join(row).strip() and row != self._header)):
                fitted[line] = [*row[:width], *[None] * (width - len(row))]
        return pd.DataFrame(list(fitted.values()), list(fitted), self.names, dtype="str")

    def body(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Give the rows of data, without empty rows, repeated headers and a footer."""
        width, batches, skipped = len(self.names), 0, {"empty row": 0, "repeated header": 0}
        held = above = self.frame_of([])
        errors: Counter[str] = Counter()
        for frame in frames:
            for what, row in zip(skipped, ([""] * width, self._header), strict=True):
                if row and len(found := _lines_like(frame, row)):
                    frame, skipped[what] = frame.drop(found), skipped[what] + len(found)
            errors += Counter(
                {
                    name: int(cells.isin(_ERRORS).sum())
                    for name, cells in frame.items()
                    if pc.any(pc.starts_with(pa.array(cells), "#")).as_py()
                }
            )
            # What may be a footer is held back until a row of data shows that it is not.
            frame = pd.concat([held, frame]) if len(held) else frame
            last = _rows_of(frame.tail(_MOST_FOOTER_ROWS + 1))[::-1]
            end = len(frame) - len(list(takewhile(lambda r: may_be_footer(r, width), last)))
            held = frame.iloc[end:]
            if end:
                yield (above := self._checked(frame.iloc[:end]))
                batches += 1
        self.notes += [f"Skipped {counted(rows, what)}." for what, rows in skipped.items() if rows]
        self.notes += [
            f"Column {name!r} has {counted(rows, 'error')} such as #DIV/0!, read as blank."
            for name, rows in errors.items()
        ]
        if len(data := self._without_footer(held, above, whole=batches < 2)):
            yield self._checked(data)

    def _without_footer(self, held: pd.DataFrame, above: pd.DataFrame, whole: bool) -> pd.DataFrame:
        rows, end = _rows_of(held), len(held)
        while 0 < end <= _MOST_FOOTER_ROWS:
            if not is_footer(rows[end - 1], above, whole):
                label, line = rows[end - 1][0], held.index[end - 1]
                self.notes.append(f"Line {line} starts with {label!r}, and is read as data.")
                break
            end -= 1
        if end < len(held):
            self.notes.append(
                f"Skipped a footer from line {held.index[end]}: {rows[end][0][:40]!r}."
            )
        return held.iloc[:end]

    def _checked(self, frame: pd.DataFrame) -> pd.DataFrame:
        if (short := frame.iloc[:, -1].isna()).any():
            raise self._misfit(line := short.idxmax(), frame.loc[line].count())
        return frame

    def _misfit(self, line: int, cells: int) -> InputError:
        return InputError(
            f"{self.origin}, line {line} has {counted(cells, 'cell')}, but the table has "
            f"{len(self.names)} columns. Mend the line, or set data.separator or data.skip_rows."
        )


def _rows_of(frame: pd.DataFrame) -> list[Row]:
    return [[cell for cell in row if isinstance(cell, str)] for row in frame.to_numpy().tolist()]


def _lines_like(frame: pd.DataFrame, row: Row) -> pd.Index:
    """Find the lines that hold the same cells as a row."""
    alike = np.ones(len(frame), bool)
    for name, cell in zip(frame.columns, row, strict=False):
        if alike.any():
            alike &= (frame[name].str.strip() == cell.strip()).to_numpy()
    return frame.index[alike]
