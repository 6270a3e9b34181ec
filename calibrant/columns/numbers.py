"""Numbers as people write them: ``1.234,5``, ``$1,200``, ``(30)``, ``12%``."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Flags, Floats
from ..errors import InputError
from .cells import TRUTHS, cell_text, distinct, held_type, tidy, value_key
from .notation import Notation

_CURRENCY = re.compile(r"(?:US|R)?[$€£¥₹₩₽₫]|\b(?:USD|EUR|GBP|CHF|JPY|CNY)\b")
_DIGITS = r"(?:\d+|[1-9]\d{{0,2}}(?:[{0} '](?:\d{{2}}[{0}])*\d{{3}})+)"
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:{_DIGITS.format(group)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII
    )
    for mark, group in (".,", ",.")
}
_INFINITIES = {"inf", "-inf", "+inf", "infinity", "-infinity", "+infinity", "∞", "-∞", "+∞"}
NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")


def parse_number(text: str, decimal: str) -> float:
    """Give the number that a text is with that decimal mark, or NaN."""
    text = unicodedata.normalize("NFKC", tidy(text))
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = _CURRENCY.sub("", text).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    elif text.endswith("-"):
        text = "-" + text[:-1]
    percent = text.endswith("%")
    text = text.removesuffix("%").strip().replace("- ", "-")
    if not _PATTERNS[decimal].fullmatch(text):
        return np.nan
    digits = re.sub(rf"[^\deE+{decimal}-]", "", text).replace(",", ".")
    # Shifting the exponent keeps 12.3% equal to 0.123 to the last bit.
    mantissa, _, exponent = digits.lower().partition("e")
    return float(f"{mantissa}e{int(exponent[:20] or 0) - 2 * percent}")


def is_number(text: str) -> bool:
    """Tell whether a text is a number with either decimal mark."""
    return value_key(text) in _INFINITIES or any(
        not np.isnan(parse_number(text, mark)) for mark in ".,"
    )


def are_percentages(cells: pd.Series) -> Flags:
    """Flag the cells that have a % sign."""
    if cells.dtype.kind != "O":
        return np.zeros(len(cells), bool)
    return cells.astype("str").str.contains("%", regex=False, na=False).to_numpy(bool)


def read_numbers(cells: pd.Series, notation: Notation) -> tuple[Floats, Flags]:
    """Give a column's finite numbers, with NaN elsewhere, and the rows that hold no number."""
    numbers, unreadable = read_amounts(cells, notation)
    return np.where(np.isinf(numbers), np.nan, numbers), unreadable


def read_amounts(
    cells: pd.Series, notation: Notation, unit: str = "", truths: bool = False
) -> tuple[Floats, Flags]:
    """Give a column's numbers, infinite ones too, and the rows that hold neither one nor a blank.

    ``unit`` may follow each number. With ``truths``, yes is 1 and no is 0.
    """
    mark = notation.answer("decimal", cells.name)
    numbers, unreadable = _plain_numbers(cells, notation, mark), np.zeros(len(cells), bool)
    if numbers is None:
        numbers, unreadable = _written_numbers(cells, notation, mark, unit, truths)
    if codes := [parse_number(word, ".") for word in notation.missing or ()]:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    return numbers, unreadable


def _written_numbers(
    cells: pd.Series, notation: Notation, mark: str | None, unit: str, truths: bool
) -> tuple[Floats, Flags]:
    # A float among texts is a number already, whatever the mark of the texts.
    typed = np.zeros(len(cells), bool)
    if cells.dtype.kind == "O" and held_type(cells) != "string":
        typed = np.array([isinstance(cell, float | np.floating | Decimal) for cell in cells], bool)
    codes, texts = distinct(cells.mask(typed) if typed.any() else cells)
    blank = np.array([notation.is_blank(text) for text in texts])
    bare = [text.strip().removesuffix(unit) for text in texts]
    readings = [np.array([parse_number(text, each) for text in bare]) for each in mark or ".,"]
    numbers = np.fmin(readings[0], readings[-1])
    if (doubtful := (numbers < np.fmax(readings[0], readings[-1])) & ~blank).any():
        sure = np.isnan(readings[0]) != np.isnan(readings[1])
        point, comma = (each[doubtful.argmax()] for each in readings)
        choice = f"may be {point:g} or {comma:g}. Write it plainly, or set data.decimal"
        raise in_doubt(cells, doubtful[codes], sure[codes], choice)
    for at in np.flatnonzero(np.isnan(numbers)):
        if (key := value_key(texts[at])) in _INFINITIES:
            numbers[at] = -np.inf if key[0] == "-" else np.inf
        elif truths:
            numbers[at] = TRUTHS.get(key, np.nan)
    values = np.where(blank, np.nan, numbers)[codes]
    values[typed] = cells[typed].to_numpy(float)
    return values, (np.isnan(numbers) & ~blank)[codes]


def in_doubt(cells: pd.Series, doubtful: Flags, proofs: Flags, choice: str) -> InputError:
    """Make the error for a cell that can be read in two ways, with one that raises the doubt."""

    def first(rows: Flags) -> str:
        return f"{cell_text(cells[rows].iloc[0])!r} in row {cells.index[rows][0] + 1}"

    beside = f"{first(proofs)}, and " if proofs.any() else ""
    return InputError(f"Column {cells.name!r} has {beside}{first(doubtful)}, which {choice}.")


def _plain_numbers(cells: pd.Series, notation: Notation, mark: str | None) -> Floats | None:
    """Read a column that needs no interpreting the quick way, or give None."""
    if _INFINITIES.intersection(notation.missing or ()):
        return None
    if cells.dtype.kind in "biuf" or cells.empty:
        return cells.to_numpy(float, na_value=np.nan)
    if (held := held_type(cells)) in NUMERIC:
        return cells.astype(object).where(cells.notna(), np.nan).to_numpy(float)
    if held != "string":
        return None
    texts = pa.array(cells.astype("str"))
    if mark != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if mark == ",":
        texts = pc.replace_substring(texts, ",", ".")
    if (numbers := _cast(texts)) is not None:
        return numbers
    texts = pc.utf8_trim_whitespace(texts)
    blanks = pa.array(["", *(("NA", "?") if notation.missing is None else ())], texts.type)
    return _cast(pc.if_else(pc.is_in(texts, blanks), None, texts))


def _cast(texts: pa.Array) -> Floats | None:
    with suppress(pa.ArrowInvalid):
        pc.cast(texts[:200], pa.float64())  # A failure is slow, so the first rows are tried alone.
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    return None
