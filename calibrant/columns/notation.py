"""How a whole table is written: its decimal mark, date order and blanks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from ..config import DataConfig
from .cells import BLANK_WORDS, name_key, texts_in, value_key

DAY_AND_MONTH = re.compile(r"\s*(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})(?!\d|\.\d)")
ORDERS: dict[bool | None, str] = {True: "day first", False: "month first"}
_SAMPLE_ROWS = 5000
# A mark is proven decimal by a number that it could not be grouping thousands in.
_DECIMAL = r"[-+($€£ ]*(0{0}\d+|\d{{4,}}{0}\d+|[\d{1} ]+{0}(\d{{1,2}}|\d{{4,}}))[)%€ ]*"
_PROVES = {".": _DECIMAL.format(r"\.", ","), ",": _DECIMAL.format(",", r"\.")}
_GROUPED_BY_COMMA = r"[-+($€£ ]*\d{1,3},\d{3}[)%€ ]*"


@dataclass(frozen=True)
class Notation:
    """A notation decides the cells that could be read in two ways. None is unknown."""

    decimal: str | None = "."
    day_first: bool | None = None
    missing: tuple[str, ...] | None = None
    decimal_assumed: bool = False
    """No number proves the mark: it is only the usual one for this kind of file."""
    date_proofs: tuple[tuple[str, str], ...] = ()
    """Each is a column's name and a date in it that can be read in one order only."""

    def is_blank(self, text: str) -> bool:
        """Tell whether a cell is empty or holds a word for a blank."""
        key = value_key(text)
        return not key or key in (BLANK_WORDS if self.missing is None else self.missing)

    def proofs_in(self, column: object) -> list[str]:
        """Give the dates that prove a column's order, wherever in the table they stand."""
        return [date for name, date in self.date_proofs if name_key(name) == name_key(column)]

    def over(self, fallback: "Notation") -> "Notation":
        """Give this notation, with what it leaves unknown taken from another."""
        disputed = self.decimal_assumed and fallback.decimal not in (None, self.decimal)
        unknown = self.day_first is None and len(_slashed_orders(self.date_proofs)) < 2
        return Notation(
            None if disputed else self.decimal or fallback.decimal,
            fallback.day_first if unknown else self.day_first,
            fallback.missing if self.missing is None else self.missing,
            date_proofs=self.date_proofs,
        )

    @property
    def notes(self) -> list[str]:
        """Name the columns whose dates are against the setting, or against each other's."""
        orders = {name: proven_order(date) for name, date in self.date_proofs}
        if len({*orders.values(), self.day_first} - {None}) < 2:
            return []
        return [f"Column {name!r} has its dates {ORDERS[first]}." for name, first in orders.items()]


def find_notation(frame: pd.DataFrame, options: DataConfig, separator: str | None) -> Notation:
    """Take what the settings say, and the mark that the first rows prove. Text has a separator."""
    columns = [texts_in(cells) for _, cells in frame.head(_SAMPLE_ROWS).items()]
    texts = pd.concat([pd.Series([], dtype="str"), *columns], ignore_index=True)
    proven = options.decimal or _proven_mark(texts)
    return Notation(
        proven or _usual_mark(texts, separator),
        options.day_first,
        None if options.missing is None else tuple(map(value_key, options.missing)),
        decimal_assumed=not proven and separator is not None,
    )


def _proven_mark(texts: pd.Series) -> str | None:
    def proofs(mark: str, texts: pd.Series) -> int:
        marked = texts[texts.str.contains(mark, regex=False)]
        return marked.drop_duplicates().str.fullmatch(_PROVES[mark]).sum()

    commas = proofs(",", texts)
    # With no comma against it, one early proof of the point saves counting the rest.
    points = (not commas and proofs(".", texts.iloc[::50])) or proofs(".", texts)
    return "," if commas > points else "." if points else None


def _usual_mark(texts: pd.Series, separator: str | None) -> str | None:
    if separator in (",", None):
        return "."
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    return None if separator == ";" or texts.str.fullmatch(_GROUPED_BY_COMMA).any() else "."


def proven_order(date: str) -> bool | None:
    """Tell whether a date has its day first, where a number above 12 shows it."""
    match = DAY_AND_MONTH.match(date)
    return int(match[1]) > 12 if match and max(int(match[1]), int(match[3])) > 12 else None


def with_date_proofs(notation: Notation, frames: Iterable[pd.DataFrame]) -> Notation:
    """Add each column's proofs of its date order, and the table's order where they all agree."""
    found: dict[tuple[str, bool | None], str] = {}
    for name, cells in chain.from_iterable(frame.items() for frame in frames):
        if _starts_with_dates(texts := texts_in(cells)):
            for date in texts.dropna().unique():
                found.setdefault((name, proven_order(date)), date)
    proofs = tuple((str(name), date) for (name, first), date in found.items() if first is not None)
    if notation.day_first is None and len(orders := _slashed_orders(proofs)) == 1:
        notation = replace(notation, day_first=orders.pop())
    return replace(notation, date_proofs=proofs)


def _slashed_orders(proofs: tuple[tuple[str, str], ...]) -> set[bool | None]:
    """Dates with dots have the day first in any country, so they say nothing of the others."""
    return {proven_order(date) for _, date in proofs if "." not in date.strip()[:3]}


def holds_dates(frame: pd.DataFrame) -> bool:
    """Tell whether a frame has a column of dates that start with the day or the month."""
    return any(_starts_with_dates(texts_in(cells)) for _, cells in frame.items())


def _starts_with_dates(texts: pd.Series) -> bool:
    first = [text for text in texts.head(20).tolist() if isinstance(text, str)]
    if not any(text and not Notation().is_blank(text) for text in first):
        first = texts[texts.str.len() > 5].head(20).tolist()
    return any(map(DAY_AND_MONTH.match, first))
