"""The columns that a model uses, and reading any table by them.

*Values* are a ``(rows, columns)`` float matrix with one column for each of the user's: numbers as
they are, booleans as 0 and 1, dates as days since 1970, categories as the position of their level
(one past the last for any other), and NaN for blanks. Models, SHAP and LIME all work on values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats
from calibrant.config.fields import Kind
from calibrant.config.settings import DataConfig
from calibrant.data.cells import Levels, cell_text, distinct, name_key
from calibrant.data.dates import date_text, read_dates
from calibrant.data.notation import Notation
from calibrant.data.numbers import read_numbers
from calibrant.data.table import Table
from calibrant.errors import InputError, counted, listing

_FEW_ROWS = 16
_CODED = ("category", "date")


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's values, or how a boolean spells no and yes."""
    unit: str = ""
    """What stands after each number."""
    infinities: tuple[float | None, float | None] = field(default=(None, None), repr=False)
    """The finite values that stand for -inf and inf, each if training had it."""

    @property
    def is_discrete(self) -> bool:
        return bool(self.levels)

    def read(self, cells: pd.Series, notation: Notation) -> tuple[Floats, Flags]:
        """The values of these cells, and the rows whose cell is unknown to this column."""
        if self.kind == "date":
            return read_dates(cells, notation)
        if self.kind != "category":
            return read_numbers(cells, notation, self.unit, truths=self.kind == "boolean")
        codes, texts = distinct(cells)
        values = np.array([self._code(text, notation) for text in texts], float)[codes]
        return values, values == len(self.levels)

    def _code(self, text: str, notation: Notation) -> float:
        code = self._levels.find(text)
        if code is None:
            return np.nan if notation.is_blank(text) else len(self.levels)
        return code

    @cached_property
    def _levels(self) -> Levels:
        return Levels([(level, code) for code, level in enumerate(self.levels)])

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def numbers(self, values: Floats) -> Floats:
        """Give the values with each infinity in place of its stand-in."""
        low, high = np.array(self.infinities, float)
        return np.where(values == low, -np.inf, np.where(values == high, np.inf, values))

    def text(self, value: float) -> str:
        """A value in the user's own words and units."""
        if np.isnan(value):
            return "missing"
        if self.kind == "date":
            return date_text(value)
        if self.is_discrete and value in range(len(self.levels)):
            return self.levels[int(value)]
        if self.kind == "category":
            return "(other)"
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"

    def cells(self, values: Floats) -> Any:
        """Values as the cells that pandas would have read from the user's table."""
        if self.kind == "date":
            return pd.to_datetime(np.round(values * 86_400), unit="s")
        if not self.is_discrete or self.levels == ("0", "1"):
            return values
        if self.levels == ("False", "True"):
            return values if np.isnan(values).any() else values.astype(bool)
        codes = np.nan_to_num(values, nan=-1).astype(int).clip(-1, len(self.levels))
        return np.array([*self.levels, "(other)", np.nan], object)[codes]


@dataclass(frozen=True)
class Reading:
    """A table's values, and what did not fit the schema (and was read as other or blank)."""

    values: Floats
    unknown: dict[Column, pd.Series] = field(default_factory=dict)
    """The cells that hold a new category, or no number or date."""
    absent: tuple[str, ...] = ()

    def checked(self, origin: str) -> "Reading":
        """Refuse what would be a misread. A new category is none."""
        if self.absent:
            raise InputError(
                f"{origin} lacks columns that the model needs: {listing(self.absent)}."
            )
        for column, cells in self.unknown.items():
            if not column.is_discrete:
                raise unreadable(cells, column.kind, origin)
        return self

    @property
    def notes(self) -> list[str]:
        return [
            f"Column {column.name!r} has a value that the model does not know in "
            f"{counted(len(cells), 'row')}: {listing(distinct(cells)[1], 3)}."
            for column, cells in self.unknown.items()
        ]


def unreadable(cells: pd.Series, kind: str, origin: str, remedy: str = "") -> InputError:
    others = f" (and so on in {counted(len(cells) - 1, 'more row')})" if len(cells) > 1 else ""
    return InputError(
        f"{origin}, row {cells.index[0] + 1}: column {cells.name!r} has "
        f"{cell_text(cells.iloc[0])[:60]!r}, which is not a {kind}{others}. "
        f"Mend it, or list it in data.missing{remedy}."
    )


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    notation: Notation = field(default_factory=Notation)
    id: str | None = None
    time: str | None = None
    headings: tuple[str, ...] = ()
    """The names that the user gave to the columns of a file without a header."""

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def reading(self, options: DataConfig, path: str | None, query: str | None) -> DataConfig:
        """The settings for reading a table to score."""
        columns = options.columns or list(self.headings)
        return options.model_copy(update={"path": path, "query": query, "columns": columns})

    def read(self, table: Table) -> Reading:
        notation = table.notation.over(self.notation)
        by_key = {name_key(name): name for name in table.frame.columns}
        values = np.full((len(table), len(self.columns)), np.nan)
        unknown, absent = {}, []
        for position, column in enumerate(self.columns):
            name = column.name if column.name in table.frame else by_key.get(name_key(column.name))
            if name is None:
                absent.append(column.name)
                continue
            values[:, position], strange = column.read(table.frame[name], notation)
            if strange.any():
                unknown[column] = table.frame[name][strange]
        return Reading(values, unknown, tuple(absent))

    def values_of(self, rows: Any) -> Floats:
        """The values of a frame, of records, or of an array with the model's columns in order."""
        frame = self._frame(rows)
        if len(frame) <= _FEW_ROWS and (values := self._look_up(frame)) is not None:
            return values
        if frame.columns.has_duplicates:
            raise InputError(
                f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}."
            )
        table = Table(frame.reset_index(drop=True))
        return self.read(table).checked(table.origin).values

    def frame_of(self, values: Floats) -> pd.DataFrame:
        pairs = zip(self.columns, values.T, strict=True)
        return pd.DataFrame({column.name: column.cells(cells) for column, cells in pairs})

    def texts_of(self, row: Floats) -> list[str]:
        return [column.text(value) for column, value in zip(self.columns, row, strict=True)]

    def _frame(self, rows: Any) -> pd.DataFrame:
        if isinstance(rows, pd.DataFrame):
            frame = rows
        elif isinstance(rows, pd.Series):
            frame = rows.to_frame().T
        elif isinstance(rows, dict):
            frame = pd.DataFrame({name: np.ravel(cells) for name, cells in rows.items()})
        else:
            frame = pd.DataFrame(list(rows) if isinstance(rows, Sequence) else rows)
        if isinstance(frame.columns, pd.RangeIndex) and frame.shape[1] == len(self.columns):
            return frame.set_axis(self.names, axis=1)
        return frame

    def _look_up(self, frame: pd.DataFrame) -> Floats | None:
        """For a few clean rows, pandas' cost for each column would be most of the time."""
        positions = {name: position for position, name in enumerate(frame.columns.tolist())}
        if self.notation.missing or len(positions) < frame.shape[1]:
            return None
        try:
            values = [
                [
                    column.codes[cell]
                    if isinstance(cell := row[positions[column.name]], str) or column.kind in _CODED
                    else float(cell)
                    for column in self.columns
                ]
                for row in frame.to_numpy(object).tolist()
            ]
        except (KeyError, TypeError):
            return None
        matrix = np.array(values, float).reshape(len(frame), len(self.columns))
        return None if np.isinf(matrix).any() else matrix
