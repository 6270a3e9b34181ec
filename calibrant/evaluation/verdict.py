"""The three verdicts. Finding no error is not the same as showing that there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from calibrant.arrays import Ints
from calibrant.evaluation.odds import OddsError, information_needed, odds_error
from calibrant.evaluation.predictions import Forecast, Predictions

Verdict = Literal["calibrated", "miscalibrated", "inconclusive"]

MATTERS = float(np.log(1.1))
"""A forecast is miscalibrated when its log odds are shown to be off by more than this."""
SMALL = float(np.log(1.25))
"""Otherwise it is calibrated when they are shown to be off by less than this."""
FALSE_ALARMS = 0.025
FEWEST_GROUPS = 10
"""Fewer groups than this cannot show that a forecast is calibrated."""
_FEWEST_GROUPS_TO_FAULT = 6  # Five groups all err one way by luck more often than 1 time in 20.
_MOST_GROWTH = 1000
TOP_LABEL = "(top label)"


@dataclass(frozen=True)
class Judgement:
    """A judgement is a verdict with its grounds."""

    verdict: Verdict
    event: str
    """This is the class, or the top label, that decided the verdict."""
    error: OddsError
    events: int
    events_needed: int | None = None
    """About this many events in all would settle an inconclusive verdict."""
    too_few_groups: int | None = None
    """This is the number of groups, where they are too few."""
    tolerance: float | None = None
    """This is the user's tolerance, where that decided the verdict."""


def forecasts_of(predictions: Predictions, classes: Sequence[str]) -> dict[str, Forecast]:
    """Name what is judged: the positive class of two, or the top label and then each class."""
    by_class = {classes[at]: predictions.of_class(at) for at in predictions.outputs}
    return by_class if predictions.is_binary else {TOP_LABEL: predictions.top_label()} | by_class


def judge(
    forecasts: Mapping[str, Forecast],
    among: int = 1,
    blocks: Ints | None = None,
    out_of_fold: bool = False,
) -> Judgement:
    """Judge forecasts of the same rows: one that is miscalibrated decides, and all must pass.

    False alarms are shared ``among`` that many judgements (Bonferroni).
    """
    false_alarms = FALSE_ALARMS / among / len(forecasts)
    errors = {
        name: odds_error(each, false_alarms, blocks, out_of_fold)
        for name, each in forecasts.items()
    }
    event = max(errors, key=lambda name: errors[name].low)
    if errors[event].low <= MATTERS:
        event = max(errors, key=lambda name: errors[name].high)
    forecast, error = forecasts[event], errors[event]
    found = Judgement("inconclusive", event, error, int(forecast.outcomes.sum()))
    groups = FEWEST_GROUPS if forecast.groups is None else len(np.unique(forecast.groups))
    if groups < FEWEST_GROUPS:
        found = replace(found, too_few_groups=groups)
    if error.low > MATTERS and groups >= _FEWEST_GROUPS_TO_FAULT:
        return replace(found, verdict="miscalibrated")
    if found.too_few_groups:
        return replace(found, error=replace(error, low=0.0, high=np.inf))
    if error.high < SMALL:
        return replace(found, verdict="calibrated")
    return replace(found, events_needed=_events_needed(forecast, error))


def by_tolerance(
    found: Judgement, tolerance: float | None, error: float, most: float, floor: float
) -> Judgement:
    """Let a user's tolerance overrule the margins: it is how far ``error`` may pass its ``floor``.

    ``most`` is the upper bound of that calibration error.
    """
    if tolerance is None:
        return found
    if error > floor + tolerance:
        return replace(found, verdict="miscalibrated", events_needed=None, tolerance=tolerance)
    if most <= tolerance and not found.too_few_groups:
        return replace(found, verdict="calibrated", events_needed=None, tolerance=tolerance)
    if found.verdict == "miscalibrated":
        return replace(found, verdict="inconclusive", tolerance=tolerance)
    return found


def _events_needed(forecast: Forecast, error: OddsError) -> int | None:
    """Scale up the events, to two digits. An error between the margins takes twice the rows."""
    growth = max(2.0, information_needed(SMALL) / error.information)
    if growth > _MOST_GROWTH:  # Probabilities of nearly 0 or 1 cannot be checked.
        return None
    expected = forecast.as_sampled().probabilities.sum()
    return int(float(f"{max(growth * expected, 2 * forecast.outcomes.sum()):.2g}"))
