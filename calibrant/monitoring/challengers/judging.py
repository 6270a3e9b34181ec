"""This judges a challenger against the champion, on rows that came after it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from calibrant.errors import counted, listing
from calibrant.evaluation.bins import Bins
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.metrics import squared_errors
from calibrant.evaluation.predictions import Predictions
from calibrant.formatting import points
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.checks.discrimination import Fall
from calibrant.monitoring.checks.labelled import is_partial, labelled_rows
from calibrant.monitoring.checks.review import Review
from calibrant.monitoring.history.records import hashes, lacking, rescored, values_of
from calibrant.monitoring.history.state import Cohort
from calibrant.monitoring.watch import LONG_AGO, Watch

MOST_LABELLED_ROWS = 50_000
FEWEST_OF_A_CLASS = 5
_MANY_EXPECTED = 10
_CLEAR = 3.0
"""A lead of this many standard errors is clear, though a challenger is judged night after night."""


@dataclass(frozen=True, eq=False)
class ChallengerResult:
    """This is how a challenger fared against the champion."""

    model: CalibratedModel
    lead: float
    """Its lead in Brier score, in standard errors. It has none while the latest rows deny it."""
    clearly_better: bool
    detail: str
    held: str | None
    """Why these rows cannot justify promoting it."""
    version: str | None = None
    """None for a challenger that was built tonight, until it is registered."""
    built: bool = False


@dataclass(frozen=True, eq=False)
class Challenge:
    """This holds tonight's challenger, if there is one, and any reason why there is none."""

    result: ChallengerResult | None = None
    notes: tuple[str, ...] = ()
    is_waiting: bool = False
    """Whether the standing challenger only needs more outcomes."""


def judge_challenger(watch: Watch, review: Review) -> Challenge:
    """Judge the standing challenger on the sound, mature rows that arrived after it was made."""
    if (challenger := watch.challenger) is None or review.labelled.records is None:
        return Challenge()
    name, model = f"Version {challenger.number}", challenger.model
    if model.target.classes != watch.model.target.classes:
        return Challenge(notes=(f"{name} cannot be judged: it has other classes.",))
    made = max(challenger.made, watch.champion.made, watch.state.restarted or LONG_AGO)
    later = sound_rows(watch, review, MOST_LABELLED_ROWS, made)
    if later and (absent := lacking(later[-1][1], model.schema)):
        return Challenge(notes=(f"{name} cannot be judged: it also needs {listing(absent)}.",))
    unseen = [
        (cohort, records)
        for cohort, records in later
        if not lacking(records, model.schema) and not _was_trained_on(model, records)
    ]
    if sum(len(records) for _, records in unseen) < watch.settings.min_outcomes:
        wanted = f"{watch.settings.min_outcomes} outcomes of sound rows that it has not seen"
        return Challenge(notes=(f"{name}, the challenger, waits for {wanted}.",), is_waiting=True)
    cohorts, parts = zip(*unseen, strict=True)
    result = compare_with_champion(model, pd.concat(parts), cohorts, watch, review)
    return Challenge(replace(result, version=challenger.number))


def sound_rows(
    watch: Watch, review: Review, count: int, after: datetime = LONG_AGO
) -> list[tuple[Cohort, pd.DataFrame]]:
    """Read about that many labelled rows from the newest sound cohorts, in the cohorts' order."""
    newest = [
        cohort
        for cohort in review.labelled.usable[::-1]
        if cohort.checked and not cohort.broken and cohort.arrived > after
    ]
    needed = 1 + np.searchsorted(np.cumsum([cohort.known for cohort in newest]), count)
    found = labelled_rows(newest[:needed][::-1], watch)
    return [
        (cohort, records)
        for cohort, records in found
        if not lacking(records, watch.model.schema) and not _is_one_sided(records, watch)
    ]


def _is_one_sided(records: pd.DataFrame, watch: Watch) -> bool:
    """Tell whether so many rows share one outcome that it must be an export's default."""
    expected = len(records) * (1 - watch.model.reference.probabilities.mean(axis=0).max())
    return bool(records["class"].nunique() == 1 and expected >= _MANY_EXPECTED)


def _was_trained_on(model: CalibratedModel, records: pd.DataFrame) -> bool:
    """Tell by the rows that a model keeps of its table whether it was made from these too."""
    rows = (model.reference.values, model.background.sample, values_of(records, model.schema))
    *kept, new = (pd.Series(hashes(pd.DataFrame(each))) for each in rows)
    # Where rows can look alike, this share would be found among them by chance.
    by_chance = min(1, 3 * sum(each.duplicated(keep=False).mean() for each in kept))
    shared = new.isin(pd.concat(kept))
    return bool(shared.sum() >= 3 and shared.mean() > 0.005 + by_chance)


def compare_with_champion(
    model: CalibratedModel,
    records: pd.DataFrame,
    cohorts: Sequence[Cohort],
    watch: Watch,
    review: Review,
) -> ChallengerResult:
    """Call a model clearly better if a paired test of Brier scores does, and it errs no more."""
    new, old = (rescored(records, each) for each in (model, watch.model))
    rows, gains = new.headline(), squared_errors(old) - squared_errors(new)
    gain, weights = rows.mean(gains), rows.weights
    variance = rows.mean(weights * (gains - gain) ** 2) * design_effect(gains, weights, new.groups)
    lead = float(gain / (np.sqrt(variance / len(gains)) + 1e-12))
    # A lead from the past is no reason to change, if the latest rows speak against it.
    lately = slice(-max(watch.settings.min_outcomes, len(gains) // 5), None)
    lead = lead if weights[lately] @ gains[lately] > 0 else min(lead, 0)
    errors = [_calibration_error(each, watch) for each in (new, old)]
    better = bool(lead > _CLEAR and errors[0] <= errors[1])
    detail = (
        f"On {counted(len(gains), 'row')} that neither has seen, the challenger {model.name} is "
        f"{'' if better else 'not '}clearly better: Brier {rows.mean(squared_errors(new)):.4f} "
        f"against {rows.mean(squared_errors(old)):.4f}, "
        f"calibration error {points(errors[0])} against {points(errors[1])}."
    )
    return ChallengerResult(model, lead, better, detail, _why_hold(old, cohorts, watch, review))


def _calibration_error(predictions: Predictions, watch: Watch) -> float:
    """Give an assessment's figure, without the simulations behind its interval."""
    bins = (
        Bins.of(predictions.of_class(at), watch.config.evaluation) for at in predictions.outputs
    )
    return float(np.mean([each.smooth_error(each.frequencies[None]) for each in bins]))


def _why_hold(
    champion: Predictions, cohorts: Sequence[Cohort], watch: Watch, review: Review
) -> str | None:
    """Give the first reason why a lead on these rows may come from an accident."""
    incidents, fall = watch.state.incidents, Fall.of(watch.model, champion)
    recent = review.labelled.usable[-len(cohorts) - 3 :]
    corrected = sum(c.corrected for c in recent) / max(sum(c.known for c in recent), 1)
    has_fallen = "discrimination" in incidents or (fall and fall.strength(watch.settings))
    reasons = {
        "the data look broken": review.looks_broken or "schema" in incidents,
        "a check could not run": any(check.status == "error" for check in review.checks),
        "nearly all outcomes are of one class": (
            len(champion) - np.bincount(champion.outcomes).max() < FEWEST_OF_A_CLASS
        ),
        "discrimination has fallen": has_fallen,
        "only some of the rows have outcomes": any(is_partial(c, watch) for c in cohorts),
        # The outcomes that it was judged on may be corrected as those before them were.
        "recent outcomes were corrected after they came": corrected > 0.1 * watch.rarest_rate,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
