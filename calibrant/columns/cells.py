"""What the text of one cell means, however it was spelled."""

import re
import unicodedata
from collections.abc import Collection
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..arrays import Ints
from ..errors import InputError, listing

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
    """Give any value as the text that a person would type for it. A blank is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray):
        return str(value)
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and -1e16 < value < 1e16:
        return str(int(value))
    if isinstance(value, datetime | date):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def tidy(text: str) -> str:
    """Remove stray spaces, invisible characters and enclosing single quotes."""
    text = " ".join(_INVISIBLE.sub("", text).split())
    if len(text) > 2 and text[0] == text[-1] == "'":
        text = text[1:-1]
    return unicodedata.normalize("NFC", text)


def value_key(text: str) -> str:
    """Give one key to the spellings of a value: ``Yes`` and `` YES.``, or ``1`` and ``1.0``."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold().removesuffix(".")
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key


def truth_key(key: str) -> str:
    """Give one key to ``yes`` and ``true`` as well."""
    return str(int(TRUTHS[key])) if key in TRUTHS else key


def _code_key(key: str) -> str:
    """Give one key to ``007`` and ``7`` as well."""
    return (key.lstrip("0") or "0") if key.isdigit() else key


@lru_cache(maxsize=20_000, typed=True)
def name_key(name: object) -> str:
    """Give one key to the spellings of a name: ``Total Charges`` and ``total_charges``."""
    return re.sub(r"[\s_]+", "", value_key(str(name)))


def distinct(cells: pd.Series) -> tuple[Ints, list[str]]:
    """Give which of a column's different texts each row has, and those texts."""
    try:
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Lists and records cannot be hashed.
        codes, values = pd.factorize(cells.map(str, na_action="ignore"), use_na_sentinel=False)
    return codes, [cell_text(value) for value in values.tolist()]


def as_text(cells: pd.Series) -> pd.Series:
    """Give a column as stripped text, as an id is kept."""
    if cells.dtype == np.int64:
        cells = pa.array(cells).cast(pa.string()).to_pandas()
    elif not isinstance(cells.dtype, pd.StringDtype):
        codes, texts = distinct(cells)
        cells = pd.Series(pd.array(texts, dtype="str").take(codes))
    return cells.fillna("").str.strip().reset_index(drop=True)


def held_type(cells: pd.Series) -> str:
    """Name what a column holds, whatever its dtype, as ``pandas.api.types.infer_dtype`` does."""
    if isinstance(cells.dtype, pd.StringDtype):
        return "string"
    return pd.api.types.infer_dtype(cells.dropna().to_numpy(object))


def is_text(cells: pd.Series) -> bool:
    """Tell whether a column holds text alone."""
    return held_type(cells) == "string"


def texts_in(cells: pd.Series) -> pd.Series:
    """Give those of a column's cells that are text."""
    if cells.dtype == "str":
        return cells
    texts = cells.tolist() if cells.dtype.kind in "OU" else []
    # Arrow holds no lone surrogate, which a Python string may.
    valid = [text.encode(errors="replace").decode() for text in texts if isinstance(text, str)]
    return pd.Series(valid, dtype="str")


class Levels:
    """Known values, found by any of their spellings."""

    def __init__(self, levels: list[tuple[str, int]]) -> None:
        self._exact = {value_key(level): code for level, code in levels}
        # Beside M, an F is no way of writing false.
        self._loosen = truth_key if self._exact.keys() <= TRUTHS.keys() else _code_key
        self._loose = {self._loosen(key): code for key, code in self._exact.items()}

    def find(self, text: str) -> int | None:
        """Give the code of the level that a text spells, if any."""
        key = value_key(text)
        return self._exact.get(key, self._loose.get(self._loosen(key)))


def find_name(name: str, names: Collection[str], origin: str = "The table") -> str | None:
    """Find a column by its name, whatever its letter case and spacing. This is the only lookup."""
    if name in names:
        return name
    found = [each for each in names if name_key(each) == name_key(name)]
    if len(found) > 1:
        raise InputError(f"{origin} has {listing(found)}. Name just one of them {name!r}.")
    return found[0] if found else None
