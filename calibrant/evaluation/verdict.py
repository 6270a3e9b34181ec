"""The three verdicts, which part at one margin on the odds.

A forecast is calibrated if its error is shown to be within the margin, and miscalibrated if it is
shown to be beyond. So more rows can settle an inconclusive verdict, but not reverse another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.evaluation.odds import OddsError, information_needed, odds_error
from calibrant.evaluation.predictions import Forecast, Predictions

Verdict = Literal["calibrated", "miscalibrated", "inconclusive"]

FALSE_ALARMS = 0.025
FEWEST_GROUPS = 10
"""Fewer groups than this cannot show that a forecast is calibrated."""
_FEWEST_GROUPS_TO_FAULT = 6  # Five groups all err one way by luck more often than 1 time in 20.
_MOST_GROWTH = 1000
TOP_LABEL = "(top label)"


@dataclass(frozen=True)
class Judgement:
    """A verdict with its grounds."""

    verdict: Verdict
    event: str
    """The class, or the top label, that decided the verdict."""
    error: OddsError
    events: int
    events_needed: int | None = None
    """About this many events in all would settle an inconclusive verdict."""
    too_few_groups: int | None = None
    """The number of groups, where they are too few."""


def forecasts_of(predictions: Predictions, classes: Sequence[str]) -> dict[str, Forecast]:
    """Name what is judged: the positive class of two, or the top label and then each class."""
    by_class = {classes[at]: predictions.of_class(at) for at in predictions.outputs}
    return by_class if predictions.is_binary else {TOP_LABEL: predictions.top_label()} | by_class


def luck_of_training(
    folds: Predictions, shipped: Floats, classes: Sequence[str], share: float, *, trains: bool
) -> dict[str, float]:
    """Give the variance that fitting leaves in the log odds of each forecast that ships.

    Out-of-fold rows hide it, since the folds' fits err together and towards those very rows.
    ``shipped`` are the final calibrator's probabilities of the same scores. The folds' calibrators
    saw a ``share`` of its rows, so their spread around it gives its variance (the jackknife). A
    base model that ``trains`` on these rows also takes a level and a slope from their luck.
    """
    finals, luck = forecasts_of(replace(folds, probabilities=shipped), classes), {}
    for name, forecast in forecasts_of(folds, classes).items():
        own = forecast.as_sampled()
        final = replace(forecast, probabilities=finals[name].probabilities).as_sampled()
        middle = (own.probabilities + final.probabilities) / 2
        information = np.maximum(middle * (1 - middle), 1e-12)
        spread = own.weights @ ((own.probabilities - final.probabilities) ** 2 / information)
        freedom = spread * share / (1 - share) + 2 * trains
        luck[name] = float(freedom / (own.weights @ information))
    return luck


def judge(
    forecasts: Mapping[str, Forecast],
    margin: float,
    among: int = 1,
    blocks: Ints | None = None,
    luck: Mapping[str, float] | None = None,
) -> Judgement:
    """Judge forecasts of the same rows: one that is miscalibrated decides, and all must pass.

    ``margin`` is a factor on the odds. False alarms are shared ``among`` that many judgements
    (Bonferroni). Forecasts that were made out of fold come with their `luck_of_training`.
    """
    false_alarms, most = FALSE_ALARMS / among / len(forecasts), float(np.log(margin))
    errors = {
        name: odds_error(each, false_alarms, blocks, None if luck is None else luck.get(name, 0.0))
        for name, each in forecasts.items()
    }
    event = max(errors, key=lambda name: errors[name].low)
    if errors[event].low <= most:
        event = max(errors, key=lambda name: errors[name].high)
    forecast, error = forecasts[event], errors[event]
    found = Judgement("inconclusive", event, error, int(forecast.outcomes.sum()))
    groups = FEWEST_GROUPS if forecast.groups is None else len(np.unique(forecast.groups))
    if groups < FEWEST_GROUPS:
        found = replace(found, too_few_groups=groups)
    if error.low > most and groups >= _FEWEST_GROUPS_TO_FAULT:
        return replace(found, verdict="miscalibrated")
    if found.too_few_groups:
        return replace(found, error=replace(error, low=0.0, high=np.inf))
    if error.high <= most:
        return replace(found, verdict="calibrated")
    return replace(found, events_needed=_events_needed(forecast, error, most))


def _events_needed(forecast: Forecast, error: OddsError, most: float) -> int | None:
    """Scale up the events, to two digits. An error near the margin takes the most."""
    likely = (error.low + error.high) / 2 if error.low else 0.0
    growth = max(2.0, information_needed(max(abs(most - likely), 1e-9)) / error.information)
    if growth > _MOST_GROWTH:  # Probabilities of nearly 0 or 1 cannot be checked.
        return None
    expected = forecast.as_sampled().probabilities.sum()
    return int(float(f"{max(growth * expected, 2 * forecast.outcomes.sum()):.2g}"))
