"""A new table's columns beside those that a model was trained on."""

import numpy as np
from scipy.special import chdtri

from calibrant.arrays import Floats, Ints
from calibrant.columns.schema import Column
from calibrant.evaluation.summary import ColumnShift
from calibrant.formatting import percent
from calibrant.models.model import CalibratedModel, representative_rows

_BINS = 10
_MODERATE, _LARGE = 0.1, 0.25
_MOST_ROWS = 100_000


def column_shifts(
    model: CalibratedModel, values: Floats, weights: Floats | None
) -> list[ColumnShift]:
    """Compare ``(rows, columns)`` values with the model's stored sample, the largest PSI first."""
    rows = representative_rows(len(values), weights, _MOST_ROWS, model.provenance.seed)
    samples = zip(model.schema.columns, model.background.sample.T, values[rows].T, strict=True)
    found = [_shift(*each) for each in samples if each[0].kind != "text"]
    return sorted(found, key=lambda each: -each.psi)


def _shift(column: Column, then: Floats, now: Floats) -> ColumnShift:
    """Measure the population stability index over ten bins or the levels, and one for blanks.

    Between like samples it is chi-squared times ``1/n + 1/m`` (Yurdakul, 2018), so the usual limits
    of 0.1 and 0.25 count only where it also exceeds what chance gives 99 times in 100.
    """
    if column.is_discrete:
        then, now = np.floor(then), np.floor(now)
    known = then[~np.isnan(then)]
    edges: Floats = np.unique(
        known if not column.is_discrete else np.arange(len(column.levels) + 1.0)
    )
    if not column.is_discrete and len(edges) > _BINS:
        edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower"))
    counts = np.array([_counts(each, edges) for each in (then, now)])
    counts = counts[:, counts.any(axis=0)] + 0.5  # Half a row keeps an empty bin's term finite.
    before, after = counts / counts.sum(axis=1, keepdims=True)
    psi = float((after - before) @ np.log(after / before))
    by_chance = chdtri(max(len(before) - 1, 1), 0.01) * (1 / len(then) + 1 / len(now))
    size = "large" if psi >= _LARGE else "moderate" if psi >= _MODERATE else "small"
    moves = np.subtract(*(_counts(each, edges) / len(each) for each in (then, now)))
    level = int(np.abs(moves[:-2]).argmax())
    return ColumnShift(
        column=column.name,
        training=_describe(column, then, level),
        now=_describe(column, now, level),
        psi=psi,
        shift="within chance" if _MODERATE <= psi <= by_chance else size,
    )


def _counts(values: Floats, edges: Floats) -> Ints:
    """Count the values up to each edge, those above the last, and the blanks."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def _describe(column: Column, values: Floats, level: int) -> str:
    """Give the share of one level, or else the median and quartiles, and any share of blanks."""
    if (blank := np.isnan(values)).all():
        return "all blank"
    if column.is_discrete:
        text = f"{column.text(level)!r} in {percent(np.mean(values == level))}"
    else:
        quartiles = np.quantile(values[~blank], [0.25, 0.5, 0.75], method="lower")
        low, median, high = map(column.text, quartiles)
        text = f"{median} ({low} to {high})"
    return text + f", {percent(blank.mean())} blank" * bool(blank.any())
