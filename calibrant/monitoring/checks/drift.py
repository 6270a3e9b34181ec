"""How a column has moved from the reference, and how that moves the predictions."""

import re
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from calibrant.arrays import Flags, Floats
from calibrant.columns.schema import Column
from calibrant.formatting import percent
from calibrant.models.model import CalibratedModel

_IMPACT_ROWS = 1000
_CALENDAR_WORD = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|week(day|end)|jan(uary)?|feb(ruary)?"
    r"|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|(nov|dec)(ember)?"
)


class Worth(NamedTuple):
    """What one row of the reference, and one of a batch, counts as in a test."""

    then: float = 1.0
    now: float = 1.0


def is_calendar(column: Column) -> bool:
    """Tell whether a column holds dates, or names of days or months, which move on by nature."""
    is_word = [_CALENDAR_WORD.fullmatch(each.lower()) for each in column.levels]
    return column.kind == "date" or bool(is_word and all(is_word))


def logged_scores(model: CalibratedModel) -> set[str]:
    """Name the columns that hold another system's scores, if the model only recalibrates those."""
    return {column.name for column in model.schema.columns if column.is_probability}


def same_days(column: Column, reference: Floats, batch: Floats) -> Flags:
    """Flag the reference's rows of the batch's days of the week, or all if the column has none."""
    if column.kind == "date":
        return np.isin(np.floor(reference) % 7, np.floor(batch) % 7)
    is_weekly = is_calendar(column) and len(np.unique(reference)) <= 7
    return np.isin(reference, batch) if is_weekly else np.ones(len(reference), bool)


def shift_of(
    reference: Floats, batch: Floats, worth: Worth, discrete: bool = False
) -> tuple[float, float]:
    """Give the share of rows that moved (Kolmogorov-Smirnov, or total variation), and a p-value."""
    reference, batch = reference[~np.isnan(reference)], batch[~np.isnan(batch)]
    sizes = np.array([len(reference), len(batch)]) * worth
    if sizes.min() < 5:
        return 0.0, 1.0
    if not discrete:
        distance = _distance(reference, batch)
        return distance, float(special.kolmogorov(distance * np.sqrt(sizes.prod() / sizes.sum())))
    counts = _level_counts(reference, batch)[1] * np.array(worth)[:, None]
    # The chi-squared test needs five expected rows a cell, so rarer levels are pooled.
    rare = counts.sum(axis=0) * sizes.min() < 5 * counts.sum()
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    moved = np.abs(counts[0] / sizes[0] - counts[1] / sizes[1]).sum() / 2
    expected = np.outer(sizes, counts.sum(axis=0)) / sizes.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    return float(moved), float(special.chdtrc(max(counts.shape[1] - 1, 1), statistic))


def _distance(first: Floats, second: Floats) -> float:
    first, second = np.sort(first), np.sort(second)
    both = np.concatenate([first, second])
    below = [np.searchsorted(each, both, "right") / len(each) for each in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def rise_of(reference: Flags, batch: Flags, worth: Worth) -> tuple[float, float]:
    """Give how much a share has risen, and the p-value of Fisher's exact test."""
    rise = float(batch.mean() - reference.mean())
    if rise <= 0:
        return rise, 1.0
    then, of_then = (round(each * worth.then) for each in (reference.sum(), len(reference)))
    now, of_now = (round(each * worth.now) for each in (batch.sum(), len(batch)))
    return rise, float(stats.hypergeom.sf(now - 1, of_then + of_now, then + now, of_now))


def factor_of(reference: Floats, batch: Floats, worth: Worth) -> float | None:
    """Give the factor that alone turns the reference into the batch, as a change of unit does."""
    reference, batch = (each[np.abs(each) > 0] for each in (reference, batch))
    if min(len(reference), len(batch)) < 20:
        return None
    # Any two values are a factor apart, so a column that hardly varies proves nothing.
    if np.ptp(np.quantile(reference, [0.1, 0.9])) < 0.1 * np.median(np.abs(reference)):
        return None
    factor = float(np.median(np.abs(batch)) / np.median(np.abs(reference)))
    factor *= -1 if np.median(batch) * np.median(reference) < 0 < reference.min() else 1
    if 0.6 < factor < 1 / 0.6:
        return None
    # Ties would be torn apart by the least error in the factor, so quantiles are compared.
    shares = np.linspace(0.1, 0.9, 9)
    slack = 0.03 + 1.5 * np.sqrt(1 / (len(reference) * worth.then) + 1 / (len(batch) * worth.now))
    low, high = (np.quantile(reference, (shares + each).clip(0, 1)) for each in (-slack, slack))
    scaled = np.quantile(batch / factor, shares)
    margin = 0.02 * np.abs(scaled)
    return factor if ((scaled >= low - margin) & (scaled <= high + margin)).all() else None


def then_and_now(column: Column, reference: Floats, batch: Floats) -> tuple[str, str]:
    """Describe a column in the reference and in the batch, by what differs most."""
    reference, batch = reference[~np.isnan(reference)], batch[~np.isnan(batch)]
    if not len(reference) or not len(batch):
        return "", ""
    if column.is_discrete:
        levels, counts = _level_counts(reference, batch)
        shares = counts / counts.sum(axis=1, keepdims=True)
        most = np.argmax(shares[1] - shares[0])
        then, now = (f"{column.text(levels[most])!r} in {percent(s)}" for s in shares[:, most])
        return then, now

    def middle(values: Floats) -> str:
        low, median, high = map(column.text, np.quantile(values, [0.1, 0.5, 0.9], method="lower"))
        return f"{median} (mostly {low} to {high})"

    return middle(reference), middle(batch)


def impact_of(model: CalibratedModel, position: int, batch: Floats) -> float:
    """Give the mean change in the reference rows' probabilities when this column alone moves."""
    rows = model.reference.values[:_IMPACT_ROWS]
    moved, filled = rows.copy(), ~np.isnan(rows[:, position])
    column = model.schema.columns[position]
    moved[filled, position] = _moved(column, rows[filled, position], batch[~np.isnan(batch)])
    return float(np.abs(model.outputs(moved) - model.outputs(rows)).max(axis=1).mean())


def _moved(column: Column, reference: Floats, batch: Floats) -> Floats:
    """Change the reference's values as little as will give them the batch's distribution."""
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
