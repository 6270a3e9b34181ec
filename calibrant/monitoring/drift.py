"""How each column has moved from the reference, and how much that moves the predictions."""

import numpy as np
import pandas as pd
from scipy import stats

from calibrant.arrays import Flags, Floats
from calibrant.data.schema import Column
from calibrant.models.model import CalibratedModel

_IMPACT_ROWS = 1000


def shift_of(reference: Floats, batch: Floats, discrete: bool = False) -> tuple[float, float]:
    """The share of rows that moved (Kolmogorov-Smirnov, or total variation), and its p-value."""
    reference, batch = reference[~np.isnan(reference)], batch[~np.isnan(batch)]
    if min(len(reference), len(batch)) < 5:
        return 0.0, 1.0
    if not discrete:
        found = stats.ks_2samp(reference, batch, method="asymp")
        return float(found.statistic), float(found.pvalue)
    _, counts = _level_counts(reference, batch)
    # The chi-squared test needs five expected rows a cell, so rarer levels are pooled.
    rare = counts.sum(axis=0) * min(len(reference), len(batch)) < 5 * counts.sum()
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    moved = np.abs(counts[0] / len(reference) - counts[1] / len(batch)).sum() / 2
    return float(moved), float(stats.chi2_contingency(counts).pvalue)


def rise_of(reference: Flags, batch: Flags) -> tuple[float, float]:
    """How much a share has risen, and the p-value of Fisher's exact test."""
    flagged, rows = reference.sum() + batch.sum(), len(reference) + len(batch)
    rise = float(batch.mean() - reference.mean())
    if rise <= 0:
        return rise, 1.0
    return rise, float(stats.hypergeom.sf(batch.sum() - 1, rows, flagged, len(batch)))


def column_drift(model: CalibratedModel, values: Floats, min_shift: float) -> pd.DataFrame:
    """One row a column, by impact. Dates move on by nature, and are left out."""
    rows = []
    for position, column in enumerate(model.schema.columns):
        if column.kind != "date":
            reference, batch = model.reference.values[:, position], values[:, position]
            shift, p_value = shift_of(reference, batch, column.is_discrete)
            impact = _impact(model, position, batch) if shift >= min_shift / 2 else np.nan
            rows.append((column.name, shift, p_value, impact))
    table = pd.DataFrame(rows, columns=["column", "shift", "p_value", "impact"])
    return table.sort_values(["impact", "shift"], ascending=False, ignore_index=True)


def _impact(model: CalibratedModel, position: int, batch: Floats) -> float:
    """The mean change in the reference rows' probabilities when this column alone moves."""
    rows = model.reference.values[:_IMPACT_ROWS]
    moved, filled = rows.copy(), ~np.isnan(rows[:, position])
    column = model.schema.columns[position]
    moved[filled, position] = _moved(column, rows[filled, position], batch[~np.isnan(batch)])
    return float(np.abs(model.outputs(moved) - model.outputs(rows)).max(axis=1).mean())


def _moved(column: Column, reference: Floats, batch: Floats) -> Floats:
    """The reference's values, changed as little as will give them the batch's distribution."""
    rng = np.random.default_rng(0)
    if not column.is_discrete:
        ranks = np.argsort(np.argsort(reference, kind="stable"))
        return np.sort(batch)[((ranks + 0.5) * len(batch) / len(reference)).astype(int)]
    levels, counts = _level_counts(reference, batch)
    before, after = counts / counts.sum(axis=1, keepdims=True)
    codes, gained = np.searchsorted(levels, reference), np.maximum(after - before, 0) + 1e-12
    stays = rng.random(len(reference)) * before[codes] < after[codes]
    return np.where(stays, reference, rng.choice(levels, len(reference), p=gained / gained.sum()))


def _level_counts(*samples: Floats) -> tuple[Floats, Floats]:
    levels = np.unique(np.concatenate(samples))
    counts = [np.bincount(np.searchsorted(levels, each), minlength=len(levels)) for each in samples]
    return levels, np.array(counts)
