"""The columns that a model uses, and any table as read by them.

*Values* are a ``(rows, columns)`` float matrix with one column for each of the user's: numbers as
they are, booleans as 0 and 1, dates as days since 1970, categories as the position of their level
(one past the last for any other), and NaN for blanks. No value is infinite: a finite one stands in.
A text is a fraction that stands for its string, as `calibrant.columns.strings` describes.
Models, SHAP and LIME all work on values.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Flags, Floats
from ..config.fields import Kind
from ..config.settings import DataConfig
from ..errors import InputError, counted, listing, suggestion
from .cells import Levels, cell_text, distinct, find_name, name_key
from .dates import SECONDS_IN, check_zone, date_text, read_dates, read_durations
from .notation import Notation, date_proof
from .numbers import are_percentages, is_number, read_amounts
from .strings import carrying, locate, marked
from .table import Table, to_pandas

_FEW_ROWS = 16
_CODED = ("category", "date", "text")
BLANK_IN_PANDAS = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>"}

Refusal = tuple[str, Literal["blanks", "new values"]]
"""A column's name, and the cells in it that a user's own model cannot score."""


@dataclass(frozen=True)
class Column:
    """One of the user's columns, with all that it takes to read its cells."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's values, or how a boolean spells no and yes."""
    unit: str = ""
    """What stands after each number."""
    infinities: tuple[float | None, float | None] = field(default=(None, None), repr=False)
    """The finite values that stand for -inf and inf, each if training had it."""
    duration: str = field(default="", repr=False)
    """If the numbers are durations or times of day, "days" or "hours"."""
    is_probability: bool = field(default=False, repr=False)
    """If it holds a model's logged scores, every cell must be a number from 0 to 1."""
    verbatim: bool = field(default=False, repr=False)
    """Whether a category keeps the string of each cell that is not exactly one of its levels."""
    first_year: int | None = field(default=None, repr=False)
    """The first of the hundred years that a year of two digits can stand for."""
    day_numbers: bool = field(default=True, repr=False)
    """Whether a spreadsheet's count of days is a date among other dates, too."""
    spellings: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The other ways in which training wrote the levels, which an export must know by heart."""
    most_fraction: float | None = field(default=None, repr=False, compare=False)
    """If training had percentages, a larger number without a % sign may have lost that."""
    takes_percent: bool = field(default=True, repr=False, compare=False)
    """False if training's numbers were no fractions, so that 12% may stand for 12."""

    @property
    def is_discrete(self) -> bool:
        """Tell whether the values have no order: those of a category, a boolean or text."""
        return bool(self.levels) or self.kind == "text"

    def read(self, cells: pd.Series, notation: Notation) -> tuple[Floats, Flags]:
        """Give the cells' values, infinities as they are, and the rows whose cell is unknown."""
        if self.is_probability:
            numbers = read_amounts(cells, notation, self.unit)[0]
            wrong = ~((numbers >= 0) & (numbers <= 1))
            return np.where(wrong, np.nan, numbers), wrong
        if self.kind == "text":
            codes, texts = distinct(cells)
            values = np.where([self._is_blank(text, notation) for text in texts], np.nan, 0)
            return marked(self.name, values, texts)[codes], np.zeros(len(cells), bool)
        if self.kind == "date":
            return read_dates(cells, notation, self.first_year, self.day_numbers)
        if self.kind != "category" and self.duration:
            return read_durations(cells, notation, self.duration)
        if self.kind != "category":
            numbers, wrong = read_amounts(cells, notation, self.unit, self.kind == "boolean")
            doubtful = self._in_doubtful_unit(cells, numbers)
            return np.where(doubtful, np.nan, numbers), wrong | doubtful
        if self.levels and self.levels[0].startswith("b'"):  # Format 1 spells bytes like this.
            cells = cells.map(str, na_action="ignore")
        codes, texts = distinct(cells)
        values = np.array([self._code(text, notation) for text in texts], float)
        if self.verbatim:
            others = [None if text in self.codes else text for text in texts]
            values = marked(self.name, values, others)
        return values[codes], values[codes] >= len(self.levels)

    def _in_doubtful_unit(self, cells: pd.Series, numbers: Floats) -> Flags:
        """Flag the numbers that may be a hundred times off, for a % sign that came or went."""
        if self.most_fraction is None:
            return np.zeros(len(cells), bool) if self.takes_percent else are_percentages(cells)
        return np.isfinite(numbers) & (abs(numbers) > self.most_fraction) & ~are_percentages(cells)

    def _code(self, text: str, notation: Notation) -> float:
        code = self.codes.get(text) if self.verbatim else None
        code = self._levels.find(text) if code is None else code
        if code is None:
            return np.nan if self._is_blank(text, notation) else len(self.levels)
        return code

    def _is_blank(self, text: str, notation: Notation) -> bool:
        return not text if self.verbatim and notation.missing is None else notation.is_blank(text)

    def cells_in(self, table: Table) -> pd.Series:
        """Give the column's cells. A file has only words for its blanks, even in a verbatim one."""
        cells = table[self.name]
        if table.typed or not self.verbatim:
            return cells
        is_blank = BLANK_IN_PANDAS.__contains__ if self.kind == "text" else table.notation.is_blank
        return cells.mask(cells.isin(set(filter(is_blank, distinct(cells)[1])) - {*self.levels}))

    @cached_property
    def _levels(self) -> Levels:
        return Levels([(level, code) for code, level in enumerate(self.levels)])

    @cached_property
    def codes(self) -> dict[str, int]:
        """Map each level to its value."""
        return {level: code for code, level in enumerate(self.levels)}

    def finite(self, numbers: Floats) -> Floats:
        """Give the numbers with a stand-in for each infinity, or a blank if there is none."""
        low, high = np.array(self.infinities, float)
        return np.nan_to_num(numbers, nan=np.nan, neginf=low, posinf=high)

    def numbers(self, values: Floats) -> Floats:
        """Give the values with each infinity in place of its stand-in."""
        low, high = np.array(self.infinities, float)
        return np.where(values == low, -np.inf, np.where(values == high, np.inf, values))

    def text(self, value: float) -> str:
        """Write a value in the user's own words and units."""
        if np.isnan(value):
            return "missing"
        if self.kind == "date":
            return date_text(value)
        if self.kind == "text":
            return "(text)"
        if self.kind == "category":
            return self.levels[int(value)] if 0 <= value < len(self.levels) else "(other)"
        if self.is_discrete and value in range(len(self.levels)):
            return self.levels[int(value)]
        if value in self.infinities:
            return "-inf" if value == self.infinities[0] else "inf"
        number = f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
        return f"{number} {self.duration}".strip()

    def cells(self, values: Floats) -> Any:
        """Give values as the cells that pandas would have read from the user's table."""
        if self.kind == "date":
            return pd.DatetimeIndex(np.round(values * 86_400).astype("datetime64[s]"))
        if self.duration:
            microseconds = np.round(values * SECONDS_IN[self.duration] * 1e6)
            return pd.TimedeltaIndex(microseconds.astype("timedelta64[us]"))
        if not self.is_discrete or (self.levels == ("0", "1") and not self.verbatim):
            return self.numbers(values)
        if self.levels == ("False", "True") and not self.verbatim:
            return values if np.isnan(values).any() else values.astype(bool)
        codes = np.nan_to_num(values, nan=-1).astype(int).clip(-1, len(self.levels))
        cells = np.array([*self.levels, "(other)", np.nan], object)[codes]
        if self.has_strings:
            for strings, rows, places in locate(values, self.name):
                cells[rows] = strings.texts.to_numpy()[places]
        return cells

    @property
    def has_strings(self) -> bool:
        """Tell whether the cells' original strings travel with the values."""
        return self.kind == "text" or self.verbatim


@dataclass(frozen=True)
class Reading:
    """A table's values, and what did not fit the schema."""

    values: Floats
    unknown: dict[Column, pd.Series] = field(default_factory=dict)
    """The cells that hold a new category, or no number or date."""
    absent: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    """Sentences on cells that were read otherwise than in training."""
    index: Any = None
    """The table's index, by which the unknown cells name their rows."""
    refused: tuple[pd.Series, ...] = ()
    """The cells that a user's own model cannot score, by column."""

    def checked(self, origin: str) -> "Reading":
        """Refuse absent columns and unreadable cells. A new category is allowed."""
        if self.absent:
            raise InputError(
                f"{origin} lacks columns that the model needs: {listing(self.absent)}."
            )
        for column, cells in self.unknown.items():
            if column.is_probability:
                raise InputError(
                    f"{origin}, row {cells.index[0] + 1}: column {cells.name!r} has "
                    f"{cell_text(cells.iloc[0])[:60] or 'a blank'}, but must hold a probability "
                    "from 0 to 1."
                )
            if not column.is_discrete:
                raise unreadable(cells, column, origin)
        for cells in self.refused:
            text = cell_text(cells.iloc[0])[:60]
            raise InputError(
                f"{origin}, row {cells.index[0] + 1}: column {cells.name!r} has "
                f"{repr(text) if text else 'a blank'}, which your own model refuses "
                f"({counted(len(cells), 'such row')}). Give it the cell as in its training."
            )
        return self

    def warned(self) -> "Reading":
        """Warn a Python caller of each of the `notes`."""
        for note in self.notes:
            warnings.warn(note, stacklevel=4)
        return self

    @property
    def notes(self) -> list[str]:
        """Describe the unknown values, and the cells that were read otherwise than in training."""
        return [
            f"Column {column.name!r} has a value that the model does not know in "
            f"{counted(len(cells), 'row')}: {listing(distinct(cells)[1], 3)}."
            for column, cells in self.unknown.items()
        ] + list(self.remarks)


def unreadable(cells: pd.Series, column: Column, origin: str, remedy: str = "") -> InputError:
    """Make the error for cells that are not of their column's kind, or contradict its notation."""
    text, kind = cell_text(cells.iloc[0]), column.kind
    fault, way = f"is not a {kind}", "list it in data.missing"
    if kind == "number" and is_number(text):
        if np.isinf(read_amounts(cells.head(1), Notation())[0]).all():
            fault = "no training row had, so the model has no score for it"
        elif column.most_fraction is not None and "%" not in text:
            fault, way = "lacks the % sign that training had", "write 12% as 0.12"
        elif not column.takes_percent and "%" in text:
            fault, way = "has a % sign, and training had none", "train again on such cells"
        else:
            fault, way = "does not have its column's decimal mark", "see data.decimal"
    elif kind == "date" and date_proof(text)[1]:
        fault, way = "is not a date in its column's order of day and month", "see data.day_first"
    others = f" (and so on in {counted(len(cells) - 1, 'more row')})" if len(cells) > 1 else ""
    return InputError(
        f"{origin}, row {cells.index[0] + 1}: column {cells.name!r} has {text[:60]!r}, which "
        f"{fault}{others}. Mend it, or {way}{remedy}."
    )


@dataclass(frozen=True)
class Schema:
    """A model's columns, and how its training table was written."""

    columns: tuple[Column, ...]
    notation: Notation = field(default_factory=Notation)
    id: str | None = None
    time: str | None = None
    headings: tuple[str, ...] = ()
    """The user's names for the columns of a file without a header."""
    refusals: tuple[Refusal, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """List the columns' names."""
        return [column.name for column in self.columns]

    def position(self, name: str, setting: str = "The model") -> int:
        """Give the position of the column that a setting names, or refuse with the nearest."""
        if (found := find_name(name, self.names, "The model")) is None:
            hint = suggestion(name, self.names)
            raise InputError(f"{setting} names {name!r}, which is no feature. {hint}")
        return self.names.index(found)

    def reading(self, options: DataConfig, path: str | None, query: str | None) -> DataConfig:
        """Give the settings for reading a table to score."""
        columns = options.columns or list(self.headings)
        return options.model_copy(update={"path": path, "query": query, "columns": columns})

    def read(self, table: Table) -> Reading:
        """Read a table's columns by name. What does not fit is read as other or as a blank."""
        notation = table.notation.over(self.notation, self.names)
        values = np.full((len(table), len(self.columns)), np.nan)
        unknown, absent, remarks = {}, [], list[str]()
        for position, column in enumerate(self.columns):
            if table.find(column.name) is None:
                absent.append(column.name)
                continue
            reader = replace(column, most_fraction=None) if table.is_stored else column
            numbers, strange = reader.read(cells := column.cells_in(table), notation)
            if (infinite := np.isinf(numbers)).any():
                numbers = column.finite(numbers)
                strange = strange | (infinite & np.isnan(numbers))
            if strange.any():
                unknown[column] = cells[strange]
            if column.kind == "date":
                check_zone(cells[~np.isnan(numbers)], notation, table.origin)
                remarks += notation.changes(self.notation, column.name)
            values[:, position] = numbers
            values = carrying(values, values, numbers)
        reading = Reading(values, unknown, (*absent,), (*remarks,), table.frame.index)
        return reading if absent else replace(reading, refused=self._refused(table, values))

    def _refused(self, table: Table, values: Floats) -> tuple[pd.Series, ...]:
        found = []
        for name, what in self.refusals:
            own, column = values[:, (at := self.names.index(name))], self.columns[at]
            new = ~np.isnan(own) & ~np.isin(own, range(len(column.levels)))
            found.append(table[name][np.isnan(own) if what == "blanks" else new])
        return tuple(filter(len, found))

    def read_rows(self, rows: Any) -> Reading:
        """Read any library's frame, records, or an array with the model's columns in order."""
        frame = self.named(rows)
        if len(frame) <= _FEW_ROWS and (values := self._look_up(frame)) is not None:
            return Reading(values)
        table = Table.of(frame)
        return self.read(table).checked(table.origin)

    def values_of(self, rows: Any) -> Floats:
        """Give the ``(rows, columns)`` values of whatever `read_rows` takes, with warnings."""
        return self.read_rows(rows).warned().values

    def frame_of(self, values: Floats) -> pd.DataFrame:
        """Turn ``(rows, columns)`` values back into a frame of the user's cells."""
        pairs = zip(self.columns, values.T, strict=True)
        frame = pd.DataFrame({column.name: column.cells(cells) for column, cells in pairs})
        zoned = [name for name in self.names if self.notation.has_offsets.get(name_key(name))]
        return frame.assign(**{name: frame[name].dt.tz_localize("UTC") for name in zoned})

    def texts_of(self, row: Floats) -> list[str]:
        """Write one row's values in the user's own words and units."""
        return [
            column.cells(row[at : at + 1])[0]
            if column.has_strings and not np.isnan(row[at])
            else column.text(row[at])
            for at, column in enumerate(self.columns)
        ]

    def named(self, rows: Any) -> pd.DataFrame:
        """Put whatever `read_rows` takes in a frame whose columns have names."""
        if isinstance(rows := to_pandas(rows), pd.DataFrame):
            frame = rows
        elif isinstance(rows, pd.Series):
            frame = rows.to_frame().T
        elif isinstance(rows, dict):
            frame = pd.DataFrame({name: np.ravel(cells) for name, cells in rows.items()})
        else:
            frame = pd.DataFrame(list(rows) if isinstance(rows, Sequence) else rows)
            self._warn_of_lacking(rows if isinstance(rows, Sequence) else (), frame.columns)
        if isinstance(frame.columns, pd.RangeIndex) and frame.shape[1] == len(self.columns):
            return frame.set_axis(self.names, axis=1)
        return frame

    def _warn_of_lacking(self, records: Sequence[Any], keys: pd.Index) -> None:
        needed = {key for key in keys if name_key(key) in set(map(name_key, self.names))}
        for row, record in enumerate(records, 1):
            if isinstance(record, dict) and (lacking := sorted(needed - record.keys())):
                warnings.warn(f"Row {row} lacks {listing(lacking)}, read as blank.", stacklevel=5)
                return

    def _look_up(self, frame: pd.DataFrame) -> Floats | None:
        """Read a few clean rows without pandas, whose cost for each column would dominate."""
        positions = {name: position for position, name in enumerate(frame.columns.tolist())}
        logged = any(column.is_probability for column in self.columns)
        if self.notation.missing or self.refusals or logged or len(positions) < frame.shape[1]:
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
        except (KeyError, TypeError, NotImplementedError):
            return None
        matrix = np.array(values, float).reshape(len(frame), len(self.columns))
        limits = [column.most_fraction or np.finfo(float).max for column in self.columns]
        return None if (abs(matrix) > limits).any() else matrix
