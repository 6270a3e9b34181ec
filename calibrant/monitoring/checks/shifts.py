"""Tests that compare a batch of rows with the reference, without any outcome."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calibrant.arrays import Flags, Floats, modelled_classes
from calibrant.columns.cells import name_key
from calibrant.columns.schema import Column
from calibrant.config import MonitorConfig
from calibrant.errors import listing
from calibrant.formatting import percent, points
from calibrant.models.model import CalibratedModel, Reference
from calibrant.monitoring.checks.drift import (
    Worth,
    factor_of,
    impact_of,
    is_calendar,
    logged_scores,
    rise_of,
    same_days,
    shift_of,
    then_and_now,
)
from calibrant.monitoring.checks.results import ColumnDrift, Signal, Strength, strength_of

_LOG_ODDS_PER_LOSS = 10
"""At the default `min_loss`, drift matters once it moves the odds by about a fifth."""
_FAR = 5
"""A number this many times beyond all that the reference holds is implausible."""
_SOME_VALUES, _MANY_VALUES = 10, 50
_FEWEST_OF_A_DAY = 50


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample holds the ``(rows, columns)`` values of new rows, beside a model's reference."""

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

    def columns(self, calendar: bool = False) -> Iterator[tuple[int, Column, Floats, Floats]]:
        """Give the position, column, reference values and new values of each column to test."""
        ignored = set(map(name_key, self.settings.ignore))
        for at, column in enumerate(self.model.schema.columns):
            then = self.reference.values[:, at]
            if name_key(column.name) not in ignored and (calendar or not is_calendar(column)):
                yield at, column, then, self.values[:, at]

    @cached_property
    def probabilities(self) -> tuple[Floats, Floats]:
        """Give the probabilities then and now, with any exempt columns made alike in both."""
        reference, tested = self.reference, [at for at, *_ in self.columns()]
        exempt = np.setdiff1d(range(self.values.shape[1]), tested)
        if not len(exempt):
            return reference.probabilities, self.served
        rng, found = np.random.default_rng(0), []
        for values in (reference.values.copy(), self.values.copy()):
            values[:, exempt] = rng.choice(reference.values[:, exempt], len(values))
            found.append(self.model.probabilities(values))
        return found[0], found[1]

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
    sample: Sample, flag: Callable[[Column, Floats, Floats], Flags], calendar: bool = False
) -> dict[str, tuple[Strength, str]]:
    """Grade and describe each column in which more rows are flagged than in the reference."""
    columns, found = list(sample.columns(calendar)), {}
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
    """Test whether the distribution of the probabilities has moved."""
    # Rounded, so that equal probabilities stay equal whatever batch they were computed in.
    then, now = (each.round(9) for each in sample.probabilities)
    outputs, settings = modelled_classes(now.shape[1]), sample.settings
    (shift, p_value), at = max(
        (shift_of(then[:, at], now[:, at], sample.worth), at) for at in outputs
    )
    # Where the probabilities are all but equal, many rows can move without it mattering.
    shares = np.linspace(0.005, 0.995, 100)
    distance = np.abs(np.quantile(then[:, at], shares) - np.quantile(now[:, at], shares)).mean()
    effect = min(shift / settings.min_shift, distance / (sample.least_impact / 2 + 1e-12))
    detail = (
        f"The probability of {sample.model.target.classes[at]!r} averages "
        f"{now[:, at].mean():.1%}; it was {then[:, at].mean():.1%}. "
        f"Its distribution moved by {shift:.0%} of the rows."
    )
    if len(list(sample.columns())) < sample.values.shape[1]:
        detail += f" With the exempt columns it averages {sample.served[:, at].mean():.1%}."
    return Signal(strength_of(effect, p_value * len(outputs), settings), detail)


def confidence(sample: Sample) -> Signal:
    """Test whether the mean probability of the likeliest class has fallen."""
    then, now = (each.max(axis=1) for each in sample.probabilities)
    worth, settings = sample.worth, sample.settings
    # Confidence is skewed, so a sample that happens to lack doubtful rows also lacks spread.
    variance = max(then.var(), now.var())
    error = np.sqrt(variance * (1 / (len(then) * worth.then) + 1 / (len(now) * worth.now)))
    # A model of a 1% outcome can never lose two points, so its floor is a share of its doubt.
    floor = settings.min_loss * min(1, _LOG_ODDS_PER_LOSS * (1 - then.mean()))
    fall = then.mean() - now.mean()
    strength = strength_of(fall / max(floor, 1e-12), ndtr(-fall / max(error, 1e-12)), settings)
    digits = 1 + (then.mean() > 0.98)
    detail = f"Mean confidence is {now.mean():.{digits}%}; it was {then.mean():.{digits}%}."
    return Signal(strength, detail)
