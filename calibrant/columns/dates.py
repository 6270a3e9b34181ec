"""Dates as days since 1970, and durations, however people write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..arrays import Flags, Floats
from ..errors import InputError
from .cells import cell_text, distinct, name_key, tidy
from .notation import ORDERS, Notation, date_proof
from .numbers import in_doubt, read_amounts

_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d{{1,2}}\1\d{{1,2}}|\d{{4}}-(?:0\d|1[012])$"
    rf"|\d{{1,2}}[-/]\d{{1,2}}[-/](?:\d{{4}}|\d{{2}})|\d{{1,2}}\.\d{{1,2}}\.\d{{4}}"
    rf"|\d\d\.\d\d\.\d\d|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH}[-/ ]\d{{4}}$"
    rf"|(?:[a-z]+, )?{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})(?:[T ,].*)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"(19|20)\d{6}")
# What a spreadsheet leaves of a date that has lost its format: days since 1900.
_SERIAL, _SERIAL_OF_EPOCH = r"[1-6][0-9]{4}(?:\.[0-9]+)?", 25_569
_MILLISECONDS = r"-?[0-9]{1,13}"
_SHORT_YEAR = re.compile(
    rf"^(\d{{1,2}}[-/.]\d{{1,2}}[-/.]|\d{{1,2}}\D{{1,3}}{_MONTH}[-, ]+)(\d\d)(?![\d:])",
    re.IGNORECASE,
)
_OFFSET = r"(?i)\d:\d\d(?:[.,]\d+)? ?(?:[ap]m )?(z|utc|gmt|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)$"
DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
"""How pandas, Python and databases write a duration or a time of day."""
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


def read_dates(
    cells: pd.Series, notation: Notation, first_year: int | None = None, day_numbers: bool = True
) -> tuple[Floats, Flags]:
    """Give a column's dates (NaN for blanks), and the rows that hold none. Zones become UTC.

    A year of two digits is one of the hundred from ``first_year``. Without ``day_numbers``, a
    spreadsheet's count of days is a date only where the whole column is written so.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        return _days(pd.to_datetime(cells, utc=True)), np.zeros(len(cells), bool)
    codes, spellings = distinct(cells)
    texts = pd.Series([tidy(text) for text in spellings], dtype="str")
    dated = np.array([bool(_DATE.fullmatch(t) or _COMPACT.fullmatch(t)) for t in texts], bool)
    days = _parse(texts.where(dated), format="ISO8601")
    if (rest := np.flatnonzero(dated & np.isnan(days))).size:
        orders = _orders(cells, np.isin(codes, rest), texts[rest], notation)
        written = texts[rest].map(lambda text: _with_century(text, first_year))
        for day_first, order in ORDERS.items():
            rows = orders == order
            days[rest[rows]] = _parse(written[rows], format="mixed", dayfirst=day_first)
    # A word for a blank may look like a date, as 9999-12-31 does.
    asked = np.isnan(days) | bool(notation.missing)
    filled = np.ones(len(texts), bool)
    filled[asked] = [not notation.is_blank(text) for text in texts[asked]]
    if (other := filled & np.isnan(days)).any():
        days[other] = _counted(texts[other], day_numbers, whole=not dated[filled].any())
    return np.where(filled, days, np.nan)[codes], (filled & np.isnan(days))[codes]


def _orders(cells: pd.Series, rows: Flags, texts: pd.Series, notation: Notation) -> np.ndarray:
    """Give the order in which to read each text, or "" for one that contradicts its column."""
    orders = []
    for text in texts:
        question, proven = date_proof(text)
        order = (
            notation.answer(question, cells.name) if question else ORDERS[not text[:4].isdigit()]
        )
        if not (order or proven):
            found = cells[rows].map(lambda cell: date_proof(tidy(cell_text(cell))))
            doubtful = np.array([bool(asked and not way) for asked, way in found])
            choice = (
                "may have its day first or second. Write it as 2024-12-31, or set data.day_first"
            )
            raise in_doubt(cells[rows], doubtful, np.array([bool(way) for _, way in found]), choice)
        orders.append("" if order and proven and order != proven else order or proven)
    return np.array(orders)


def _with_century(text: str, first_year: int | None) -> str:
    if first_year is None or not (short := _SHORT_YEAR.match(text)):
        return text
    return f"{short[1]}{first_year + (int(short[2]) - first_year) % 100}{text[short.end() :]}"


def first_year_of(texts: Iterable[str]) -> int | None:
    """Find where years of two digits start, if there are any: after their longest gap."""
    years = sorted({int(short[2]) for text in texts if (short := _SHORT_YEAR.match(text.strip()))})
    if not years:
        return None
    first = years[np.diff(years, prepend=years[-1] - 100).argmax()]
    latest = pd.Timestamp.now().year + 2
    return latest - (latest - first) % 100


def century_around(days: Floats) -> int | None:
    """Give the first of the hundred years that have these dates in their middle."""
    years = 1970 + days // 365.25
    years = years[(years > 1900) & (years < 2100)]  # Others mostly stand for "never".
    return int((years.min() + years.max()) // 2 - 49) if len(years) else None


def _counted(texts: pd.Series, day_numbers: bool, whole: bool) -> Floats:
    """Read a spreadsheet's days since 1900, and the milliseconds since 1970 that JSON has."""
    serial, integer = (
        texts.str.fullmatch(each).to_numpy(bool) for each in (_SERIAL, _MILLISECONDS)
    )
    numbers = texts.where(serial | integer).astype(float).to_numpy()
    # Seconds since 1970 have ten digits at most, so a short count needs long ones beside it.
    long = np.abs(numbers) >= 1e10
    timed = integer & ~serial & (long | (whole and long.mean() > 0.9))
    saved_so = whole and serial.all() and (len(texts) > 2 or numbers.min() > _SERIAL_OF_EPOCH)
    days = np.where(timed, numbers // 1000 / 86_400, np.nan)
    return np.where(serial & (day_numbers or saved_so), numbers - _SERIAL_OF_EPOCH, days)


def zones_in(cells: pd.Series) -> tuple[Flags, Flags]:
    """Flag the cells that are offset from UTC, and those that name no zone. UTC is neither."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        offset = cells.dt.tz_localize(None) != cells.dt.tz_convert(None)
        return offset.to_numpy(), np.zeros(len(cells), bool)
    if cells.dtype.kind == "M":
        return np.zeros(len(cells), bool), np.ones(len(cells), bool)
    codes, spellings = distinct(cells)
    texts = pd.Series(spellings, dtype="str").str.strip()
    zones = texts[texts.str.contains(":")].str.extract(_OFFSET)[0].reindex(texts.index)
    unnamed = zones.isna() & ~texts.str.fullmatch(r"-?\d{11,}")
    return zones.str.contains("[1-9]").to_numpy(bool)[codes], unnamed.to_numpy(bool)[codes]


def settle_zones(columns: Iterable[pd.Series], origin: str) -> dict[str, bool]:
    """Tell of each column whether its times have offsets or no zone, and refuse one with both."""
    has_offsets = {}
    for cells in columns:
        offset, unnamed = zones_in(cells)
        if offset.any() and unnamed.any():
            raise InputError(
                f"{origin}: column {cells.name!r} has an offset from UTC in row "
                f"{cells.index[offset][0] + 1}, and no zone in row {cells.index[unnamed][0] + 1}. "
                "Write a zone in all of its cells or in none."
            )
        if offset.any() or unnamed.all():
            has_offsets[name_key(cells.name)] = bool(offset.any())
    return has_offsets


def check_zone(cells: pd.Series, notation: Notation, origin: str) -> None:
    """Refuse times with no zone in a column that had offsets, and offsets in one that had none."""
    has_offsets = notation.has_offsets.get(name_key(cells.name))
    if has_offsets is not None and len(odd := cells[zones_in(cells)[has_offsets]]):
        now, then = ("no zone", "offsets from UTC") if has_offsets else ("an offset", "no zone")
        raise InputError(
            f"{origin}, row {odd.index[0] + 1}: column {cells.name!r} has "
            f"{cell_text(odd.iloc[0])[:60]!r}, with {now}, and in training its times had {then}. "
            "Write them as in training."
        )


def _parse(texts: pd.Series, **how: object) -> Floats:
    return _days(pd.to_datetime(texts, errors="coerce", utc=True, **how))


def _days(moments: pd.Series) -> Floats:
    seconds = (moments.dt.as_unit("s") - _EPOCH).dt.total_seconds()
    return seconds.to_numpy(float, na_value=np.nan) / 86_400


def read_durations(cells: pd.Series, notation: Notation, unit: str) -> tuple[Floats, Flags]:
    """Give durations or times of day in days or hours, and the rows that hold none.

    A plain number is in that unit already.
    """
    codes, texts = distinct(cells)
    numbers, unreadable = read_amounts(cells, notation, unit)
    durations = np.full(len(texts), np.nan)
    for at, text in enumerate(texts):
        if match := DURATION.fullmatch(text.strip()):
            days, hours, minutes, seconds = map(float, match.groups("0"))
            total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
            durations[at] = total / SECONDS_IN[unit]
    numbers = np.where(unreadable, durations[codes], numbers)
    return numbers, unreadable & np.isnan(numbers)
