"""Numbers as people write them: ``1.234,5``, ``$1,200``, ``(30)``, ``12%``."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calibrant.arrays import Flags, Floats
from calibrant.data.cells import TRUTHS, distinct, tidy, value_key
from calibrant.data.notation import Notation
from calibrant.errors import InputError

_CURRENCY = re.compile(r"(?:US|R)?[$€£¥₹₩₽₫]|\b(?:USD|EUR|GBP|CHF|JPY|CNY)\b")
_DIGITS = r"(?:\d+|[1-9]\d{{0,2}}(?:[{0} '](?:\d{{2}}[{0}])*\d{{3}})+)"
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:{_DIGITS.format(group)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII
    )
    for mark, group in (".,", ",.")
}
_INFINITIES = {"inf", "-inf", "+inf", "infinity", "-infinity"}


def parse_number(text: str, decimal: str) -> float:
    """The number that a text is with that decimal mark, or NaN."""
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
    return value_key(text) in _INFINITIES or any(
        not np.isnan(parse_number(text, mark)) for mark in ".,"
    )


def read_numbers(
    cells: pd.Series, notation: Notation, unit: str = "", truths: bool = False
) -> tuple[Floats, Flags]:
    """A column's numbers (NaN for blanks and infinities), and the rows that hold none.

    With ``truths``, yes is 1 and no is 0.
    """
    numbers = _plain_numbers(cells, notation)
    if numbers is not None:
        return np.where(np.isinf(numbers), np.nan, numbers), np.zeros(len(cells), bool)
    codes, texts = distinct(cells)
    blank = np.array([notation.is_blank(text) or value_key(text) in _INFINITIES for text in texts])
    numbers = _either_mark(
        [text.strip().removesuffix(unit) for text in texts], notation, cells.name
    )
    for position in np.flatnonzero(np.isnan(numbers) & truths):
        numbers[position] = TRUTHS.get(value_key(texts[position]), np.nan)
    unreadable = np.isnan(numbers) & ~blank
    return np.where(blank | np.isinf(numbers), np.nan, numbers)[codes], unreadable[codes]


def _plain_numbers(cells: pd.Series, notation: Notation) -> Floats | None:
    """The quick way, for columns that need no interpreting."""
    if any(is_number(word) for word in notation.missing or ()):
        return None
    if cells.dtype.kind in "biuf" or cells.empty:
        return cells.to_numpy(float, na_value=np.nan)
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    texts = pc.utf8_trim_whitespace(pa.array(cells))
    if notation.decimal != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if notation.decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    blanks = pa.array(["", *(("NA", "?") if notation.missing is None else ())], texts.type)
    with suppress(pa.ArrowInvalid):
        texts = pc.if_else(pc.is_in(texts, blanks), None, texts)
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
