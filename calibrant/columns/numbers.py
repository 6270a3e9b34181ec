"""Numbers as people write them: ``1.234,5``, ``$1,200``, ``(30)``, ``12%``."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Flags, Floats
from ..errors import InputError
from .cells import TRUTHS, distinct, held_type, tidy, value_key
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
    return float(f"{digits}e-2") if percent and "e" not in digits.lower() else float(digits)


def is_number(text: str) -> bool:
    """Tell whether a text is a number with either decimal mark."""
    return value_key(text) in _INFINITIES or any(
        not np.isnan(parse_number(text, mark)) for mark in ".,"
    )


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
    if (numbers := _plain_numbers(cells, notation)) is not None:
        return numbers, np.zeros(len(cells), bool)
    codes, texts = distinct(cells)
    blank = np.array([notation.is_blank(text) for text in texts])
    numbers = _either_mark([t.strip().removesuffix(unit) for t in texts], notation, cells.name)
    for at in np.flatnonzero(np.isnan(numbers)):
        if (key := value_key(texts[at])) in _INFINITIES:
            numbers[at] = -np.inf if key[0] == "-" else np.inf
        elif truths:
            numbers[at] = TRUTHS.get(key, np.nan)
    return np.where(blank, np.nan, numbers)[codes], (np.isnan(numbers) & ~blank)[codes]


def _plain_numbers(cells: pd.Series, notation: Notation) -> Floats | None:
    """Read a column that needs no interpreting the quick way, or give None."""
    if any(is_number(word) for word in notation.missing or ()):
        return None
    if cells.dtype.kind in "biuf" or cells.empty:
        return cells.to_numpy(float, na_value=np.nan)
    if (held := held_type(cells)) in NUMERIC:
        return cells.astype(object).where(cells.notna(), np.nan).to_numpy(float)
    if held != "string":
        return None
    texts = pa.array(cells.astype("str"))
    if notation.decimal != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if notation.decimal == ",":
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


def _either_mark(texts: list[str], notation: Notation, name: object) -> Floats:
    """Read with the decimal mark that fits more of the column, and else with the table's."""
    readings = {mark: np.array([parse_number(text, mark) for text in texts]) for mark in ".,"}
    point, comma = readings.values()
    if (failures := np.isnan(point).sum() - np.isnan(comma).sum()) != 0:
        return comma if failures > 0 else point
    differ = np.flatnonzero(np.nan_to_num(point) != np.nan_to_num(comma))
    if notation.decimal is None and len(differ):
        first = differ[0]
        raise InputError(
            f"Column {name!r} has {texts[first]!r}, which may be {point[first]:g} or "
            f"{comma[first]:g}. Set data.decimal to '.' or ','."
        )
    return readings[notation.decimal or "."]
