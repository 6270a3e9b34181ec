"""What the text of one cell says, however it was spelled."""

import re
import unicodedata
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Ints

BLANK_WORDS = frozenset(
    {"na", "n/a", "n.a", "nan", "nat", "null", "(null)", "none", "nil", "missing", "<na>", "\\n"}
    | {"?", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
    | {"#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
TRUTHS = dict.fromkeys(("yes", "y", "true", "t", "1"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "f", "0"), 0.0
)
_INVISIBLE = re.compile("[\x00\ufeff\u200b]")
_WHOLE = re.compile(r"(-?\d+)\.0+")


def cell_text(value: Any) -> str:
    """Any value as the text that a person would type for it. A blank is empty."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and -1e16 < value < 1e16:
        return str(int(value))
    if isinstance(value, datetime | date):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def tidy(text: str) -> str:
    """Without stray spaces, invisible characters and enclosing single quotes."""
    text = " ".join(_INVISIBLE.sub("", text).split())
    if len(text) > 2 and text[0] == text[-1] == "'":
        text = text[1:-1]
    return unicodedata.normalize("NFC", text)


def value_key(text: str) -> str:
    """Equal for spellings of one value: ``Yes``, `` YES.`` and so on, or ``1`` and ``1.0``."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold().removesuffix(".")
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key


def truth_key(key: str) -> str:
    """Also equal for ``yes`` and ``true``."""
    return str(int(TRUTHS[key])) if key in TRUTHS else key


def _code_key(key: str) -> str:
    """Also equal for ``007`` and ``7``."""
    return (key.lstrip("0") or "0") if key.isdigit() else key


def name_key(name: object) -> str:
    """Equal for spellings of one column name: ``Total Charges`` and ``total_charges``."""
    return re.sub(r"[\s_]+", "", value_key(str(name)))


def distinct(cells: pd.Series) -> tuple[Ints, list[str]]:
    """A column's different texts, and which of them each row has."""
    try:
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Lists and records cannot be hashed.
        codes, values = pd.factorize(cells.map(str))
    return codes, [cell_text(value) for value in values.tolist()]


def as_text(cells: pd.Series) -> pd.Series:
    """A column as stripped text, as an id is kept."""
    if not isinstance(cells.dtype, pd.StringDtype):
        codes, texts = distinct(cells)
        cells = pd.Series(pd.array(texts, dtype="str").take(codes))
    return cells.fillna("").str.strip().reset_index(drop=True)


def is_text(cells: pd.Series) -> bool:
    """Tell whether a column holds text alone, whatever its dtype."""
    return pd.api.types.infer_dtype(cells.dropna().unique().tolist()) == "string"


class Levels:
    """Finds which of some known values a cell spells."""

    def __init__(self, levels: list[tuple[str, int]]) -> None:
        self._exact = {value_key(level): code for level, code in levels}
        # Beside M, an F is no way of writing false.
        self._loosen = truth_key if self._exact.keys() <= TRUTHS.keys() else _code_key
        self._loose = {self._loosen(key): code for key, code in self._exact.items()}

    def find(self, text: str) -> int | None:
        key = value_key(text)
        return self._exact.get(key, self._loose.get(self._loosen(key)))
