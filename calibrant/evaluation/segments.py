"""Segments where a forecast is off, beyond its overall error.

Any search finds something. So a rule is found on half of the rows and tested once on the others.
Its rows are then set aside and the search goes on, until a rule fails its test: in such a fixed
sequence, the chance of any false alarm is that of the first.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, rel_entr

from calibrant.arrays import Flags, Floats, Ints, sample_rows
from calibrant.columns.schema import Column
from calibrant.evaluation.bootstrap import deal_units
from calibrant.evaluation.odds import ONE_SIDED, TRIFLE, recalibrated
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.summary import Segment
from calibrant.evaluation.verdict import FALSE_ALARMS
from calibrant.parallel import using_threads

_LARGEST_SHARE = 0.75
"""The error of more rows than this is the overall error."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """``(rows, 4)`` weighted terms, whose sums over any rows give their score test.

    The columns are the residual as given, the residual after recalibrating, the information, and
    the variance. That is a third as seen and two thirds as implied, which takes the skew out of
    the test where events are few.
    """

    terms: Floats
    clusters: Ints | None

    @classmethod
    def of(cls, forecast: Forecast, clusters: Ints | None) -> "Residuals":
        """Recalibrate a forecast on all of its rows, and keep what is left."""
        given, weights = forecast.as_sampled(), forecast.as_sampled().weights
        fitted = recalibrated(given).probabilities
        left, spread = given.outcomes - fitted, fitted * (1 - fitted)
        terms = [
            given.outcomes - given.probabilities,
            left,
            spread,
            weights * (2 * spread + left**2) / 3,
        ]
        return cls(weights[:, None] * np.column_stack(terms), clusters)

    def take(self, rows: Ints | Flags) -> "Residuals":
        """Keep some rows, and take their mean error out of the recalibrated residuals."""
        terms = self.terms[rows]
        terms[:, 1] -= terms[:, 2] * terms[:, 1].sum() / max(terms[:, 2].sum(), 1e-300)
        return Residuals(terms, None if self.clusters is None else self.clusters[rows])

    def scores(self, sums: Floats) -> Floats:
        """Give the z of each set of rows, from the ``(..., 4)`` sums of its terms.

        That is the weaker of two: against the other rows, and against what the forecast says.
        It is 0 where they differ in sign, and above 0 where the event happens more often.
        """
        given, left, information, variance = np.moveaxis(sums, -1, 0)
        _, _, all_information, all_variance = self.terms.sum(axis=0)
        share = information / max(all_information, 1e-300)
        contrast = (1 - share) ** 2 * variance + share**2 * (all_variance - variance)
        beyond, off = left / np.sqrt(contrast + 1e-9), given / np.sqrt(variance + 1e-9)
        counts = (beyond * off > 0) & (share <= _LARGEST_SHARE)
        return np.sign(beyond) * np.minimum(np.abs(beyond), np.abs(off)) * counts

    def test(self, inside: Flags) -> tuple[float, float]:
        """Give the z of some rows, and a 95% lower bound on their shift in log odds."""
        sums = self.terms[inside].sum(axis=0)
        z = float(self.scores(sums))
        if not z:
            return 0.0, 0.0
        contrast = inside - sums[2] / self.terms[:, 2].sum()
        if self.clusters is not None:
            by_cluster = np.bincount(self.clusters, contrast * self.terms[:, 1])
            z /= np.sqrt(max(1, by_cluster @ by_cluster / (contrast**2 @ self.terms[:, 3])))
        shift = abs(sums[1]) / (contrast**2 @ self.terms[:, 2])
        return z, float(shift * (1 - ONE_SIDED / abs(z)))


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
    """All conditions on some columns, with each row's code in each column."""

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


class RuleSearch:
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


MOST_SEGMENTS = 5
_FEWEST_IN_A_HALF = 40
_MOST_SEARCHED_VALUES = 4_000_000


class _Confirmed(NamedTuple):
    segment: Segment
    rows: Flags
    loss: float
    """Mending the segment's level would save this much log loss."""


def find_segments(
    predictions: Predictions, classes: Sequence[str], columns: Mapping[Column, Floats], seed: int
) -> list[Segment]:
    """Search ``(rows,)`` columns for rules of up to three conditions, and give the worst first.

    Each class is searched against the rest. Groups and stretches of time stay in one half.
    """
    conditions = Conditions.of(columns)
    if not conditions.each:
        return []
    rng = np.random.default_rng(seed)
    units = deal_units(predictions, rng)
    searching = (rng.permutation(units.max() + 1) % 2 == 0)[units]
    clusters = None if predictions.groups is None and predictions.times is None else units
    critical = float(ndtri(1 - FALSE_ALARMS / len(predictions.outputs)))
    found: list[_Confirmed] = []
    with using_threads(1):
        for at in predictions.outputs:
            forecast = predictions.of_class(at)
            rules = _confirmed_rules(forecast, conditions, searching, clusters, critical)
            found += [_described(rule, conditions, forecast, classes[at]) for rule in rules]
    # What is too low for one class is too high for another: name those rows once.
    named: list[_Confirmed] = []
    for each in sorted(found, key=lambda finding: -finding.loss):
        if not any(
            2 * (each.rows & seen.rows).sum() > (each.rows | seen.rows).sum() for seen in named
        ):
            named.append(each)
    return [each.segment for each in named[:MOST_SEGMENTS]]


def _confirmed_rules(
    forecast: Forecast,
    conditions: Conditions,
    searching: Flags,
    clusters: Ints | None,
    critical: float,
) -> Iterator[Rule]:
    everyone = rows = np.arange(len(forecast))
    most_searched = max(2000, _MOST_SEARCHED_VALUES // len(conditions.codes))
    for _ in range(MOST_SEGMENTS):
        first, second = np.flatnonzero(searching[rows]), np.flatnonzero(~searching[rows])
        if min(len(first), len(second)) < _FEWEST_IN_A_HALF:
            return
        first = np.sort(first[sample_rows(len(first), most_searched)])
        residuals = Residuals.of(forecast.take(rows), None if clusters is None else clusters[rows])
        searched = residuals.take(first)
        if not (rule := RuleSearch(conditions, rows[first], searched).best()):
            return
        inside = conditions.rows(rule, everyone)
        direction = np.sign(searched.test(inside[rows[first]])[0])
        z, shift = residuals.take(second).test(inside[rows[second]])
        if direction * z < critical or shift < TRIFLE:
            return
        # Rows that an earlier rule took may outweigh the rest, and the rule is told of whole.
        if direction * forecast.mean(inside * (forecast.outcomes - forecast.probabilities)) > 0:
            yield rule
        rows = rows[~inside[rows]]


def _described(rule: Rule, conditions: Conditions, forecast: Forecast, label: str) -> _Confirmed:
    inside = conditions.rows(rule, np.arange(len(forecast)))
    part = forecast.take(inside)
    predicted, observed = part.mean(part.probabilities), part.mean(part.outcomes)
    divergence = rel_entr([observed, 1 - observed], [predicted, 1 - predicted]).sum()
    segment = Segment(
        rule=conditions.words(rule),
        columns=list(dict.fromkeys(conditions.each[at].name for at in rule)),
        rows=len(part),
        predicted=predicted,
        observed=observed,
        event=label,
    )
    return _Confirmed(segment, inside, forecast.mean(inside) * divergence)
