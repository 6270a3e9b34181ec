"""What each column of a training table holds, and whether it is a feature."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints, is_shared, sample_rows
from calibrant.columns.cells import (
    TRUTHS,
    as_text,
    distinct,
    is_text,
    name_key,
    texts_in,
    tidy,
    value_key,
)
from calibrant.columns.dates import (
    DURATION,
    century_around,
    date_text,
    first_year_of,
    is_date,
    may_be_day_numbers,
)
from calibrant.columns.notation import Notation
from calibrant.columns.numbers import are_percentages, is_number
from calibrant.columns.schema import Column, unreadable
from calibrant.columns.table import Table
from calibrant.columns.words import is_unspaced
from calibrant.config.fields import Kind
from calibrant.models.made_up import outer_range

MAX_LEVELS = 1000
"""The most frequent values of a category are known by name; the rest are one, "(other)"."""
RARE_ROWS = 5
"""A level with fewer training rows than this gets no feature of its own."""
_SAMPLE_ROWS = 300
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|index|key)$|[a-z](ID|Id)$|^(?i:unnamed: 0|rownames)$")
_PLACE_NAME = re.compile("region|country|continent|market|territory|zone|area|iso", re.IGNORECASE)
_PERSONAL_NAME = re.compile(
    r"(full|first|last|given|family|sur|customer|client|patient|employee|applicant|contact|user"
    r"|member|borrower|passenger|person|student|owner)?name|.*(address|street)(line)?\d?"
)
"""The `name_key` of a column whose words identify someone, and so are not taken for text."""
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,][^\d]{0,11})")


@dataclass(frozen=True)
class ExaminedColumn:
    """One column of a training table, as it was read."""

    column: Column
    values: Floats
    unfit: str | None = None
    """Why it cannot be a feature: empty, constant, id, nested or complex."""
    note: str | None = None


def looks_like_id(name: str) -> bool:
    """Tell whether a column's name is like an id's."""
    return _ID_NAME.search(name) is not None


def examine(table: Table, name: str, kind: Kind | None = None) -> ExaminedColumn:
    """Read a column as ``kind``, or as what a sample of its cells suggests."""
    cells, notation = table[name], table.notation
    if kind is None and (held := _unusable(cells)):
        return ExaminedColumn(Column(name, "category"), np.where(cells.isna(), np.nan, 0), held)
    guess = _guess(name, cells, notation)
    column = replace(guess, kind=kind or guess.kind)
    if column.kind == "category":
        return _examine_category(cells, notation, forced=kind is not None)
    if column.kind == "text":
        return _examine_text(cells, notation)
    if column.kind == "date":
        column = replace(column, first_year=first_year_of(texts_in(cells).dropna().unique()))
    values, strange = column.read(cells, notation)
    if strange.any():
        contradict = all(is_number(t) or is_date(t) for t in distinct(cells[strange])[1][:100])
        if kind is None and not contradict and _is_coded(values, cells[strange]):
            return _examine_category(cells, notation, forced=False)
        remedy = ", or make the column a category in data.kinds"
        raise unreadable(cells[strange], column, table.origin, remedy)
    if np.isinf(values).any():
        column = replace(column, infinities=_stand_ins(values))
        values = column.finite(values)
    filled = values[~np.isnan(values)]
    taken_for_numbers = kind is None and column.kind == "number" and not column.duration
    zero_or_one = taken_for_numbers and _are_zeros_and_ones(filled)
    if column.kind == "boolean" or zero_or_one:
        spellings = _truth_spellings(cells, values)
        column = Column(name, "boolean", spellings, infinities=column.infinities)
    unfit = _unvarying(values) or ("id" if taken_for_numbers and _is_serial(name, values) else None)
    note = _remark(column, filled, taken_for_numbers)
    if column.kind == "date":
        column = replace(column, first_year=century_around(filled))
    return ExaminedColumn(_with_percent_rule(column, cells, np.abs(filled)), values, unfit, note)


def _with_percent_rule(column: Column, cells: pd.Series, sizes: Floats) -> Column:
    """Note whether the column has percentages, so that 12 is never read as 12%, nor the reverse."""
    if column.kind != "number" or column.unit or not len(sizes):
        return column
    if not are_percentages(cells).any():
        return replace(column, takes_percent=bool(np.quantile(sizes, 0.99) <= 1))
    # A round number above all the fractions, and midway to a hundred times the usual one.
    most = max(2 * sizes.max(), 10 * np.median(sizes)) or 1
    return replace(column, most_fraction=float(f"{most:.1g}"))


def _are_zeros_and_ones(filled: Floats) -> bool:
    zeros, ones = (filled == 0).sum(), (filled == 1).sum()
    return bool(zeros and ones and zeros + ones == len(filled))


def _unusable(cells: pd.Series) -> str:
    """Name the type of a column that is neither numbers, dates nor words."""
    types = set(map(type, cells.tolist())) if cells.dtype in (object, "c8", "c16") else set()
    return "nested" if types & {list, dict, set, np.ndarray} else "complex" * (complex in types)


def _stand_ins(values: Floats) -> tuple[float | None, float | None]:
    """Choose finite values just beyond the others, so odd that no real cell will equal them."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = outer_range(finite)  # From the extremes themselves, they would give those away.
    gap = (high - low or 1) * np.pi / 30
    return (
        low - gap if -np.inf in values else None,
        high + gap if np.inf in values else None,
    )


def _remark(column: Column, filled: Floats, guessed_number: bool) -> str | None:
    """Say what a user may not expect of how a column of numbers or dates was read."""
    if column.infinities != (None, None):
        remark = "has infinite values, which are told apart from blanks and from all other numbers"
    elif column.duration:
        remark = f"holds durations or times of day, which are read as {column.duration}"
    elif guessed_number and may_be_day_numbers(filled):
        remark = "may hold a spreadsheet's dates as numbers (data.kinds decides)"
    elif column.kind == "date" and len(filled) and column.first_year:
        first, last = date_text(filled.min()), date_text(filled.max())
        remark = f"has years of two digits, and is read as running from {first} to {last}"
    else:
        return None
    return f"Column {column.name!r} {remark}."


def _truth_spellings(cells: pd.Series, values: Floats) -> tuple[str, ...]:
    """Give the column's first spellings of no and yes."""
    spellings = [distinct(cells[values == truth].head(1))[1] or [str(truth)] for truth in (0, 1)]
    return tuple(tidy(texts[0]) for texts in spellings)


def _guess(name: str, cells: pd.Series, notation: Notation) -> Column:
    """Give a column its likely kind: by its dtype if that tells, and else by a sample."""
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return Column(name, "date", day_numbers=False)
    if cells.dtype.kind in "biuf":
        return Column(name, "category" if _needs_every_digit(cells) else "number")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return Column(name, "category")
    filled = np.flatnonzero(cells.notna() & (cells != "") if is_text(cells) else cells.notna())
    sample = cells.iloc[filled[sample_rows(len(filled), _SAMPLE_ROWS)]]
    codes, spellings = distinct(sample)
    if len(spellings) > 2 and all(map(_PLAIN_NUMBER.fullmatch, spellings)):
        return Column(name, "number")
    counts = Counter(np.array([tidy(text) for text in spellings], object)[codes])
    counts = Counter({text: rows for text, rows in counts.items() if not notation.is_blank(text)})
    if all(value_key(text) in TRUTHS for text in counts):
        return Column(name, _kind_of_truths(cells, notation))
    # A few times of day that are written as text are more likely to name slots.
    if all(map(DURATION.fullmatch, counts)) and (len(counts) > 24 or not is_text(sample)):
        return Column(name, "number", duration="days" if "day" in "".join(counts) else "hours")
    if sum(rows for text, rows in counts.items() if is_date(text)) > 0.7 * counts.total():
        return Column(name, "date", day_numbers=False)
    if any(re.fullmatch(r"0\d+|\d{16,}", text) for text in counts):  # A code: every digit counts.
        return Column(name, "category")
    if sum(rows for text, rows in counts.items() if is_number(text)) > 0.7 * counts.total():
        return Column(name, "number")
    units = {match[1] if (match := _WITH_UNIT.fullmatch(text)) else "" for text in counts}
    unit = units.pop() if len(units) == 1 and len(counts) > 10 else ""
    return Column(name, "number" if unit else "category", unit=unit)


def _needs_every_digit(cells: pd.Series) -> bool:
    """Tell whether integers are codes so long that floats would mix them up."""
    whole = cells.dropna().to_numpy() if cells.dtype.kind in "iu" else np.zeros(0)
    long = pd.unique(whole[np.abs(whole) > 2**53])
    return len(pd.unique(long.astype(float))) < 0.9 * len(long)


def _kind_of_truths(cells: pd.Series, notation: Notation) -> Kind:
    """Look at every row, since a sample of yes and no may hide a rare third value."""
    keys = {value_key(text) for text in distinct(cells)[1] if not notation.is_blank(text)}
    if not keys & TRUTHS.keys() - {"0", "1"}:
        return "number"
    return "boolean" if keys <= TRUTHS.keys() else "category"


def _is_coded(values: Floats, strange: pd.Series) -> bool:
    """Tell whether words among numbers are levels, as in 0, 1, 2, 3+, and not slips of the hand."""
    found = np.unique(values[~np.isnan(values)])
    few_codes = len(found) <= 10 and np.array_equal(found, found.round())
    return few_codes or len(distinct(strange)[1]) > max(10, 0.05 * len(found))


def _unvarying(values: Floats) -> str | None:
    if np.isnan(values).all():
        return "empty"
    return "constant" if (values == values[0]).all() else None


def _is_serial(name: str, values: Floats) -> bool:
    """Tell whether whole numbers never repeat, and either count the rows or have an id's name."""
    counting = len(values) >= 20 and (np.diff(values) == 1).all()
    whole = (counting or looks_like_id(name)) and np.array_equal(values, values.round())
    return bool(whole) and len(np.unique(values)) == len(values)


def _examine_category(cells: pd.Series, notation: Notation, forced: bool) -> ExaminedColumn:
    name = str(cells.name)
    codes, texts = distinct(cells)
    other = None if forced else _id_or_text(name, codes, texts, notation)
    if other == "text":
        return _examine_text(cells, notation)
    if other:
        return ExaminedColumn(
            Column(name, "category"), np.where(as_text(cells) == "", np.nan, 0), other
        )
    spellings: dict[str, Counter[str]] = {}
    for text, rows in zip(texts, np.bincount(codes).tolist(), strict=True):
        spellings.setdefault(value_key(text), Counter())[tidy(text)] += rows
    blanks = {key for key in spellings if notation.is_blank(key)}
    if notation.missing is None:
        blanks -= _real_values(name, spellings)
    kept = sorted(spellings.keys() - blanks, key=lambda key: (-spellings[key].total(), key))
    levels = tuple(spellings[key].most_common(1)[0][0] for key in sorted(kept[:MAX_LEVELS]))
    column = Column(name, "category", levels)
    values = column.read(pd.Series(texts), notation)[0]
    others = {text.strip(" ") for text in compress(texts, values < len(levels))} - {*levels}
    column, values = replace(column, spellings=tuple(sorted(others))), values[codes]
    note = None
    if len(kept) > MAX_LEVELS:
        note = f"Column {name!r} has {len(kept):,} values; all but {MAX_LEVELS:,} count as one."
    elif "na" in spellings and notation.missing is None:
        meaning = "a blank" if "na" in blanks else "a value"
        note = f"In column {name!r}, 'NA' is read as {meaning} (data.missing decides)."
    return ExaminedColumn(column, values, _unvarying(values), note)


def _examine_text(cells: pd.Series, notation: Notation) -> ExaminedColumn:
    column = Column(str(cells.name), "text")
    values = column.read(cells, notation)[0]
    return ExaminedColumn(column, values, _unvarying(values))


def _real_values(name: str, spellings: dict[str, Counter[str]]) -> set[str]:
    """Give the words that mean a blank elsewhere, but are values in this column."""
    real = {"none", "nil"} | ({"-", "--"} if "+" in spellings else set())
    others = [next(iter(texts)) for key, texts in spellings.items() if key not in ("na", "")]
    codes = sum(bool(re.fullmatch("[A-Z]{2,5}", text)) for text in others)
    if _PLACE_NAME.search(name) or codes * 2 >= len(others) > 0:
        real.add("na")
    return real


def _id_or_text(name: str, codes: Ints, texts: list[str], notation: Notation) -> str | None:
    """Tell free text, which is phrases from no fixed list, and ids from a category."""
    sizes = np.bincount(codes[sample_rows(len(codes), 20_000)])
    kept = [code for code in np.flatnonzero(sizes) if not notation.is_blank(texts[code])]
    sizes, different = sizes[kept], len(kept)
    if different > 20 and not (looks_like_id(name) or _PERSONAL_NAME.fullmatch(name_key(name))):
        some = sample_rows(different, _SAMPLE_ROWS)
        words = np.mean([_count_words(texts[kept[at]][:1000]) for at in some])
        open_ended = sizes[sizes < RARE_ROWS].sum() > 0.05 * sizes.sum()
        if (words >= 1.5 and open_ended) or (words >= 4 and different > 100):
            return "text"
    rows = sizes.sum()
    return "id" if different > 0.9 * rows and (looks_like_id(name) or rows >= 20) else None


def _count_words(text: str) -> float:
    """Count the words of a phrase. A code, with digits among its letters or no spaces, has none."""
    parts = [part for part in re.split(r"[\s,;|]+", text) if part]
    words = [part for part in parts if part[1:] and not re.search(r"[\d@_]|://", part)]
    unspaced = sum(map(is_unspaced, text))
    return max(len(words) * (2 * len(words) >= len(parts)), 0.4 * unspaced)


def common_levels(column: Column, values: Floats, groups: Ints | None, min_cases: int) -> Flags:
    """Flag each of a category's levels that enough cases share."""
    count = len(column.levels)
    codes = np.nan_to_num(values, nan=count).astype(int)
    return is_shared(codes, groups, min_cases, count)[:count]
