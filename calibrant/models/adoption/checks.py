"""This module compares our scores for a user's estimator with those that it gives itself."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, sample_rows
from calibrant.data.cells import cell_text
from calibrant.errors import InputError
from calibrant.models.libraries import booster_of, steps_of
from calibrant.models.scorers.estimator import PrefitScorer, in_our_classes, own_scores

_ROWS = 1000
TOLERANCE = 1e-6


def check_scores(scorer: PrefitScorer, values: Floats, cells: pd.DataFrame, origin: str) -> None:
    """Refuse the scorer unless it gives the estimator's own scores for the original ``cells``."""
    rows = _telling_rows(scorer, cells)
    originals, values = cells.iloc[rows].reset_index(drop=True), values[rows]
    try:
        own = own_scores(scorer.estimator, scorer.as_taken(originals))
        errors = np.abs(scorer.totals(values) - in_our_classes(own, scorer.classes, scorer.link))
    except InputError as error:
        raise InputError(f"{origin} cannot score this table. {error}") from None
    if not errors.max() <= TOLERANCE:
        worst = int(np.nan_to_num(errors, nan=np.inf).max(axis=1).argmax())
        cause = _difference(scorer, originals.iloc[[worst]], scorer.frame_of(values[[worst]]))
        raise InputError(
            f"{origin} gives scores that differ from its own by {errors.max():.2g}: {cause}."
        )


def _telling_rows(scorer: PrefitScorer, cells: pd.DataFrame) -> Ints:
    """Pick a sample, a row with each spelling of each level, and each column's first blank."""
    firsts = [
        np.flatnonzero(~(column if each.cells else column.isna()).duplicated())[:_ROWS]
        for each, (_, column) in zip(scorer.inputs, cells.items(), strict=True)
    ]
    return np.unique(np.concatenate([sample_rows(len(cells), _ROWS), *firsts]))


def _difference(scorer: PrefitScorer, original: pd.DataFrame, ours: pd.DataFrame) -> str:
    for at, each in enumerate(scorer.inputs):
        theirs, given = cell_text(original.iloc[0, at]), cell_text(ours.iloc[0, at])
        if theirs != given:
            return (
                f"in column {each.column!r} it tells {theirs!r} from {given!r}, and Calibrant "
                "reads them as the same. Spell them alike, or see data.missing and data.kinds"
            )
    return "it does not give the same row the same score twice"


def with_stand_ins(scorer: PrefitScorer, values: Floats) -> tuple[PrefitScorer, list[str]]:
    """Let a column's usual value stand in where the estimator refuses a blank or a new level.

    Otherwise one such cell would fail a whole night's rows. Also give the columns concerned.
    """
    usual = values[sample_rows(len(values), _ROWS)]
    inputs = list(scorer.inputs)
    odd = [
        (at, value)
        for at, each in enumerate(inputs)
        for value in [np.nan, *range(len(each.cells) - 1)]
    ]
    for at, value in _refused(scorer, usual[0], odd):
        each, seen = inputs[at], usual[:, scorer.positions[at]]
        if not each.cells:
            inputs[at] = replace(each, blank=float(np.nanmedian(seen)))
            continue
        commonest = each.cells[int(np.nan_to_num(pd.Series(seen).mode().get(0, np.nan), nan=-1))]
        cells = list(each.cells)
        cells[-1 if np.isnan(value) else int(value)] = commonest
        inputs[at] = replace(each, cells=tuple(cells))
    changed = [new.column for new, old in zip(inputs, scorer.inputs, strict=True) if new != old]
    return replace(scorer, inputs=tuple(inputs)), changed


def _refused(
    scorer: PrefitScorer, row: Floats, odd: list[tuple[int, float]]
) -> list[tuple[int, float]]:
    """Find the ``(input, value)`` pairs that the estimator refuses in a row, by halving them."""
    rows = np.tile(row, (len(odd), 1))
    rows[np.arange(len(odd)), [scorer.positions[at] for at, _ in odd]] = [value for _, value in odd]
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        if np.isfinite(scorer.totals(rows)).all():
            return []
    half = len(odd) // 2
    return _refused(scorer, row, odd[:half]) + _refused(scorer, row, odd[half:]) if half else odd


def unknown_columns(scorer: PrefitScorer, values: Floats) -> list[str]:
    """Name each column that CatBoost splits on, yet in which it knows none of our levels."""
    first, rows = steps_of(scorer.estimator)[0], values[sample_rows(len(values), _ROWS)]
    if booster_of(first) != "catboost":
        return []
    scores, unknown = scorer.totals(rows), []
    for at in first.get_cat_feature_indices():
        other = rows.copy()
        other[:, scorer.positions[at]] = len(scorer.inputs[at].cells) - 2
        if first.get_feature_importance()[at] > 0 and np.array_equal(scores, scorer.totals(other)):
            unknown.append(scorer.inputs[at].column)
    return unknown
