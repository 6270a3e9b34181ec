"""Dates as people write them, read as days since 1970."""

import re

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats
from calibrant.data.cells import distinct, tidy
from calibrant.data.notation import Notation
from calibrant.errors import InputError

_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d{2})(?!\d|\.\d)")
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d{{1,2}}\1\d{{1,2}}|\d{{4}}-(?:0\d|1[012])$"
    rf"|\d{{1,2}}[-/]\d{{1,2}}[-/](?:\d{{4}}|\d{{2}})|\d{{1,2}}\.\d{{1,2}}\.\d{{4}}"
    rf"|\d\d\.\d\d\.\d\d|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+\d{{2,4}}"
    rf"|(?:[a-z]+, )?{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})(?:[T ,].*)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"(19|20)\d{6}")
# What a spreadsheet leaves of a date that has lost its format: days since 1900.
_SERIAL, _SERIAL_OF_EPOCH = r"[1-6][0-9]{4}(?:\.[0-9]+)?", 25_569


def is_date(text: str) -> bool:
    return _DATE.fullmatch(tidy(text)) is not None


def may_be_day_numbers(numbers: Floats) -> bool:
    """Whether all lie between the years 2000 and 2050, as a spreadsheet counts days."""
    years = 1970 + (numbers - _SERIAL_OF_EPOCH) / 365.25
    return len(years) > 1 and years.min() >= 2000 and years.max() <= 2050


def date_text(days: float) -> str:
    moment = _EPOCH + pd.Timedelta(round(days * 86_400), unit="s")
    return moment.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")


def read_dates(cells: pd.Series, notation: Notation) -> tuple[Floats, Flags]:
    """A column's dates (NaN for blanks), and the rows that hold none. Zones become UTC."""
    if cells.dtype.kind == "M":
        return _days(pd.to_datetime(cells, utc=True)), np.zeros(len(cells), bool)
    codes, spellings = distinct(cells)
    texts = pd.Series([tidy(text) for text in spellings], dtype="str")
    dated = np.array([bool(_DATE.fullmatch(text) or _COMPACT.fullmatch(text)) for text in texts])
    days = _parse(texts.where(dated.astype(bool)), format="ISO8601")
    if (rest := np.flatnonzero(dated & np.isnan(days))).size:
        day_first = _day_first(texts[rest].tolist(), notation, cells.name)
        year_first = texts[rest].str.match(r"\d{4}").to_numpy()
        for rows, first in ((rest[year_first], False), (rest[~year_first], day_first)):
            days[rows] = _parse(texts[rows], format="mixed", dayfirst=first)
    serial = texts.str.fullmatch(_SERIAL).to_numpy(bool)
    days[serial] = texts[serial].astype(float) - _SERIAL_OF_EPOCH
    unreadable = np.isnan(days)
    unreadable[unreadable] = [not notation.is_blank(text) for text in texts[unreadable]]
    return days[codes], unreadable[codes]


def _parse(texts: pd.Series, **how: object) -> Floats:
    return _days(pd.to_datetime(texts, errors="coerce", utc=True, **how))


def _days(moments: pd.Series) -> Floats:
    seconds = (moments.dt.as_unit("s") - _EPOCH).dt.total_seconds()
    return seconds.to_numpy(float, na_value=np.nan) / 86_400


def _day_first(texts: list[str], notation: Notation, name: object) -> bool:
    """Whether the day comes first: by the column's own proof, and else by the table's."""
    dates = [match for text in texts if (match := _DAY_AND_MONTH.match(text))]
    day_first = next((date[0] for date in dates if int(date[1]) > 12), None)
    month_first = next((date[0] for date in dates if int(date[3]) > 12), None)
    if day_first and month_first:
        raise InputError(
            f"Column {name!r} has both {day_first!r} and {month_first!r}. "
            "Write all of its dates in one order."
        )
    if day_first or month_first:
        return bool(day_first)
    doubtful = [date[0] for date in dates if int(date[1]) != int(date[3]) and date[2] != "."]
    if not doubtful:  # Nobody writes the month first with dots.
        return True
    if notation.day_first is None:
        raise InputError(
            f"Column {name!r} has {doubtful[0]!r}, in which the day may come first or second. "
            "Set data.day_first to true or false."
        )
    return notation.day_first
