"""The checks of a night, which share one false-alarm budget.

A check alerts when its p-value is within its equal share of the budget (Bonferroni) and its effect
is above a floor, so that neither small batches nor huge ones cry wolf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calibrant.arrays import Flags, Floats, modelled_classes
from calibrant.config import EvaluationConfig, MonitorConfig
from calibrant.data.schema import Column
from calibrant.errors import listing
from calibrant.evaluation.bins import Bins
from calibrant.evaluation.bootstrap import Bootstrap
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.scores import Tally
from calibrant.formatting import percent, points
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.drift import column_drift, rise_of, shift_of

Status = Literal["ok", "alert", "not_enough_data", "error"]

FIX_THE_DATA = "Fix the data: what reaches the model is not what it was trained on."
RECALIBRATE = "Recalibrate: the probabilities no longer match what happens."
RETRAIN = "Retrain: the model tells the classes apart less well, which no calibrator can mend."
INVESTIGATE = (
    "Find out why the rows changed. If a source broke, fix the data. If the change is real, "
    "collect outcomes, and recalibrate or retrain if they call for it."
)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What there is to judge tonight. Either part is None while too little has been pooled."""

    model: CalibratedModel
    config: MonitorConfig
    values: Floats | None
    labelled: Predictions | None

    @cached_property
    def batch(self) -> Floats:
        assert self.values is not None
        return self.values

    @cached_property
    def probabilities(self) -> Floats:
        return self.model.probabilities(self.batch)

    @cached_property
    def drift(self) -> pd.DataFrame:
        table = column_drift(self.model, self.batch, self.config.min_shift)
        significant = table["p_value"] * len(table) <= self.level
        return table.assign(drifted=significant & (table["shift"] >= self.config.min_shift))

    @property
    def then_and_now(self) -> tuple[Predictions, Predictions]:
        assert self.labelled is not None
        reference = self.model.reference
        return Predictions(reference.outcomes, reference.probabilities), self.labelled

    @property
    def level(self) -> float:
        return self.config.false_alarm_rate / len(CHECKS)


@dataclass(frozen=True)
class Result:
    name: str
    status: Status
    detail: str
    advice: str | None = None


@dataclass(frozen=True)
class Check:
    test: Callable[[Evidence], tuple[bool, str]]
    """Whether to alert, and what was found."""
    advice: str
    needs_outcomes: bool = False


def run_checks(evidence: Evidence) -> list[Result]:
    return [_run(name, check, evidence) for name, check in CHECKS.items()]


def _run(name: str, check: Check, evidence: Evidence) -> Result:
    if check.needs_outcomes and evidence.labelled is None:
        wanted = f"{evidence.config.min_outcomes} new outcomes, not nearly all of one class"
        return Result(name, "not_enough_data", f"Waiting for {wanted}.")
    if not check.needs_outcomes and evidence.values is None:
        return Result(name, "not_enough_data", f"Waiting for {evidence.config.min_rows} new rows.")
    try:
        alarming, detail = check.test(evidence)
    except Exception as error:  # One check that cannot run must not silence the others.
        return Result(name, "error", f"This check could not run: {error!r}.")
    return Result(name, "alert", detail, check.advice) if alarming else Result(name, "ok", detail)


def _new_share(
    evidence: Evidence, flag: Callable[[Column, Floats], Flags], what: str
) -> tuple[bool, str]:
    columns, found = evidence.model.schema.columns, []
    for position, column in enumerate(columns):
        then, now = (
            flag(column, v[:, position]) for v in (evidence.model.reference.values, evidence.batch)
        )
        rise, p_value = rise_of(then, now)
        if rise >= evidence.config.min_shift / 2 and p_value * len(columns) <= evidence.level:
            found.append(
                f"{column.name!r} ({percent(then.mean())} to {percent(now.mean())} of rows)"
            )
    return bool(found), f"More {what} in {', '.join(found)}." if found else f"No rise in {what}."


def _new_blanks(evidence: Evidence) -> tuple[bool, str]:
    return _new_share(evidence, lambda _, values: np.isnan(values), "blanks")


def _new_categories(evidence: Evidence) -> tuple[bool, str]:
    def unknown(column: Column, values: Floats) -> Flags:
        return (values >= len(column.levels)) & column.is_discrete

    return _new_share(evidence, unknown, "unknown categories")


def _column_drift(evidence: Evidence) -> tuple[bool, str]:
    drifted = evidence.drift[evidence.drift["drifted"]]
    if drifted.empty:
        return False, "No column has drifted."
    worst = drifted.iloc[0]
    return True, (
        f"Drift in {listing(drifted['column'], 5)}. "
        f"{worst['column']} moves a probability by {points(worst['impact'])} on average."
    )


def _confidence(evidence: Evidence) -> tuple[bool, str]:
    then = evidence.model.reference.probabilities.max(axis=1)
    now = evidence.probabilities.max(axis=1)
    fall, error = then.mean() - now.mean(), np.sqrt(then.var() / len(then) + now.var() / len(now))
    alarming = (
        fall >= evidence.config.min_loss and ndtr(-fall / max(error, 1e-12)) <= evidence.level
    )
    return alarming, f"Mean confidence is {now.mean():.1%}; it was {then.mean():.1%}."


def _probability_shift(evidence: Evidence) -> tuple[bool, str]:
    # Rounded, so that equal probabilities stay equal whatever batch they were computed in.
    then, now = evidence.model.reference.probabilities.round(9), evidence.probabilities.round(9)
    outputs = modelled_classes(now.shape[1])
    (shift, p_value), at = max((shift_of(then[:, at], now[:, at]), at) for at in outputs)
    alarming = shift >= evidence.config.min_shift and p_value * len(outputs) <= evidence.level
    label = evidence.model.target.classes[at]
    return alarming, (
        f"The probability of {label!r} averages {now[:, at].mean():.1%}; "
        f"it was {then[:, at].mean():.1%}. Its distribution moved by {shift:.0%} of the rows."
    )


def _cells(predictions: Predictions) -> list[Bins]:
    return [Bins.of(predictions.of_class(at), EvaluationConfig()) for at in predictions.outputs]


def calibration_error(predictions: Predictions) -> float:
    return float(
        np.mean([each.smooth_error(each.frequencies[None]) for each in _cells(predictions)])
    )


def _by_chance(predictions: Predictions, draws: int, share: float) -> float:
    """The error that this share of perfectly calibrated forecasts stays under."""
    rng = np.random.default_rng(0)
    errors = [
        each.smooth_error(each.draw(each.probabilities, draws, rng, 1))
        for each in _cells(predictions)
    ]
    return float(np.quantile(errors, share, axis=1, method="higher").mean())


def _calibration(evidence: Evidence) -> tuple[bool, str]:
    then, now = evidence.then_and_now
    before, after = calibration_error(then), calibration_error(now)
    alarming = after - before >= evidence.config.min_loss
    if alarming:  # Beyond noise, on top of the error that the model had from the start.
        own = max(0, before - _by_chance(then, 100, 0.5))
        alarming = after - own > _by_chance(now, round(2 / evidence.level), 1 - evidence.level)
    forecast = now.headline()
    said, seen = (
        percent(forecast.mean(each)) for each in (forecast.probabilities, forecast.outcomes)
    )
    return alarming, (
        f"On {len(now):,} outcomes the calibration error is {points(after)}; "
        f"it was {points(before)}. The model said {said} on average and {seen} happened."
    )


def _auc(predictions: Predictions) -> tuple[float, float]:
    """With its variance, over the classes that occur."""
    bootstrap, exact, resampled = Bootstrap.of(predictions, 200, 0), [], []
    for at, cells in zip(predictions.outputs, _cells(predictions), strict=True):
        exact.append(Tally.exact(predictions.of_class(at)).roc_auc()[0])
        resampled.append(Tally.resampled(predictions.of_class(at), cells, bootstrap).roc_auc())
    return float(np.nanmean(exact)), float(np.nanvar(np.nanmean(resampled, axis=0)))


def _discrimination(evidence: Evidence) -> tuple[bool, str]:
    (before, spread), (after, other_spread) = map(_auc, evidence.then_and_now)
    fall, error = before - after, max(np.sqrt(spread + other_spread), 1e-12)
    alarming = fall >= evidence.config.min_loss and ndtr(-fall / error) <= evidence.level
    return alarming, f"AUC is {after:.3f}; it was {before:.3f}."


CHECKS = {
    "new_blanks": Check(_new_blanks, FIX_THE_DATA),
    "new_categories": Check(
        _new_categories,
        "Fix the data if these are misspellings, or repeat `calibrant run` to learn them.",
    ),
    "column_drift": Check(_column_drift, INVESTIGATE),
    "probability_shift": Check(_probability_shift, INVESTIGATE),
    "confidence": Check(_confidence, INVESTIGATE),
    "calibration": Check(_calibration, RECALIBRATE, needs_outcomes=True),
    "discrimination": Check(_discrimination, RETRAIN, needs_outcomes=True),
}
