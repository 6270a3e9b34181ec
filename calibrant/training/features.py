"""The features that each column gets, chosen from the training rows alone.

A category with many levels is encoded by each level's outcome rate (target encoding), as in
Micci-Barreca (2001), with the shrinkage found by empirical Bayes. A text is encoded likewise, by
the score that a linear model of its words gives it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.columns.schema import Column, Schema
from calibrant.data.kinds import RARE_ROWS
from calibrant.models.encoding import BLANK, EQUALS, LOG, LOOKUP, RAMP, SCALED, TEXT, WAVE, Encoder
from calibrant.models.made_up import Cases
from calibrant.training.text_fits import fit_text

MAX_INDICATORS = 50
"""The levels of a category that get a feature each. One with more also gets its levels' rates."""

Numbers = Literal["linear", "log", "linear and log", "spline"]
"""A model takes numbers as they are; skewed ones by their logarithm, in their place or beside them;
or all of that and a piecewise linear curve."""

_SKEWED = 1.5
_KNOTS = (0.01, 0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95, 0.99)
_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0


class Feature(NamedTuple):
    """An operation of `calibrant.models.encoding`, with its numbers."""

    operation: int
    a: float = 0
    b: float = 0
    c: float = 0


def fit_encoder(
    schema: Schema,
    values: Floats,
    rows: Ints,
    numbers: Numbers = "linear",
    monotone: Collection[int] = (),
    unused: Collection[int] = (),
    rates: int = 0,
    cases: Cases | None = None,
) -> Encoder:
    """Choose the features for some rows of ``(rows, columns)`` values.

    The columns in ``monotone`` get only features that never fall as the value rises. A category
    with many levels gets ``rates`` lookups, and a text as many scores. `encode_with_rates` fits
    both. ``cases`` says whose the rows are, where they are not independent.
    """
    cases = cases or Cases.of(rows, None)
    by_column: list[list[Feature]] = []
    for position, column in enumerate(schema.columns):
        cells = values[rows, position]
        filled = cells[~np.isnan(cells)]
        found = [Feature(BLANK)] if len(filled) < len(cells) else []
        if len(filled) and column.kind == "category":
            found += level_features(column, filled, len(cells), rates)
        elif len(filled) and column.kind == "text":
            found += [Feature(TEXT, c=output) for output in range(rates)]
        elif len(filled):
            found += _number_features(column, filled, numbers, cases.take(~np.isnan(cells)))
            found += [] if position in monotone else _special_features(column, filled)
        by_column.append([] if position in unused else found)
    return encoder_of(by_column)


def encoder_of(by_column: Sequence[Sequence[Feature]]) -> Encoder:
    """Line up each column's features. A column with none gets one that is always 0."""
    always_zero = [Feature(EQUALS, np.nan)]
    features = [(at, *each) for at, own in enumerate(by_column) for each in own or always_zero]
    columns, operations, a, b, c = np.array(features, float).T.copy()
    sizes = b[operations == LOOKUP]
    a[operations == LOOKUP] = np.cumsum(sizes) - sizes
    lookups = np.zeros(int(sizes.sum()))
    return Encoder(columns.astype(np.int64), operations.astype(np.int64), a, b, c, lookups)


def level_features(column: Column, filled: Floats, rows: int, rates: int = 0) -> Iterator[Feature]:
    """Give an indicator for each common level. Rarer and unseen levels have none of them."""
    sizes = np.bincount(filled.astype(int))[: len(column.levels)]
    common = np.sort(np.argsort(-sizes, kind="stable")[:MAX_INDICATORS])
    fewest = RARE_ROWS if rows >= 100 else 1
    yield from (Feature(EQUALS, at, column.verbatim) for at in common if sizes[at] >= fewest)
    if len(column.levels) > MAX_INDICATORS:
        yield from [Feature(LOOKUP, b=len(column.levels))] * rates


def smoothed_quantiles(filled: Floats, quantiles: Sequence[float], cases: Cases) -> Floats:
    """Average the values of enough cases around each quantile, so that none is one case's value."""
    ordered = np.sort(filled)

    def around(quantile: float, size: int) -> float:
        size = min(size, len(filled))
        start = min(max(round(quantile * len(filled) - size / 2), 0), len(filled) - size)
        near = ordered[start : start + size]
        if size < len(filled) and not cases.suffice((filled >= near[0]) & (filled <= near[-1])):
            return around(quantile, 2 * size)
        return near[0] if near[0] == near[-1] else near.mean()

    return np.array([around(each, cases.fewest_rows) for each in quantiles])


def ramps(filled: Floats, quantiles: Sequence[float], cases: Cases) -> Iterator[Feature]:
    """Give the pieces of a linear spline, each of which is 0 at the median, as for a blank."""
    *found, median = smoothed_quantiles(filled, [*quantiles, 0.5], cases)
    knots = np.unique(found)
    for start, width in zip(knots[:-1], np.diff(knots), strict=True):
        yield Feature(RAMP, start, width, np.clip((median - start) / width, 0, 1))


def _number_features(
    column: Column, filled: Floats, numbers: Numbers, cases: Cases
) -> Iterator[Feature]:
    if column.kind == "boolean":
        yield Feature(SCALED, filled.mean(), 1)
        return
    spread = filled.std() if np.ptp(filled) else 1
    graded = numbers != "linear" and ((filled > filled.min()) & (filled < filled.max())).any()
    skewed = graded and column.kind == "number" and abs(_skewness(filled, spread)) > _SKEWED
    (median,) = smoothed_quantiles(filled, [0.5], cases)
    if not skewed or numbers != "log":
        yield Feature(SCALED, median, spread)
    if skewed:
        (unit,) = smoothed_quantiles(np.abs(filled[filled != 0]), [0.25], cases.take(filled != 0))
        logs = np.arcsinh(filled / unit)
        yield Feature(LOG, np.arcsinh(median / unit), logs.std() or 1, unit)
    if graded and numbers == "spline":
        yield from ramps(filled, _KNOTS, cases)


def _skewness(filled: Floats, spread: float) -> float:
    standard = (filled - filled.mean()) / spread
    return float((standard * standard * standard).mean())


def _special_features(column: Column, filled: Floats) -> Iterator[Feature]:
    """Mark infinities, and give a date its place in the year, the week and the day."""
    yield from (Feature(EQUALS, each) for each in column.infinities if each is not None)
    for period in (_YEAR, _WEEK, _DAY) if column.kind == "date" else ():
        if np.ptp(filled) >= period and (filled % period).any():
            yield from (Feature(WAVE, period, phase) for phase in (0, 0.25))


_FOLDS = 5
_SCALE = 4
"""Rates are in quarters of the outcome's standard deviation, so that they weigh like a feature."""


def encode_with_rates(
    encoder: Encoder,
    values: Floats,
    hits: Floats,
    weights: Floats | None,
    groups: Ints | None,
    min_cases: int,
) -> tuple[Encoder, Floats]:
    """Fit lookups and text models to ``(rows, outputs)`` hits, and give the rows' features.

    A row's own feature comes from other folds. With its own outcome in it, the model would trust
    the rate of a small level far too much.
    """
    features, lookups = encoder.transform(values), encoder.lookups.copy()
    weights = np.ones(len(values)) if weights is None else weights
    units = np.arange(len(values)) if groups is None else groups
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS
    for number, at in enumerate(np.flatnonzero(encoder.operations == LOOKUP)):
        start, count = int(encoder.a[at]), int(encoder.b[at])
        levels = np.nan_to_num(values[:, encoder.columns[at]], nan=count).clip(0, count).astype(int)
        outcomes = hits[:, number % hits.shape[1]]
        lookups[start : start + count] = _shrunk_rates(levels, count, outcomes, weights)[:count]
        for fold in np.unique(folds):
            rates = _shrunk_rates(levels, count, outcomes, weights * (folds != fold))
            features[folds == fold, at] = rates[levels[folds == fold]]
    for position in np.unique(encoder.columns[texts := encoder.operations == TEXT]):
        model, scores = fit_text(values[:, position], hits, weights, groups, folds, min_cases)
        features[:, texts & (encoder.columns == position)] = scores
        encoder = encoder.with_text_model(position, model)
    return replace(encoder, lookups=lookups), features


def _shrunk_rates(levels: Ints, count: int, outcomes: Floats, weights: Floats) -> Floats:
    """Give each level's distance from the overall rate, and last a 0 for blanks and unknowns."""
    rate = weights @ outcomes / (weights.sum() or 1)
    within = rate * (1 - rate)
    sizes = np.bincount(levels, weights, count + 1)[:count]
    excess = np.bincount(levels, weights * (outcomes - rate), count + 1)[:count]
    if not (within > 0 and (seen := sizes > 0).any()):
        return np.zeros(count + 1)
    # The variance between levels is what their rates vary by, beyond what chance gives.
    between = max((excess[seen] ** 2 / sizes[seen] - within).sum() / sizes.sum(), 0)
    shrunk = excess * between / (sizes * between + within)
    return np.append(shrunk * _SCALE / np.sqrt(within), 0)
