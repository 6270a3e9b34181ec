"""Which rows are of one customer, so that no split puts them on both of its sides.

An id that repeats says so. Without one, the signs are a column that behaves like an id, and rows
that are near copies of each other and also share their outcomes.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints
from calibrant.columns.cells import distinct, value_key
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.data.kinds import looks_like_id
from calibrant.data.near_copies import Ranks, connected, group_near_copies, likeness
from calibrant.errors import InputError

_FEWEST_CUSTOMERS = 20
_USUAL_ROWS = 30
"""A customer seldom has more rows than this, and a kind of customer seldom has fewer."""
_PERSON = "customer|cust|client|patient|subject|user|member|person|employee|borrower|subscriber"
_NAMES_A_CUSTOMER = re.compile(
    rf"id|{_PERSON}|(.*[\W_])?({_PERSON}|account|acct|loan|household|student|policy)"
    r"[\W_]?(id|no|nr|num|number|key|code|ref|name)",
    re.IGNORECASE,
)
_NAMES_A_KIND = re.compile(
    r"post(al)?[\W_]?code|zip|plz|city|town|county|district|region|title|job|occupation",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Repeats:
    """The rows' groups, if they have any, and how they were found."""

    groups: Ints | None = None
    column: str | None = None
    note: str | None = None
    blanks: int = 0
    """The rows with no value in that column, which may be any customer's."""


def case_codes(table: Table, name: str) -> Ints:
    """Number a column's values, however each is spelt. A blank gets -1."""
    codes, texts = distinct(table[name])
    return pd.factorize(np.array([value_key(text) or None for text in texts], object))[0][codes]


def named_repeats(table: Table, id_: str | None, group: str | None) -> Repeats:
    """Group the rows by the columns that the settings name. An id counts where it repeats."""
    codes = case_codes(table, id_) if id_ else np.arange(len(table))
    by_id = _own_if_blank(codes)
    repeats = len(np.unique(by_id)) < len(table)
    if group is None:
        if not (id_ and repeats):
            return Repeats()
        return _by_column(table.require(id_), by_id, "repeats", int((codes < 0).sum()))
    groups = case_codes(table, group)
    both = joined(groups, by_id) if repeats else groups
    if both.max() + 1 < (groups.max() + 1) / 2:
        raise InputError(
            f"So many values of {id_!r} occur under several of {group!r} that no split can keep "
            "both apart. Remove data.group, or name an id that is unique across the groups."
        )
    return Repeats(both, table.require(group))


def find_repeats(
    table: Table,
    named: Repeats,
    ranks: Ranks,
    candidates: Collection[str],
    *,
    ask: bool = False,
) -> Repeats:
    """Look for customers beyond the ``named`` groups: among the ``candidates``, and in near copies.

    A column that may be either a customer or a kind of customer, and that the outcome follows,
    is refused with ``ask``. Without it the column is a group, which only widens intervals.
    """
    shared = 0 if named.groups is None else np.mean(np.bincount(named.groups)[named.groups] > 1)
    if shared > 0.5 and named.blanks <= len(table) / 100:
        return named
    suspects = sorted(_suspects(table, candidates, ranks.features), key=lambda each: -each.levels)
    if column := next((each for each in suspects if each.is_customer(ranks)), None):
        found = _by_column(column.name, column.codes, "behaves like a customer's id")
    elif column := next((each for each in suspects if each.is_doubtful(ranks)), None):
        if ask:
            raise InputError(_question(column.name))
        found = _by_column(column.name, column.codes, "may name customers")
    elif (groups := group_near_copies(ranks)) is not None:
        sizes = np.bincount(groups)
        note = (
            f"{sizes[sizes > 1].sum():,} rows are near copies of others and share their outcomes, "
            "so copies are kept together. If a column names the customer, give it as data.id."
        )
        found = Repeats(groups, None, note)
    elif column := next((each for each in _amounts(ranks) if each.marks_customers(ranks)), None):
        note = (
            f"Rows with the same {column.name!r} seem to be of one customer, and are kept "
            "together. If a column names the customer, give it as data.id."
        )
        found = Repeats(column.codes, None, note)
    else:
        return named
    assert found.groups is not None
    if named.groups is None:
        return found
    both = joined(named.groups, found.groups)
    if named.blanks and not found.column:
        return replace(named, groups=both, note=f"{named.note} Their near copies stay with them.")
    return replace(found, groups=both)


def joined(first: Ints, second: Ints) -> Ints:
    """Give the smallest groups that hold each group of both kinds whole."""
    offset = first.max() + 1
    return pd.factorize(connected(offset + second.max() + 1, first, second + offset)[first])[0]


def _own_if_blank(codes: Ints) -> Ints:
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def _by_column(name: str, codes: Ints, why: str, blanks: int = 0) -> Repeats:
    without = f", of which {blanks:,} have none" * bool(blanks)
    note = (
        f"Column {name!r} {why}: {codes.max() + 1 - blanks:,} values in {len(codes):,} rows"
        f"{without}. The rows of each are kept together."
    )
    return Repeats(codes, name, note, blanks)


def _question(name: str) -> str:
    return (
        f"Rows that share a value of {name!r} share their outcomes, and nothing shows whether it "
        "names a customer or a kind of customer. If a customer, add `--set data.id="
        f"{name}`. If new rows will have the same values, as with a postcode, give it a kind in "
        "data.kinds, such as category, to keep it as a feature."
    )


@dataclass(frozen=True, eq=False)
class _Suspect:
    """A column whose values repeat."""

    name: str
    codes: Ints
    is_number: bool

    @property
    def levels(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """Pair each row with another of the same value, at random."""
        order = np.lexsort((np.random.default_rng(0).random(len(self.codes)), self.codes))
        same = self.codes[order[1:]] == self.codes[order[:-1]]
        return order[1:][same], order[:-1][same]

    def is_customer(self, ranks: Ranks) -> bool:
        """Tell by its name, by one row a period, or by how many other columns it fixes."""
        if _NAMES_A_CUSTOMER.fullmatch(self.name.strip()):
            return True
        if self._is_kind:
            return False
        others = np.array([each.name != self.name for each in ranks.columns], bool)
        fixed = self._fixed_columns(ranks)
        needed = 1 if looks_like_id(self.name) else max(2, others.sum() / 2)
        few_rows = len(self.codes) <= _USUAL_ROWS * self.levels
        periods = [*ranks.low.T[others], *([] if ranks.times is None else [ranks.times])]
        return bool(few_rows and fixed >= needed) or (
            (few_rows or fixed > 0) and any(map(self._is_once_per, periods))
        )

    def is_doubtful(self, ranks: Ranks) -> bool:
        """Tell whether its rows share more of their outcomes than the other columns explain."""
        if self._is_kind or len(self.codes) > _USUAL_ROWS * self.levels or self.levels < 50:
            return False
        shared = likeness(ranks.residuals, *self.pairs)
        return bool(shared.mean() > max(0.12, 4 * shared.std() / np.sqrt(len(shared))))

    def marks_customers(self, ranks: Ranks) -> bool:
        """Tell whether an amount, such as an exact age, stays with one customer as an id would."""
        return not self._is_lopsided and self._fixed_columns(ranks) > 1 and self.is_doubtful(ranks)

    def _fixed_columns(self, ranks: Ranks) -> int:
        others = np.array([each.name != self.name for each in ranks.columns], bool)
        return int((ranks.agreement(*self.pairs)[others] > 0.9).sum())

    @property
    def _is_lopsided(self) -> bool:
        sizes = np.bincount(self.codes)
        return bool(sizes.max() > max(2 * _USUAL_ROWS, 10 * sizes.mean()))

    @property
    def _is_kind(self) -> bool:
        """Words of which a few are very common and most are rare, such as job titles, are kinds."""
        is_words = not self.is_number and not looks_like_id(self.name)
        return bool(_NAMES_A_KIND.search(self.name) or (self._is_lopsided and is_words))

    def _is_once_per(self, period: Floats) -> bool:
        """Tell whether it meets each value of another column once, where chance would not."""
        codes, values = pd.factorize(period)
        counts = np.bincount(self.codes)
        by_chance = (counts @ (counts - 1)) / 2 * np.mean(np.bincount(codes)[codes] / len(codes))
        if by_chance < 20 or len(values) >= self.levels:
            return False
        twice = pd.Series(self.codes * len(values) + codes).duplicated().sum()
        return bool(twice < 0.05 * min(by_chance, len(codes)))


def _suspects(
    table: Table, names: Collection[str], features: Mapping[Column, Floats]
) -> Iterator[_Suspect]:
    read = {column.name: (column, values) for column, values in features.items()}
    for name in names:
        column, values = read.get(name, (Column(name, "category"), np.zeros(0)))
        is_named = bool(_NAMES_A_CUSTOMER.fullmatch(name.strip()) or looks_like_id(name))
        if column.kind == "number":
            if not (is_named or _are_labels(values)):
                continue
        elif column.kind in ("date", "boolean") or not (name in read or is_named):
            continue
        codes = case_codes(table, name)
        filled: Flags = codes >= 0
        if filled.mean() > 0.5 and _FEWEST_CUSTOMERS <= codes.max() + 1 < 0.98 * filled.sum():
            yield _Suspect(name, _own_if_blank(codes), column.kind == "number")


def _amounts(ranks: Ranks) -> Iterator[_Suspect]:
    """Give the numbers and dates that most rows share with a few others, the finest first."""
    for column in (each for each in ranks.columns if not each.is_discrete):
        codes = _own_if_blank(pd.factorize(np.asarray(ranks.features[column]))[0])
        if len(codes) / _USUAL_ROWS <= codes.max() + 1 <= 0.6 * len(codes):
            yield _Suspect(column.name, codes, is_number=True)


def _are_labels(values: Floats) -> bool:
    """Tell whether whole numbers were handed out in order or at random, as no amount is."""
    found = pd.unique(values[~np.isnan(values)])
    if len(found) < _FEWEST_CUSTOMERS or not np.array_equal(found, found.round()):
        return False
    in_order, dense = np.mean(np.diff(found) > 0) > 0.95, np.ptp(found) < 2 * len(found)
    return bool(in_order or (dense and len(found) >= 100) or found.min() >= 1e6)
