"""The settings of the table and of how it is read."""

import codecs
from typing import Annotated, Literal

from pydantic import (
    Field,
    field_validator,
)

from ..arrays import MIN_CASES
from .fields import Count, Kind, Location, Section, Share, Span, Text, Texts


class DataConfig(Section):
    """The table, the roles of its columns, and how to read it."""

    path: Location | None = None
    """A file, or a database URL that goes with `query`."""
    query: str | None = None
    """The SQL query to run on the database at `path`."""
    test_path: Location | None = None
    """A separate test file, used in place of `split.test_size`."""
    target: Text | None = None
    """The outcome column. `last` means the last one."""
    positive: Texts = []
    """The value or values that count as positive. By default yes, true or 1, else the rarer."""
    id: Text | None = None
    """The column that says whom a row is about. If it repeats, its rows stay together."""
    group: Text | None = None
    """Rows that share this column's value stay on one side of every split."""
    time: Text | None = None
    """Dates or numbers that order the rows, so that every split trains on the past."""
    horizon: Span | None = None
    """How long an outcome takes, such as `180d`, `6mo` or `5y`. `0d` if it is known at once."""
    as_of: Text | None = None
    """The day up to which outcomes are known, if later than the table's latest time."""
    follow_up: Text | None = None
    """The column with the days, or the date, of each row's event or else of its last sighting."""
    weight: Text | None = None
    """Sample weights, for the models, the calibrators and the metrics."""
    base_rate: Share | dict[Text, Share] | None = None
    """The positive class's true share, if rows were sampled by class; or each class's by name."""
    drop: Texts = []
    """Columns that are no features."""
    kinds: dict[Text, Kind] = {}
    """The kind of a column, where the guess is wrong: number, boolean, category or date."""
    small_classes: Literal["refuse", "merge", "drop"] = "refuse"
    """What to do with classes that have too few rows."""
    min_class_rows: Count | None = None
    """The fewest rows that a class may have. By default, what the folds need."""
    min_cases: Count = MIN_CASES
    """The fewest cases that must share a category, a word or a number for a model to store it.
    A group of rows is one case. Rarer categories count as one, `(other)`."""
    missing: Texts | None = None
    """The words that mean a blank, besides an empty cell. By default the usual ones."""
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between cells. A space stands for any run of spaces."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    encoding: str | None = None
    """The text encoding, such as `utf-8` or `cp1251`."""
    header: bool | None = None
    """Whether the table's first row holds the column names."""
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    """How many lines stand above the table."""
    columns: Texts = []
    """Names for the columns of a file with no header. By default `column_1` and so on."""
    sheet: Text | None = None
    """The worksheet of an Excel file."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is no encoding. Try utf-8 or cp1252.") from None
