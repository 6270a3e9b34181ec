"""Rules over a table's columns, and a beam search for the one whose rows are most off."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Flags, Floats, Ints, sample_rows
from calibrant.data.schema import Column
from calibrant.evaluation.excess import Residuals

MOST_CONDITIONS = 3
_CUTS = 40
_LEVELS = 60
_BEAM = 10
_FEWEST_ROWS = 20

Rule = tuple[int, ...]
"""A rule lists the positions of conditions that must all hold."""


@dataclass(frozen=True, eq=False)
class Condition:
    """A condition holds where its column has one of some codes."""

    column: int
    name: str
    words: str
    codes: Flags


@dataclass(frozen=True, eq=False)
class Conditions:
    """These are all conditions on some columns, with each row's code in each column."""

    each: list[Condition]
    codes: list[Ints]

    @classmethod
    def of(cls, columns: Mapping[Column, Floats]) -> "Conditions":
        """Cut numbers at round values near their quantiles, and take categories by level."""
        each: list[Condition] = []
        all_codes: list[Ints] = []
        for position, (column, values) in enumerate(columns.items()):
            codes, described = (_by_level if column.is_discrete else _by_cut)(column, values)
            all_codes.append(codes.astype(np.uint8))
            each += [Condition(position, column.name, *pair) for pair in described]
        return cls(each, all_codes)

    def rows(self, rule: Rule, among: Ints) -> Flags:
        """Say which of some rows meet a rule."""
        inside = np.ones(len(among), bool)
        for condition in (self.each[at] for at in rule):
            inside &= condition.codes[self.codes[condition.column][among]]
        return inside

    def words(self, rule: Rule) -> str:
        """Write a rule: ``region is south and age is over 60``."""
        return " and ".join(f"{self.each[at].name} is {self.each[at].words}" for at in rule)


_CODES = np.arange(_LEVELS + 2)
_BLANK = _LEVELS + 1
_Described = tuple[Ints, list[tuple[str, Flags]]]


def _by_level(column: Column, values: Floats) -> _Described:
    blank = np.isnan(values)
    sizes = np.bincount(values[~blank].astype(int), minlength=1)
    kept = np.argsort(-sizes, kind="stable")[: min(_LEVELS, np.count_nonzero(sizes))]
    code_of = np.full(len(sizes), _LEVELS)
    code_of[kept] = np.arange(len(kept))
    described: list[tuple[str, Flags]] = [
        (column.text(level), np.equal(_CODES, code)) for code, level in enumerate(kept)
    ]
    if blank.any():
        described.append(("missing", _CODES == _BLANK))
    if len(described) > 2:
        described += [(f"not {words}", ~codes) for words, codes in described]
    return np.where(blank, _BLANK, code_of[np.nan_to_num(values).astype(int)]), described


def _by_cut(column: Column, values: Floats) -> _Described:
    blank = np.isnan(values)
    cuts = _round_cuts(values[~blank])
    described: list[tuple[str, Flags]] = []
    if blank.any():
        described += [("missing", _CODES == _BLANK), ("not missing", _CODES != _BLANK)]
    for code, cut in enumerate(cuts):
        described.append((f"at most {column.text(cut)}", code >= _CODES))
        described.append((f"over {column.text(cut)}", (code < _CODES) & (_CODES != _BLANK)))
    return np.where(blank, _BLANK, np.searchsorted(cuts, values)), described


def _round_cuts(values: Floats) -> Floats:
    sample = values[sample_rows(len(values), 20_000)]
    if len(distinct := np.unique(sample)) <= _LEVELS:
        return distinct[:-1]
    cuts = np.unique(np.quantile(sample, np.arange(_CUTS + 1) / _CUTS, method="lower"))
    steps = 10 ** np.floor(np.log10(np.diff(cuts)))
    return np.unique(np.round(cuts[:-1] / steps) * steps)


class Search:
    """A search looks for the rule with the highest z on some rows, less a price a condition."""

    def __init__(self, conditions: Conditions, rows: Ints, residuals: Residuals) -> None:
        self._conditions, self._rows, self._residuals = conditions, rows, residuals
        each, width = conditions.each, len(_CODES) * len(conditions.codes)
        starts = len(_CODES) * np.arange(len(conditions.codes))
        places = np.column_stack([codes[rows] for codes in conditions.codes]) + starts
        self._rows_by_code = sparse.csr_array(
            (np.ones(places.size), places.ravel(), np.arange(0, places.size + 1, len(starts))),
            (len(rows), width),
        )
        self._columns = np.array([condition.column for condition in each])
        at, code = np.nonzero([condition.codes for condition in each])
        self._codes_by_condition = sparse.csr_array(
            (np.ones(len(at)), (at, starts[self._columns[at]] + code)), (len(each), width)
        )
        self._terms = np.column_stack([residuals.terms, np.ones(len(rows))])
        self._price = 2 + np.log(len(each))
        self._tried: dict[Rule, dict[Rule, float]] = {}

    def best(self) -> Rule:
        """Grow the best rules a condition at a time, then choose each condition again."""
        worth: dict[Rule, float] = {(): 0.0}
        beam: list[Rule] = [()]
        for _ in range(MOST_CONDITIONS):
            longer = {rule: value for start in beam for rule, value in self._longer(start).items()}
            beam = sorted(longer, key=lambda rule: -longer[rule])[:_BEAM]
            worth |= longer
        for _ in range(MOST_CONDITIONS):
            for shorter in _shorter(max(worth, key=lambda rule: worth[rule])):
                worth |= self._longer(shorter)
        return max(worth, key=lambda rule: worth[rule])

    def _longer(self, rule: Rule) -> dict[Rule, float]:
        """Add to a rule the best condition of each of the best columns, and give their worth."""
        if rule not in self._tried:
            inside = np.flatnonzero(self._conditions.rows(rule, self._rows))
            sums = self._codes_by_condition @ (self._rows_by_code[inside].T @ self._terms[inside])
            narrows = (sums[:, -1] >= _FEWEST_ROWS) & (sums[:, -1] < len(inside))
            worth = self._residuals.scores(sums[:, :-1]) ** 2 - self._price * (len(rule) + 1)
            order = np.flatnonzero(narrows)[np.argsort(-worth[narrows], kind="stable")]
            firsts = np.sort(np.unique(self._columns[order], return_index=True)[1])[:_BEAM]
            self._tried[rule] = {tuple(sorted((*rule, int(at)))): worth[at] for at in order[firsts]}
        return self._tried[rule]


def _shorter(rule: Rule) -> Iterator[Rule]:
    return (rule[:at] + rule[at + 1 :] for at in range(len(rule)))
