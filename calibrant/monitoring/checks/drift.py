"""Tests that compare a batch of rows with the reference, and their measures of a change."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from calibrant.arrays import Flags, Floats, modelled_classes
from calibrant.columns.cells import name_key
from calibrant.columns.schema import Column
from calibrant.columns.strings import carrying
from calibrant.config import MonitorConfig
from calibrant.errors import listing
from calibrant.formatting import percent, points
from calibrant.models.model import CalibratedModel, Reference
from calibrant.monitoring.checks.results import ColumnDrift, Signal, Strength, strength_of

_LOG_ODDS_PER_LOSS = 10
"""At the default `min_loss`, drift matters once it moves the odds by about a fifth."""
_FAR = 5
"""A number this many times beyond all that the reference holds is implausible."""
_SOME_VALUES, _MANY_VALUES = 10, 50
_FEWEST_OF_A_DAY = 50
_IMPACT_ROWS = 1000
_CALENDAR_WORD = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|week(day|end)|jan(uary)?|feb(ruary)?"
    r"|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|(nov|dec)(ember)?"
)


class Worth(NamedTuple):
    """What one row of the reference, and one of a batch, counts as in a test."""

    then: float = 1.0
    now: float = 1.0


@dataclass(frozen=True, eq=False)
class Sample:
    """The ``(rows, columns)`` values of new rows, beside a model's reference."""

    model: CalibratedModel
    settings: MonitorConfig
    values: Floats
    served: Floats
    """The probabilities that the model gives them."""
    worth: Worth

    @cached_property
    def reference(self) -> Reference:
        """Give the model's reference, or only its rows of the same days of the week as these."""
        whole = self.model.reference
        for column, then, now in zip(
            self.model.schema.columns, whole.values.T, self.values.T, strict=True
        ):
            same = same_days(column, then, now)
            if _FEWEST_OF_A_DAY <= same.sum() < len(same):
                return Reference(
                    whole.values[same], whole.outcomes[same], whole.probabilities[same]
                )
        return whole

    def is_exempt(self, column: Column) -> bool:
        """Tell whether a column may drift: it moves on by nature, or the settings say so."""
        return is_calendar(column) or name_key(column.name) in map(name_key, self.settings.ignore)

    def columns(self, every_kind: bool = False) -> Iterator[tuple[int, Column, Floats, Floats]]:
        """Give the position, column, reference values and new values of each column to test.

        A text is new in nearly every row, so only its blanks and the probabilities can tell of it.
        """
        ignored = set(map(name_key, self.settings.ignore))
        for at, column in enumerate(self.model.schema.columns):
            is_tested = every_kind or not (is_calendar(column) or column.kind == "text")
            if is_tested and name_key(column.name) not in ignored:
                yield at, column, self.reference.values[:, at], self.values[:, at]

    @cached_property
    def comparisons(self) -> list[tuple[Floats, Floats]]:
        """Give the probabilities then and now in two ways. Only what both show is a shift.

        The reference's own are of real rows, but come from a fit that did not see those rows, whose
        steps lie elsewhere. The champion's are of made-up rows, with any exempt columns made alike.
        """
        reference, exempt = self.reference, [*map(self.is_exempt, self.model.schema.columns)]
        rng, then, now = np.random.default_rng(0), reference.values.copy(), self.values.copy()
        for values in (then, now):
            values[:, exempt] = reference.values[rng.choice(len(then), len(values))][:, exempt]
        alike = self.model.probabilities(now) if any(exempt) else self.served
        return [(reference.probabilities, self.served), (self.model.probabilities(then), alike)]

    @cached_property
    def least_impact(self) -> float:
        """Give the smallest effect on a probability that matters, which is less for rare ones."""
        p = self.model.reference.probabilities
        return _LOG_ODDS_PER_LOSS * self.settings.min_loss * float((p * (1 - p)).max(axis=1).mean())

    @cached_property
    def drift(self) -> list[ColumnDrift]:
        """Measure each column's drift, the one that moves the predictions most first."""
        columns, floor, found = list(self.columns()), self.settings.min_shift, []
        scores = logged_scores(self.model)
        for at, column, then, now in columns:
            shift, p_value = shift_of(then, now, self.worth, column.is_discrete)
            strength = strength_of(shift / floor, p_value * len(columns), self.settings)
            is_known = not scores or column.name in scores
            matters = is_known and shift >= floor / 2 and p_value < 0.05
            before, after = then_and_now(column, then, now)
            found.append(
                ColumnDrift(
                    column=column.name,
                    shift=shift,
                    p_value=p_value,
                    impact=impact_of(self.model, at, now) if matters else None,
                    drifted=strength is Strength.FOUND,
                    then=before,
                    now=after,
                )
            )
        return sorted(found, key=lambda each: (-(each.impact or 0), -each.shift))


def _risen(
    sample: Sample, flag: Callable[[Column, Floats, Floats], Flags], every_kind: bool = False
) -> dict[str, tuple[Strength, str]]:
    """Grade and describe each column in which more rows are flagged than in the reference."""
    columns, found = list(sample.columns(every_kind)), {}
    for _, column, reference, batch in columns:
        then, now = flag(column, reference, reference), flag(column, reference, batch)
        rise, p_value = rise_of(then, now, sample.worth)
        effect = rise / (sample.settings.min_shift / 2)
        if strength := strength_of(effect, p_value * len(columns), sample.settings):
            found[column.name] = (
                strength,
                f"{percent(then.mean())} to {percent(now.mean())} of rows",
            )
    return found


def _more_of(what: str, found: dict[str, tuple[Strength, str]]) -> Signal:
    if not found:
        return Signal(Strength.NOTHING, f"No rise in {what}.")
    strength = max(each for each, _ in found.values())
    named = {name: text for name, (each, text) in found.items() if each is strength}
    parts = ", ".join(f"{name!r} ({text})" for name, text in named.items())
    return Signal(strength, f"More {what} in {parts}.", tuple(named))


def new_blanks(sample: Sample) -> Signal:
    """Test whether a column has more blanks."""
    return _more_of("blanks", _risen(sample, lambda _, __, values: np.isnan(values), True))


def new_categories(sample: Sample) -> Signal:
    """Test whether a column has more categories that the model does not know."""

    def unknown(column: Column, _: Floats, values: Floats) -> Flags:
        return (values >= len(column.levels)) & column.is_discrete

    return _more_of("unknown categories", _risen(sample, unknown))


def implausible_values(sample: Sample) -> Signal:
    """Test whether a column that matters is in another unit, far out of range or stuck."""

    def far_out(column: Column, reference: Floats, values: Floats) -> Flags:
        low, high = np.nanmin(reference, initial=np.inf), np.nanmax(reference, initial=-np.inf)
        is_amount = low > 0 and len(np.unique(reference)) >= _SOME_VALUES
        below = values < (low / _FAR if is_amount else -_FAR * max(-low, high))
        return (below | (values > _FAR * max(-low, high))) & (not column.is_discrete and low < high)

    far, drift, found = _risen(sample, far_out), {each.column: each for each in sample.drift}, {}
    for _, column, then, now in sample.columns():
        moved = drift[column.name]
        # What a column does to another system's scores is unknown, so there every one matters.
        matters = logged_scores(sample.model) or (moved.impact or 0) >= sample.least_impact / 2
        if column.is_discrete or not matters:
            continue
        has_unit = moved.drifted and not column.is_probability
        if has_unit and (factor := factor_of(then, now, sample.worth)):
            found[column.name] = f"is about {float(f'{factor:.2g}'):g} times what it was"
        elif column.name in far and far[column.name][0] is Strength.FOUND:
            found[column.name] = f"is far out of its range in more rows ({far[column.name][1]})"
        elif moved.drifted and _is_stuck(then, now):
            found[column.name] = "is stuck at one value"
    if not found:
        return Signal(Strength.NOTHING, "No column is in another unit, out of range or stuck.")
    sentences = [
        f"{name!r} {what}: {drift[name].then} then, {drift[name].now} now."
        for name, what in found.items()
    ]
    return Signal(Strength.FOUND, " ".join(sentences), tuple(found))


def _is_stuck(reference: Floats, batch: Floats) -> bool:
    then, now = (pd.Series(each).value_counts(normalize=True) for each in (reference, batch))
    return len(then) >= _MANY_VALUES and then.max() < 0.5 and now.max() > 0.95


def column_drift(sample: Sample) -> Signal:
    """Test whether a column has moved, and by enough to move the predictions if that is known."""
    scores = logged_scores(sample.model)
    unknown = {each.column for each in sample.drift if scores} - scores

    def effect(each: ColumnDrift) -> float:
        impact = np.inf if each.column in unknown else each.impact or 0
        return min(each.shift / sample.settings.min_shift, impact / sample.least_impact)

    graded = {
        each.column: strength_of(effect(each), each.p_value * len(sample.drift), sample.settings)
        for each in sample.drift
    }
    if not (strength := max(graded.values(), default=Strength.NOTHING)):
        return Signal(strength, "No column has drifted in a way that moves the predictions.")
    moved = [each for each in sample.drift if graded[each.column] is strength]
    names, worst = tuple(each.column for each in moved), moved[0]
    detail = f"The column {worst.column} went from {worst.then} to {worst.now}, " + (
        "with an unknown effect, since another system makes the scores."
        if worst.column in unknown
        else f"which moves a probability by {points(worst.impact or 0)} on average."
    )
    if names[1:]:
        detail += f" There is also drift in {listing(names[1:], 4)}."
    return Signal(strength, detail, names)


def probability_shift(sample: Sample) -> Signal:
    """Test whether the distribution of the probabilities has moved (Kolmogorov-Smirnov)."""
    (then, now), settings = sample.comparisons[0], sample.settings
    shares, outputs = np.linspace(0.005, 0.995, 100), modelled_classes(now.shape[1])

    def moves_of(at: int) -> tuple[float, float, int]:
        # Rounded, so that equal probabilities stay equal whatever batch they were computed in.
        pairs = [[np.sort(each[:, at].round(9)) for each in pair] for pair in sample.comparisons]
        points = np.concatenate([each for pair in pairs for each in pair])
        moved = _agreed(_below(a, points) - _below(b, points) for a, b in pairs)
        far = _agreed(np.quantile(a, shares) - np.quantile(b, shares) for a, b in pairs)
        return float(moved.max()), float(far.mean()), at

    shift, distance, at = max(map(moves_of, outputs))
    p_value = _chance_of(shift, np.array([len(then), len(now)]) * sample.worth)
    # Where the probabilities are all but equal, many rows can move without it mattering.
    effect = min(shift / settings.min_shift, distance / (sample.least_impact / 2 + 1e-12))
    detail = (
        f"The probability of {sample.model.target.classes[at]!r} averages "
        f"{now[:, at].mean():.1%}; it was {then[:, at].mean():.1%}. "
        f"Its distribution moved by {shift:.0%} of the rows"
    )
    is_exempt = any(map(sample.is_exempt, sample.model.schema.columns))
    detail += ", apart from the calendar and monitor.ignore." if is_exempt else "."
    return Signal(strength_of(effect, p_value * len(outputs), settings), detail)


def _agreed(differences: Iterable[Floats]) -> Floats:
    """Give the size of the smaller of two differences, and 0 where they go opposite ways."""
    first, second = differences
    return np.minimum(np.abs(first), np.abs(second)) * (first * second > 0)


def confidence(sample: Sample) -> Signal:
    """Test whether the mean probability of the likeliest class has fallen."""
    pairs = [(then.max(axis=1), now.max(axis=1)) for then, now in sample.comparisons]
    fall, (then, now) = min(a.mean() - b.mean() for a, b in pairs), pairs[0]
    worth, settings = sample.worth, sample.settings
    # Confidence is skewed, so a sample that happens to lack doubtful rows also lacks spread.
    variance = max(then.var(), now.var())
    error = np.sqrt(variance * (1 / (len(then) * worth.then) + 1 / (len(now) * worth.now)))
    # A model of a 1% outcome can never lose two points, so its floor is a share of its doubt.
    floor = settings.min_loss * min(1, _LOG_ODDS_PER_LOSS * (1 - then.mean()))
    strength = strength_of(
        fall / max(floor, 1e-12), special.ndtr(-fall / max(error, 1e-12)), settings
    )
    digits = 1 + (then.mean() > 0.98)
    detail = f"Mean confidence is {now.mean():.{digits}%}; it was {then.mean():.{digits}%}."
    return Signal(strength, detail)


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
        points = np.concatenate([then := np.sort(reference), now := np.sort(batch)])
        distance = float(np.abs(_below(then, points) - _below(now, points)).max())
        return distance, _chance_of(distance, sizes)
    counts = _level_counts(reference, batch)[1] * np.array(worth)[:, None]
    # The chi-squared test needs five expected rows a cell, so rarer levels are pooled.
    rare = counts.sum(axis=0) * sizes.min() < 5 * counts.sum()
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    moved = np.abs(counts[0] / sizes[0] - counts[1] / sizes[1]).sum() / 2
    expected = np.outer(sizes, counts.sum(axis=0)) / sizes.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    return float(moved), float(special.chdtrc(max(counts.shape[1] - 1, 1), statistic))


def _below(ordered: Floats, points: Floats) -> Floats:
    """Give the share of sorted values that are at most each point."""
    return np.searchsorted(ordered, points, "right") / len(ordered)


def _chance_of(distance: float, sizes: Floats) -> float:
    """Give the p-value of a Kolmogorov-Smirnov distance between samples of these two sizes."""
    return float(special.kolmogorov(distance * np.sqrt(sizes.prod() / sizes.sum())))


def rise_of(reference: Flags, batch: Flags, worth: Worth) -> tuple[float, float]:
    """Give how much a share has risen, and the p-value of Fisher's exact test."""
    rise = float(batch.mean() - reference.mean())
    if rise <= 0:
        return rise, 1.0
    from scipy.stats import hypergeom  # It takes longer to import than most nights' checks.

    then, of_then = (round(each * worth.then) for each in (reference.sum(), len(reference)))
    now, of_now = (round(each * worth.now) for each in (batch.sum(), len(batch)))
    return rise, float(hypergeom.sf(now - 1, of_then + of_now, then + now, of_now))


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
    drawn = rng.choice(levels, len(reference), p=gained / gained.sum())
    return carrying(np.where(stays, reference, drawn), reference, batch)


def _level_counts(*samples: Floats) -> tuple[Floats, Floats]:
    levels = np.unique(np.concatenate(samples))
    counts = [np.bincount(np.searchsorted(levels, each), minlength=len(levels)) for each in samples]
    return levels, np.array(counts)
