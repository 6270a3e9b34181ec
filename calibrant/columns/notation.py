"""How each column is written: its decimal mark, date order, time zone and blanks.

Training settles a notation, and the model stores it. Most cells can be read in one way only, and
so *prove* a way; a few, like ``1.234`` and ``01/02/2024``, are *doubtful*. A doubtful cell is read
as a setting says, else as in training, unless a whole file proves the other way.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Annotated, Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from ..arrays import sample_rows
from ..config import DataConfig
from .cells import BLANK_WORDS, name_key, texts_in, value_key

Question = Literal["decimal", "slashed", "dotted"]
"""The decimal mark, or the order of dates with slashes or dashes, or of those with dots."""
DAY_AND_MONTH = re.compile(r"\s*(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})(?!\d|\.\d)")
ORDERS: dict[bool | None, str] = {True: "day first", False: "month first"}
Tally = Counter[str | None]
"""The number of cells that prove each answer to a question. The doubtful ones are under None."""

_QUESTIONS: tuple[Question, ...] = ("decimal", "slashed", "dotted")
_SAMPLE_CELLS = 1000
_FEWEST_PROOFS, _LEAST_SHARE = 3, 0.1
"""Fewer proofs than this, or than this share of the doubtful cells, may be slips of the hand."""
_AMOUNT = r"^(?:[^\pL\d.,]|[A-Z]{{3}} |US\$|R\$)*(?:{})\D{{0,12}}$"
_DOUBTFUL = _AMOUNT.format(r"[1-9]\d{0,2}[.,]\d{3}")
_EUROS = r"\.\d{3}\s*(?:€|EUR)"
"""Those who put the currency last also write a thousand as 1.000."""
_MARKED = {
    mark: _AMOUNT.format(
        rf"(?:\d*|\d{{1,3}}(?:[^\d{mark}]\d{{2,3}})+)[{mark}]\d+(?:[eE][-+]?\d+)?"
        rf"|\d{{1,3}}(?:[{group}]\d{{2,3}})+[{group}]\d{{3}}"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Evidence:
    """What one table's settings and cells say of its notation."""

    settings: dict[Question, str | None]
    tallies: dict[Question, dict[str, Tally]]
    """By question, and then by the `name_key` of a column."""
    separator: str | None
    usual_mark: str | None
    """The mark that tables of this kind mostly have, if there is one."""
    is_file: bool

    def answer(
        self, question: Question, key: str, trained: "Notation | None", pools: dict[Any, Tally]
    ) -> str | None:
        """Settle a question for a column, by its own cells or else by those of its pool."""
        if setting := self.settings[question]:
            return setting
        pooled = pools[trained and trained.answer(question, key)]
        tally = self.tallies[question].get(key, Counter())
        own = Counter({way: rows for way, rows in tally.items() if way})
        proven = [way for way, _ in (own or pooled).most_common() if way]
        if trained:
            return self._after_training(question, key, trained, proven, pooled | tally)
        usual = {"decimal": self.usual_mark, "dotted": ORDERS[True]}.get(question)
        return proven[0] if own or len(proven) == 1 else usual

    def _after_training(
        self, question: Question, key: str, trained: "Notation", proven: list[str], pooled: Tally
    ) -> str | None:
        before = trained.answer(question, key)
        if question == "decimal":
            before = before or (self.usual_mark if self.is_file else ".")
            # Another separator shows that another program saved the file, with its own habits.
            is_foreign = (
                self.separator not in (None, trained.separator) and before != self.usual_mark
            )
            if before is None or (is_foreign and before not in proven):
                return proven[0] if len(proven) == 1 else None
        if before in proven or not proven:
            return before
        enough = pooled[proven[0]] >= max(_FEWEST_PROOFS, _LEAST_SHARE * pooled[None])
        return proven[0] if self.is_file and len(proven) == 1 and enough else None


@dataclass(frozen=True)
class Notation:
    """The way to read cells that could be read in two. Where it is None, those are refused."""

    decimal: str | None = "."
    day_first: bool | None = None
    missing: tuple[str, ...] | None = None
    separator: str | None = None
    columns: dict[Question, dict[str, str | None]] = field(default_factory=dict, hash=False)
    """The answers for single columns, by `name_key`. Any other column has the table's."""
    has_offsets: dict[str, bool] = field(default_factory=dict, hash=False)
    """Whether a column's times had offsets from UTC or had no zone. One in UTC is not listed."""
    evidence: Annotated[Any, Field(exclude=True)] = field(default=None, compare=False, repr=False)
    """The `Evidence` of a table that was just read. It is not stored."""

    @model_validator(mode="before")
    @classmethod
    def _from_date_proofs(cls, stored: Any) -> Any:
        """Read formats 1 and 2, which kept a date of each column as the proof of its order."""
        for name, text in stored.get("date_proofs", ()) if isinstance(stored, dict) else ():
            question, order = date_proof(text)
            stored.setdefault("columns", {}).setdefault(question, {})[name_key(name)] = order
        return stored

    def is_blank(self, text: str) -> bool:
        """Tell whether a cell is empty or holds a word for a blank."""
        key = value_key(text)
        return not key or key in (BLANK_WORDS if self.missing is None else self.missing)

    def answer(self, question: Question, column: object) -> str | None:
        """Give a column's decimal mark, or one of `ORDERS`."""
        if (key := name_key(column)) in self.columns.get(question, ()):
            return self.columns[question][key]
        if question == "dotted":  # Hardly anyone writes the month first with dots.
            return ORDERS[True]
        return self.decimal if question == "decimal" else ORDERS.get(self.day_first)

    def over(self, trained: "Notation", names: Iterable[str] | None = None) -> "Notation":
        """Settle this table's notation for a model. Only ``names`` speak for its decimal mark."""
        if self.evidence is None:
            found = self if self.decimal else trained
        else:
            found = replace(self._settled(trained, names), has_offsets=trained.has_offsets)
        return replace(found, missing=trained.missing if self.missing is None else self.missing)

    def _settled(self, trained: "Notation | None", names: Iterable[str] | None) -> "Notation":
        evidence, columns, table = self.evidence, {}, {}
        speakers = None if names is None else set(map(name_key, names))
        for question in _QUESTIONS:
            # Columns that were written alike in training speak for each other.
            pools: dict[str | None, Tally] = defaultdict(Counter)
            for key, tally in evidence.tallies[question].items():
                if speakers is None or key in speakers or question != "decimal":
                    pools[trained.answer(question, key) if trained else None] += tally
            table[question] = evidence.answer(question, "", trained, pools)
            keys = [*evidence.tallies[question], *(trained or self).columns.get(question, ())]
            columns[question] = {
                key: evidence.answer(question, key, trained, pools) for key in keys
            }
        day_first = None if table["slashed"] is None else table["slashed"] == ORDERS[True]
        return replace(self, decimal=table["decimal"], day_first=day_first, columns=columns)

    def changes(self, trained: "Notation", name: str) -> Iterator[str]:
        """Say where a column's dates are read otherwise than in training."""
        for question in _QUESTIONS[1:]:
            now, before = self.answer(question, name), trained.answer(question, name)
            if (
                name_key(name) in self.columns.get(question, ())
                and now
                and before not in (None, now)
            ):
                yield (
                    f"Column {name!r} is read {now}, as the table's dates or settings say. "
                    f"In training it was {before}."
                )


def find_notation(
    frame: pd.DataFrame, options: DataConfig, separator: str | None = None, is_file: bool = True
) -> Notation:
    """Settle a table's notation by the settings and its own cells. Text has a separator."""
    texts = {name_key(name): texts_in(cells) for name, cells in frame.items()}
    marks = {key: tally for key, each in texts.items() if (tally := _count_marks(each))}
    usual = "." if is_file else None
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    doubtful = [texts[key] for key, tally in marks.items() if tally[None]]
    by_comma = separator not in (",", None) and any(it.str.contains(",").any() for it in doubtful)
    by_euros = any(it.head(_SAMPLE_CELLS).str.contains(_EUROS).any() for it in doubtful)
    if separator == ";" or by_comma or by_euros:
        usual = None
    order = ORDERS.get(options.day_first)
    evidence = Evidence(
        {"decimal": options.decimal, "slashed": order, "dotted": order},
        {"decimal": marks},
        separator,
        usual,
        is_file,
    )
    missing = None if options.missing is None else tuple(map(value_key, options.missing))
    return with_dates(Notation(None, None, missing, separator, evidence=evidence), [frame])


def _count_marks(texts: pd.Series) -> Tally:
    """Tally a column's marks from a sample of the cells that have each. Words have no say."""
    tally: Tally = Counter()
    cells, marked = pa.array(texts), 0
    for sign in ".," if len(cells) else "":
        if having := len(some := pc.filter(cells, pc.match_substring(cells, sign))):
            some, marked = some.take(sample_rows(having, _SAMPLE_CELLS)), marked + having
            sure = some.filter(pc.invert(pc.match_substring_regex(some, _DOUBTFUL)))
            found = {way: pc.match_substring_regex(sure, _MARKED[way]) for way in ".,"}
            counts = {way: pc.sum(each, min_count=0).as_py() for way, each in found.items()}
            for way, count in [*counts.items(), (None, len(some) - len(sure))]:
                tally[way] += round(count * having / len(some))
    return +tally if 2 * tally.total() > marked else Counter()


def date_proof(text: str) -> tuple[Question | None, str | None]:
    """Give the question that a date raises, if any, and the order that a day above 12 proves."""
    if not (match := DAY_AND_MONTH.match(text)) or int(match[1]) == int(match[3]):
        return None, None
    order = ORDERS[int(match[1]) > 12] if max(int(match[1]), int(match[3])) > 12 else None
    return "dotted" if match[2] == "." else "slashed", order


def with_dates(notation: Notation, frames: Iterable[pd.DataFrame]) -> Notation:
    """Settle a table's notation anew, by the dates in these batches of it."""
    tallies = notation.evidence.tallies | {"slashed": {}, "dotted": {}}
    for name, cells in chain.from_iterable(frame.items() for frame in frames):
        if _starts_with_dates(texts := texts_in(cells)):
            for text, rows in texts.value_counts().items():
                question, order = date_proof(text)
                if question:
                    tallies[question].setdefault(name_key(name), Counter())[order] += rows
    evidence = replace(notation.evidence, tallies=tallies)
    return replace(notation, evidence=evidence)._settled(None, None)


def holds_dates(frame: pd.DataFrame) -> bool:
    """Tell whether a frame has a column of dates that start with the day or the month."""
    return any(_starts_with_dates(texts_in(cells)) for _, cells in frame.items())


def _starts_with_dates(texts: pd.Series) -> bool:
    first = [text for text in texts.head(20).tolist() if isinstance(text, str)]
    if len(texts) > 20 and not any(text and not Notation().is_blank(text) for text in first):
        first = texts[texts.str.len() > 5].head(20).tolist()
    return any(map(DAY_AND_MONTH.match, first))
