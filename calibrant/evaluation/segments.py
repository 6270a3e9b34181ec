"""Segments where a forecast is off, beyond its overall error.

Any search finds something. So a rule is found on half of the rows and tested once on the others.
Its rows are then set aside and the search goes on, until a rule fails its test: in such a fixed
sequence, the chance of any false alarm is that of the first.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, rel_entr

from calibrant.arrays import Flags, Floats, Ints, sample_rows
from calibrant.data.schema import Column
from calibrant.evaluation.bootstrap import deal_units
from calibrant.evaluation.excess import Residuals
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.rules import Conditions, Rule, Search
from calibrant.evaluation.summary import Segment
from calibrant.evaluation.verdict import FALSE_ALARMS, MATTERS
from calibrant.parallel import using_threads

MOST_SEGMENTS = 5
_FEWEST_ROWS = 40
_MOST_SEARCHED_VALUES = 4_000_000


class _Finding(NamedTuple):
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
    found: list[_Finding] = []
    with using_threads(1):
        for at in predictions.outputs:
            forecast = predictions.of_class(at)
            rules = _confirmed_rules(forecast, conditions, searching, clusters, critical)
            found += [_described(rule, conditions, forecast, classes[at]) for rule in rules]
    # What is too low for one class is too high for another: name those rows once.
    named: list[_Finding] = []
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
        if min(len(first), len(second)) < _FEWEST_ROWS:
            return
        first = np.sort(first[sample_rows(len(first), most_searched)])
        residuals = Residuals.of(forecast.take(rows), None if clusters is None else clusters[rows])
        searched = residuals.take(first)
        if not (rule := Search(conditions, rows[first], searched).best()):
            return
        inside = conditions.rows(rule, everyone)
        direction = np.sign(searched.test(inside[rows[first]])[0])
        z, shift = residuals.take(second).test(inside[rows[second]])
        if direction * z < critical or shift < MATTERS:
            return
        # Rows that an earlier rule took may outweigh the rest, and the rule is told of whole.
        if direction * forecast.mean(inside * (forecast.outcomes - forecast.probabilities)) > 0:
            yield rule
        rows = rows[~inside[rows]]


def _described(rule: Rule, conditions: Conditions, forecast: Forecast, label: str) -> _Finding:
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
    return _Finding(segment, inside, forecast.mean(inside) * divergence)
