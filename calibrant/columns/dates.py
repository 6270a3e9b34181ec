"""Dates as days since 1970, and durations, however people write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..arrays import Flags, Floats
from ..errors import InputError
from .cells import distinct, tidy
from .notation import DAY_AND_MONTH, Notation, proven_order
from .numbers import read_amounts

_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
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
DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
"""This is how pandas, Python and databases write a duration or a time of day."""
SECONDS_IN = {"days": 86_400, "hours": 3600}


def is_date(text: str) -> bool:
    """Tell whether a text has the form of a date."""
    return _DATE.fullmatch(tidy(text)) is not None


def may_be_day_numbers(numbers: Floats) -> bool:
    """Tell whether all lie between the years 2000 and 2050, as a spreadsheet counts days."""
    years = 1970 + (numbers - _SERIAL_OF_EPOCH) / 365.25
    return len(years) > 1 and years.min() >= 2000 and years.max() <= 2050


def date_text(days: float) -> str:
    """Write a date in ISO order, with its time of day if it has one."""
    moment = np.datetime64(round(days * 86_400), "s").astype("datetime64[m]")
    return str(moment).replace("T", " ").removesuffix(" 00:00")


def read_dates(cells: pd.Series, notation: Notation) -> tuple[Floats, Flags]:
    """Give a column's dates (NaN for blanks), and the rows that hold none. Zones become UTC."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        return _days(pd.to_datetime(cells, utc=True)), np.zeros(len(cells), bool)
    codes, spellings = distinct(cells)
    texts = pd.Series([tidy(text) for text in spellings], dtype="str")
    dated = np.array([bool(_DATE.fullmatch(text) or _COMPACT.fullmatch(text)) for text in texts])
    days = _parse(texts.where(dated.astype(bool)), format="ISO8601")
    if (rest := np.flatnonzero(dated & np.isnan(days))).size:
        day_first = date_order(texts[rest], notation, cells.name) is not False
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


def date_order(texts: Iterable[str], notation: Notation, name: object) -> bool | None:
    """Tell whether the day comes first: by the column's own proof, and else by the table's.

    The answer is None if these texts read the same either way.
    """
    dates = [match for text in texts if (match := DAY_AND_MONTH.match(text))]
    if not dates:
        return None
    known = [*(date[0] for date in dates), *notation.proofs_in(name)]
    proofs = {proven_order(date): date for date in reversed(known)}
    if True in proofs and False in proofs:
        raise InputError(
            f"Column {name!r} has both {proofs[True]!r} and {proofs[False]!r}. "
            "Write all of its dates in one order."
        )
    if True in proofs or False in proofs:
        return True in proofs
    doubtful = [date for date in dates if int(date[1]) != int(date[3])]
    if all(date[2] == "." for date in doubtful):  # Hardly anyone writes the month first with dots.
        return True if doubtful else None
    if notation.day_first is None:
        raise InputError(
            f"Column {name!r} has {doubtful[0][0]!r}, in which the day may come first or second. "
            "Set data.day_first to true or false."
        )
    return notation.day_first


def read_durations(cells: pd.Series, notation: Notation, unit: str) -> tuple[Floats, Flags]:
    """Give durations or times of day in days or hours, and the rows that hold none.

    A plain number is in that unit already.
    """
    codes, texts = distinct(cells)
    numbers, unreadable = read_amounts(pd.Series(texts, name=cells.name), notation, unit)
    numbers = numbers.copy()
    for at, text in enumerate(texts):
        if match := DURATION.fullmatch(text.strip()):
            days, hours, minutes, seconds = map(float, match.groups("0"))
            numbers[at] = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) / SECONDS_IN[unit]
    return numbers[codes], (unreadable & np.isnan(numbers))[codes]
