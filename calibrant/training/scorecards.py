"""A scorecard's bins and points, found together by forward selection of steps.

Each round adds the cut that the residuals ask for most, by its score test, and then fits all steps
again. So a column's bins allow for the other columns, which binning each by itself does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from calibrant.arrays import Floats, Ints
from calibrant.models.encoding import BLANK, LOOKUP, STEP
from calibrant.models.logistic import fit_rising
from calibrant.models.made_up import Cases
from calibrant.models.scorers.scorecard import POINT, Scorecard
from calibrant.training.features import Feature, encoder_of, smoothed_quantiles

if TYPE_CHECKING:
    from calibrant.training.recipes import Examples

MOST_COLUMNS, MOST_BINS = 15, 7
_FINE_BINS = 32
_SMALLEST_BIN = 0.015
_LEAST_GAIN, _GAIN_TO_TURN = 0.6, 15.0
"""The chi-squared that a cut needs, and that needed by one which breaks its column's direction.

Many weak steps, each shrunk, predict better than the few that a test would pass.
"""
_LUCK_A_LEVEL = 0.2
_BLANKS = 0
"""The cut that parts blanks from values. Any other parts the fine bins before it from the rest."""


@dataclass(frozen=True, eq=False)
class _Binned:
    """A column in fine bins, which are in order of its values or else of its levels' rates."""

    position: int
    codes: Ints
    """Each row's fine bin, from 1. A blank number or a rare level has 0."""
    features: Floats
    """The lowest value of each fine bin, or the fine bin of each level and then of a blank."""
    is_category: bool
    direction: int

    def step(self, cut: int, weights: Floats) -> Floats:
        """Give a cut's term for each code, which is 0 on average and for blanks."""
        codes, sizes = np.arange(self.codes.max() + 1), np.bincount(self.codes, weights)
        if cut == _BLANKS:
            return (codes == 0) * 1.0
        return ((codes >= cut) - sizes[cut:].sum() / sizes[1:].sum()) * (codes > 0)


class _Step(NamedTuple):
    gain: float
    column: _Binned
    cut: int
    sign: int


def fit_scorecard(estimator: Any, examples: "Examples") -> Scorecard:
    """Choose and fit the steps. The estimator only holds C, the variance of a step in log odds."""
    hits = examples.outcomes.astype(float)
    weights = np.ones(len(hits)) if examples.weights is None else examples.weights
    fewest = max(examples.dataset.min_cases, _SMALLEST_BIN * len(hits))
    columns, steps = list(_binned(examples, weights)), list[_Step]()
    design, fitted = np.ones((len(hits), 1)), logit(np.array([np.average(hits, weights=weights)]))
    while True:
        p = expit(design @ fitted)
        slopes, curvatures = weights * (hits - p), weights * p * (1 - p)
        used = {each.column for each in steps}
        offers = [
            offer
            for column in (columns if len(used) < MOST_COLUMNS else used)
            for offer in _offers(column, steps, slopes, curvatures, fewest)
        ]
        best = max(offers, key=lambda each: (each.gain, each.column.position), default=None)
        if best is None or best.gain < _LEAST_GAIN:
            return _in_points(examples, steps, fitted, weights)
        steps.append(best)
        term = best.sign * best.column.step(best.cut, weights)[best.column.codes]
        design = np.column_stack([design, term])
        penalty = np.eye(design.shape[1])[1:] / np.sqrt(estimator.C)
        fitted, *_ = fit_rising(design, hits, weights, penalty, np.append(fitted, 0))


def _binned(examples: "Examples", weights: Floats) -> Iterator[_Binned]:
    dataset, encoder = examples.dataset, examples.encoder
    for position in np.unique(encoder.columns[examples.features.any(axis=0)]).tolist():
        column, cells = dataset.schema.columns[position], dataset.values[examples.rows, position]
        blank = np.isnan(cells)
        if column.kind == "category":
            other = len(column.levels)
            levels = np.where(blank, other + 1, cells.clip(max=other)).astype(int)
            sizes = np.bincount(levels, weights, other + 2)
            rate = np.average(examples.outcomes, weights=weights)
            excess = np.bincount(levels, weights * (examples.outcomes - rate), other + 2)
            common = np.setdiff1d(np.flatnonzero(sizes >= dataset.min_cases), other)
            places = np.zeros(other + 2, int)
            places[common] = 1 + np.argsort(np.argsort((excess / (sizes + _FINE_BINS))[common]))
            yield _Binned(position, places[levels], np.delete(places, other), True, 1)
        elif column.kind != "text" and not blank.all():
            lowest = _cuts(*examples.filled(position))
            codes = np.where(blank, 0, np.searchsorted(lowest, cells, side="right"))
            yield _Binned(position, codes, lowest, False, examples.column_directions[position])


def _cuts(filled: Floats, cases: Cases) -> Floats:
    """Give minus infinity, and then the roundest number between each two quantiles."""
    quantiles = np.unique(smoothed_quantiles(filled, [*np.linspace(0, 1, _FINE_BINS + 1)], cases))
    if np.array_equal(filled, filled.round()):
        quantiles = np.unique(quantiles.round())
    digits = -np.floor(np.log10(np.diff(quantiles)) + 1e-9).astype(int)
    cuts = [
        round(np.floor(high * 10.0**digit + 1e-9) / 10.0**digit, digit)
        for high, digit in zip(quantiles[1:], digits.tolist(), strict=True)
    ]
    return np.unique([-np.inf, *cuts])


def _offers(
    column: _Binned, steps: list[_Step], slopes: Floats, curvatures: Floats, fewest: float
) -> Iterator[_Step]:
    """Give the best new cut inside each of a column's bins, and that of its blanks."""
    own = [each for each in steps if each.column is column]
    cuts = [each for each in own if each.cut != _BLANKS]
    g, h, rows = (np.bincount(column.codes, each) for each in (slopes, curvatures, None))
    if (
        len(cuts) == len(own)
        and not column.is_category
        and fewest <= rows[0] <= rows.sum() - fewest
    ):
        yield _Step(g[0] ** 2 / (h[0] + 1), column, _BLANKS, 1 if g[0] > 0 else -1)
    ends = sorted({1, *(each.cut for each in cuts), len(rows)}) if len(cuts) + 1 < MOST_BINS else []
    direction = column.direction or (cuts[0].sign if cuts else 0)
    for start, end in pairwise(ends):
        left_g, left_h, left_rows = (each[start:end].cumsum()[:-1] for each in (g, h, rows))
        right_g, right_h = g[start:end].sum() - left_g, h[start:end].sum() - left_h
        rises = right_g / (right_h + 1) - left_g / (left_h + 1)
        gains = rises**2 * (left_h + 1) * (right_h + 1) / (left_h + right_h + 2)
        # Levels were put in order by their outcomes, which gives each some gain by luck.
        gains -= column.is_category * _LUCK_A_LEVEL * (end - start - 2)
        turns = rises * direction < 0
        gains[turns] = 0 if column.direction else gains[turns] - _GAIN_TO_TURN
        gains[np.minimum(left_rows, rows[start:end].sum() - left_rows) < fewest] = 0
        if len(gains):
            at = int(gains.argmax())
            yield _Step(float(gains[at]), column, start + 1 + at, 1 if rises[at] > 0 else -1)


def _in_points(
    examples: "Examples", steps: list[_Step], fitted: Floats, weights: Floats
) -> Scorecard:
    """Round each bin to whole points, and let the base points make up for the mean change."""
    logits: dict[_Binned, Floats] = {}
    for step, size in zip(steps, fitted[1:], strict=True):
        term = size * step.sign * step.column.step(step.cut, weights)
        logits[step.column] = logits.get(step.column, 0) + term
    features: list[list[Feature]] = [[] for _ in examples.dataset.schema.columns]
    amounts, lookups, bias = [[0.0] for _ in features], [np.empty(0)], fitted[0] / POINT
    for column in sorted(logits, key=lambda each: each.position):
        points, at = (logits[column] / POINT).round(), column.position
        bias += np.average((logits[column] / POINT - points)[column.codes], weights=weights)
        if column.is_category and points.any():
            *of_levels, of_blanks = points[column.features.astype(int)]
            features[at] = [Feature(BLANK), Feature(LOOKUP, b=len(of_levels))]
            amounts[at] = [of_blanks, 1]
            lookups.append(np.array(of_levels))
        elif points.any():
            rises = np.diff(points[1:], prepend=0)
            kept = np.union1d(0, np.flatnonzero(rises))
            features[at] = [
                Feature(BLANK),
                *(Feature(STEP, each) for each in column.features[kept]),
            ]
            amounts[at] = [points[0], *rises[kept]]
    encoder = replace(encoder_of(features), lookups=np.concatenate(lookups))
    linear = POINT * np.concatenate(amounts)[:, None]
    return Scorecard("logit", encoder, np.array([POINT * round(bias)]), linear, 0 * linear)
