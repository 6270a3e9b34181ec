"""Telling what each column of a training table is, and whether it can be a feature."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, sample_rows
from calibrant.config.fields import Kind
from calibrant.data.cells import TRUTHS, distinct, tidy, value_key
from calibrant.data.dates import is_date, may_be_day_numbers
from calibrant.data.notation import Notation
from calibrant.data.numbers import is_number
from calibrant.data.schema import Column, unreadable
from calibrant.data.table import Table

MAX_LEVELS = 1000
"""The most frequent values of a category are known by name; the rest are one, "(other)"."""
RARE_ROWS = 5
"""A level with fewer training rows than this gets no feature of its own."""
_SAMPLE_ROWS = 300
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|index|key)$|[a-z](ID|Id)$|^(?i:unnamed: 0|rownames)$")
_PLACE_NAME = re.compile("region|country|continent|market|territory|zone|area|iso", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,][^\d]{0,11})")


@dataclass(frozen=True)
class Finding:
    """How one column was read."""

    column: Column
    values: Floats
    unfit: str | None = None
    """Why it cannot be a feature: it is empty, constant, an id or text."""
    note: str | None = None


def looks_like_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def examine(table: Table, name: str, kind: Kind | None = None) -> Finding:
    """Read a column as ``kind``, or as what a sample of its cells suggests."""
    cells, notation = table[name], table.notation
    guess, unit = _guess(cells, notation)
    if (kind or guess) == "category":
        return _examine_category(cells, notation, forced=kind is not None)
    column = Column(name, kind or guess, unit=unit)
    values, strange = column.read(cells, notation)
    if strange.any():
        if kind is None and _is_coded(values, cells[strange]):
            return _examine_category(cells, notation, forced=False)
        remedy = ", or make the column a category in data.kinds"
        raise unreadable(cells[strange], column.kind, table.origin, remedy)
    found = np.unique(values[~np.isnan(values)])
    taken_for_numbers = kind is None and guess == "number"
    if column.kind == "boolean" or (taken_for_numbers and found.tolist() == [0, 1]):
        column = Column(name, "boolean", _truth_spellings(cells, values))
    unfit, note = _unvarying(values), None
    if taken_for_numbers and _is_serial(name, found, values):
        unfit = unfit or "id"
    if taken_for_numbers and may_be_day_numbers(found):
        note = f"Column {name!r} may hold a spreadsheet's dates as numbers (data.kinds decides)."
    return Finding(column, values, unfit, note)


def _truth_spellings(cells: pd.Series, values: Floats) -> tuple[str, ...]:
    """How the column first writes no and yes."""
    spellings = [distinct(cells[values == truth].head(1))[1] or [str(truth)] for truth in (0, 1)]
    return tuple(tidy(texts[0]) for texts in spellings)


def _guess(cells: pd.Series, notation: Notation) -> tuple[Kind, str]:
    """The likely kind, and the unit that follows its numbers."""
    if cells.dtype.kind in "biufM":
        return "date" if cells.dtype.kind == "M" else "number", ""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category", ""
    filled = cells[cells.notna() & (cells != "")] if cells.dtype == "str" else cells.dropna()
    codes, spellings = distinct(filled.iloc[sample_rows(len(filled), _SAMPLE_ROWS)])
    counts = Counter({tidy(text): 0 for text in spellings})
    counts.update(tidy(spellings[code]) for code in codes)
    counts = Counter({text: rows for text, rows in counts.items() if not notation.is_blank(text)})
    if all(value_key(text) in TRUTHS for text in counts):
        return _kind_of_truths(cells, notation), ""
    if sum(rows for text, rows in counts.items() if is_date(text)) > 0.7 * counts.total():
        return "date", ""
    if any(re.fullmatch(r"0\d+|\d{16,}", text) for text in counts):  # A code: every digit counts.
        return "category", ""
    if sum(rows for text, rows in counts.items() if is_number(text)) > 0.7 * counts.total():
        return "number", ""
    units = {match[1] if (match := _WITH_UNIT.fullmatch(text)) else "" for text in counts}
    if len(units) == 1 and len(counts) > 10 and (unit := units.pop()):
        return "number", unit
    return "category", ""


def _kind_of_truths(cells: pd.Series, notation: Notation) -> Kind:
    """A sample of 0 and 1, or of yes and no, may hide a rare third value."""
    keys = {value_key(text) for text in distinct(cells)[1] if not notation.is_blank(text)}
    if not keys & TRUTHS.keys() - {"0", "1"}:
        return "number"
    return "boolean" if keys <= TRUTHS.keys() else "category"


def _is_coded(values: Floats, strange: pd.Series) -> bool:
    """Whether words among numbers are levels, as in 0, 1, 2, 3+, and not slips of the hand."""
    found = np.unique(values[~np.isnan(values)])
    few_codes = len(found) <= 10 and np.array_equal(found, found.round())
    return few_codes or len(distinct(strange)[1]) > max(10, 0.05 * len(found))


def _unvarying(values: Floats) -> str | None:
    if np.isnan(values).all():
        return "empty"
    return "constant" if (values == values[0]).all() else None


def _is_serial(name: str, found: Floats, values: Floats) -> bool:
    """Whole numbers that never repeat, and either count the rows or have an id's name."""
    if len(found) < len(values) or not np.array_equal(found, found.round()):
        return False
    return looks_like_id(name) or (len(found) >= 20 and bool((np.diff(values) == 1).all()))


def _examine_category(cells: pd.Series, notation: Notation, forced: bool) -> Finding:
    name = str(cells.name)
    if not forced and (unfit := _id_or_text(cells, notation)):
        return Finding(
            Column(name, "category"), np.where(cells.isna() | (cells == ""), np.nan, 0), unfit
        )
    codes, texts = distinct(cells)
    spellings: dict[str, Counter[str]] = {}
    for text, rows in zip(texts, np.bincount(codes).tolist(), strict=True):
        spellings.setdefault(value_key(text), Counter())[tidy(text)] += rows
    blanks = {key for key in spellings if notation.is_blank(key)}
    if notation.missing is None:
        blanks -= _real_values(name, spellings)
    kept = sorted(spellings.keys() - blanks, key=lambda key: (-spellings[key].total(), key))
    levels = tuple(spellings[key].most_common(1)[0][0] for key in sorted(kept[:MAX_LEVELS]))
    column = Column(name, "category", levels)
    values, _ = column.read(cells, notation)
    note = None
    if len(kept) > MAX_LEVELS:
        note = f"Column {name!r} has {len(kept):,} values; all but {MAX_LEVELS:,} count as one."
    elif "na" in spellings and notation.missing is None:
        meaning = "a blank" if "na" in blanks else "a value"
        note = f"In column {name!r}, 'NA' is read as {meaning} (data.missing decides)."
    return Finding(column, values, _unvarying(values), note)


def _real_values(name: str, spellings: dict[str, Counter[str]]) -> set[str]:
    """The words that mean a blank elsewhere, but are values in this column."""
    real = {"none", "nil"} | ({"-", "--"} if "+" in spellings else set())
    others = [next(iter(texts)) for key, texts in spellings.items() if key not in ("na", "")]
    codes = sum(bool(re.fullmatch("[A-Z]{2,5}", text)) for text in others)
    if _PLACE_NAME.search(name) or codes * 2 >= len(others) > 0:
        real.add("na")
    return real


def _id_or_text(cells: pd.Series, notation: Notation) -> str | None:
    codes, texts = distinct(cells.iloc[sample_rows(len(cells), 20_000)])
    filled = np.array([not notation.is_blank(text) for text in texts])
    rows, different = filled[codes].sum(), filled.sum()
    if np.mean([len(text.split()) for text in texts]) >= 4 and different > max(20, rows / 4):
        return "text"
    named = looks_like_id(str(cells.name))
    return "id" if different > 0.9 * rows and (named or rows >= 20) else None
