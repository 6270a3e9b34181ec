"""The conventions that a whole table is written in: its decimal mark, date order and blanks."""

import re
from dataclasses import dataclass

import pandas as pd

from calibrant.config import DataConfig
from calibrant.data.cells import BLANK_WORDS, value_key

_SAMPLE_ROWS = 5000
# A mark is proven decimal by a number that it could not be grouping thousands in.
_DECIMAL = r"[-+($€£ ]*(0{0}\d+|\d{{4,}}{0}\d+|[\d{1} ]+{0}(\d{{1,2}}|\d{{4,}}))[)%€ ]*"
_PROVES = {".": _DECIMAL.format(r"\.", ","), ",": _DECIMAL.format(",", r"\.")}
_GROUPED_BY_COMMA = r"[-+($€£ ]*\d{1,3},\d{3}[)%€ ]*"
_DAY_MONTH = re.compile(r"\s*(\d{1,2})[-/](\d{1,2})[-/]\d{2}")


@dataclass(frozen=True)
class Notation:
    """Decides the cells that their own column leaves open. None is unknown."""

    decimal: str | None = "."
    day_first: bool | None = None
    missing: tuple[str, ...] | None = None
    decimal_assumed: bool = False
    """No number proves the mark: it is only the usual one for this kind of file."""

    def is_blank(self, text: str) -> bool:
        key = value_key(text)
        return not key or key in (BLANK_WORDS if self.missing is None else self.missing)

    def over(self, fallback: "Notation") -> "Notation":
        """This notation, with what it leaves unknown taken from another."""
        disputed = self.decimal_assumed and fallback.decimal not in (None, self.decimal)
        return Notation(
            None if disputed else self.decimal or fallback.decimal,
            fallback.day_first if self.day_first is None else self.day_first,
            fallback.missing if self.missing is None else self.missing,
        )


def find_notation(frame: pd.DataFrame, options: DataConfig, separator: str | None) -> Notation:
    """What the settings say, and else what the first rows prove. Only text has a separator."""
    columns = [cells for _, cells in frame.head(_SAMPLE_ROWS).items() if cells.dtype == "str"]
    texts = pd.concat([pd.Series([], dtype="str"), *columns]).dropna().drop_duplicates()
    proven = options.decimal or _proven_mark(texts)
    return Notation(
        proven or _usual_mark(texts, separator),
        _day_first(texts) if options.day_first is None else options.day_first,
        None if options.missing is None else tuple(map(value_key, options.missing)),
        decimal_assumed=not proven and separator is not None,
    )


def _proven_mark(texts: pd.Series) -> str | None:
    proofs = {mark: texts.str.fullmatch(pattern).sum() for mark, pattern in _PROVES.items()}
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def _usual_mark(texts: pd.Series, separator: str | None) -> str | None:
    if separator in (",", None):
        return "."
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    return None if separator == ";" or texts.str.fullmatch(_GROUPED_BY_COMMA).any() else "."


def _day_first(texts: pd.Series) -> bool | None:
    pairs = texts[texts.str.match(_DAY_MONTH.pattern)].str.extract(_DAY_MONTH).astype(int)
    first, second = (pairs > 12).any()
    return bool(first) if first != second else None
