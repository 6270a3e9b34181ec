"""This module finds the table in rows of cells: below any title, and above any footer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

import numpy as np
import pandas as pd

from calibrant.config import DataConfig
from calibrant.data import layout
from calibrant.data.cells import name_key, tidy
from calibrant.data.layout import Row, used_width
from calibrant.data.table import BATCH_CELLS, check_names, check_width
from calibrant.errors import InputError, counted

Rows = Iterable[tuple[range, Row]]
"""Each row comes with the numbers of its lines."""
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
        self.long_cells: list[range] = []
        """These lines are held by one quoted cell, though they look like rows."""
        sample = []
        for span, row in islice((each for each in top if "".join(each[1]).strip()), SAMPLE_ROWS):
            check_width(used_width(row), origin)
            sample.append((span, row))
        if not sample:
            raise InputError(f"{origin} is empty.")
        cells = [[cell.strip() for cell in row] for _, row in sample]
        known = {name_key(name) for name in (*expected, options.target) if name}
        start = 0 if options.skip_rows is not None else layout.table_start(cells, known)
        if start:
            notes.append(f"Skipped {counted(start, 'title row')} (data.skip_rows decides).")
        named = layout.is_header(cells[start:], known) if options.header is None else options.header
        self._header = sample[start][1] if named else None
        self.names = self._column_names(cells[start:], options)
        if named and layout.is_units_row(cells[start + 1 :]):
            start += 1
            notes.append(f"Skipped line {sample[start][0][0]}, which holds units.")
        self.first_line = sample[start][0].stop if named else sample[start][0].start
        self.batch_rows = max(1, BATCH_CELLS // len(self.names))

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
        for span, row in rows:
            if len(row) > width and used_width(row) > width:
                if not layout.may_be_footer(row, width):
                    raise self._misfit(span[0], len(row))
                row = row[:1]
            if row and (len(row) >= width or ("".join(row).strip() and row != self._header)):
                fitted[span[0]] = [*row[:width], *[None] * (width - len(row))]
        return pd.DataFrame(list(fitted.values()), list(fitted), self.names, dtype="str")

    def body(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Give the rows of data, without empty rows, repeated headers and a footer."""
        width, batches, skipped = len(self.names), 0, {"empty row": 0, "repeated header": 0}
        held = above = self.frame_of([])
        for frame in frames:
            for what, row in zip(skipped, ([""] * width, self._header), strict=True):
                if row and len(found := _lines_like(frame, row)):
                    frame, skipped[what] = frame.drop(found), skipped[what] + len(found)
            # What may be a footer is held back until a row of data shows that it is not.
            frame = pd.concat([held, frame]) if len(held) else frame
            last = _rows_of(frame.tail(_MOST_FOOTER_ROWS + 1))[::-1]
            end = len(frame) - len(list(takewhile(lambda r: layout.may_be_footer(r, width), last)))
            held = frame.iloc[end:]
            if end:
                yield (above := self._checked(frame.iloc[:end]))
                batches += 1
        self.notes += [f"Skipped {counted(rows, what)}." for what, rows in skipped.items() if rows]
        if spans := self.long_cells:
            self.notes.append(
                f"Line {spans[0][0]} opens a quote, so one cell holds the next "
                f"{counted(len(spans[0]) - 1, 'line')}. If they are rows, remove the quote."
                + f" The file has {len(spans):,} such cells."
                * (len(spans) > 1)
            )
        if len(data := self._without_footer(held, above, whole=batches < 2)):
            yield self._checked(data)

    def _without_footer(self, held: pd.DataFrame, above: pd.DataFrame, whole: bool) -> pd.DataFrame:
        rows, end = _rows_of(held), len(held)
        while 0 < end <= _MOST_FOOTER_ROWS:
            if not layout.is_footer(rows[end - 1], above, whole):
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
