"""The checks that need no outcomes. They see each row once, or again if it is revised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.errors import listing
from calibrant.models.model import REFERENCE_ROWS, Reference, group_size, representative_rows
from calibrant.monitoring.checks import drift
from calibrant.monitoring.checks.drift import Sample, Worth, logged_scores
from calibrant.monitoring.checks.implied import CAVEAT, implied_performance
from calibrant.monitoring.checks.results import (
    FAULTS,
    CheckResult,
    Findings,
    Signal,
    Strength,
    alert,
    guarded,
    passed,
    waiting,
)
from calibrant.monitoring.history.records import groups_of, lacking, served, values_of, weights_of
from calibrant.monitoring.history.state import Cohort, evidence_of
from calibrant.monitoring.watch import Watch, days

MOST_ROWS = 100_000
"""A larger night is checked on a random sample of this size."""
_WEEK, _WEEKEND = 7, 2
_MOST_COLUMNS_OF_AN_ACCIDENT = 2


@dataclass(frozen=True)
class Check:
    """A test of a sample, and the remedy for what it finds."""

    test: Callable[[Sample], Signal]
    remedy: str


INPUT_CHECKS = {
    "new_blanks": Check(drift.new_blanks, "fix or accept"),
    "new_categories": Check(drift.new_categories, "fix or learn"),
    "implausible_values": Check(drift.implausible_values, "fix or accept"),
    "column_drift": Check(drift.column_drift, "investigate"),
    "probability_shift": Check(drift.probability_shift, "investigate"),
    "confidence": Check(drift.confidence, "investigate"),
}


def check_inputs(watch: Watch) -> Findings:
    """Compare the rows that have not been checked with the reference, if there are enough."""
    state, cohorts = watch.state, [cohort.model_copy() for cohort in watch.state.cohorts]
    due = [cohort for cohort in evidence_of(cohorts) if not cohort.checked]
    if (sample := _sample_of(watch, due, MOST_ROWS)) is None:
        detail = f"Waiting for {watch.settings.min_rows} new rows."
        return Findings([waiting(name, detail) for name in INPUT_CHECKS])
    accepted, signals = _beside_accepted(sample, watch), {}

    def run(name: str) -> CheckResult:
        signals[name] = _unless_accepted(INPUT_CHECKS[name].test, sample, accepted, watch)
        return _result(name, signals[name], watch)

    found = Findings([guarded(name, partial(run, name)) for name in INPUT_CHECKS])
    found.metrics, found.notes = _metrics(sample.served), [CAVEAT]
    drifted = ""
    if signal := signals.get("column_drift"):
        found.drift, moved = sample.drift, [each.column for each in sample.drift if each.drifted]
        if not accepted and (slight := [name for name in moved if name not in signal.subjects]):
            found.notes.append(f"Drift in {listing(slight, 5)} hardly moves the predictions.")
        # An accident strikes a column or two. Where more move together, the world has changed.
        is_confined = len({*moved} - logged_scores(watch.model)) <= _MOST_COLUMNS_OF_AN_ACCIDENT
        drifted = signal.detail if signal.strength is Strength.FOUND and is_confined else ""
    # Once outcomes have shown that a drift is a fault, it stays one for as long as it lasts.
    is_blamed = (off := state.incidents.get("calibration")) and off.remedy in FAULTS
    alerts = [each for each in found.checks if each.status == "alert"]
    breaks = any(each.remedy in FAULTS for each in alerts) or bool(drifted and is_blamed)
    for cohort in due:
        cohort.checked = len(signals) == len(INPUT_CHECKS)  # Or else they stay due.
        cohort.broken, cohort.drifted = breaks or cohort.misread, drifted
        cohort.suspects = sorted({*cohort.suspects, *(s for each in alerts for s in each.subjects)})
    tonight = {k: [*state.strengths.get(k, [])[-_WEEK:], v.strength] for k, v in signals.items()}
    found.updates = {"cohorts": cohorts, "strengths": state.strengths | tonight}
    return found


def _beside_accepted(sample: Sample, watch: Watch) -> list[Sample]:
    """Put the same rows beside each batch of rows whose drift a user accepted."""
    found = []
    for numbers in filter(None, [*watch.state.accepted_before, watch.state.accepted]):
        if rows := _sample_of(watch, [watch.state.cohorts[at] for at in numbers], REFERENCE_ROWS):
            reference = Reference(rows.values, rows.served.argmax(axis=1), rows.served)
            model, worth = replace(sample.model, reference=reference), rows.worth.now
            found.append(replace(sample, model=model, worth=Worth(worth, sample.worth.now)))
    return found


def _unless_accepted(
    test: Callable[[Sample], Signal], sample: Sample, accepted: list[Sample], watch: Watch
) -> Signal:
    """Weaken a signal where the rows are like accepted ones. Other columns are not excused."""
    signal, state = test(sample), watch.state
    if not (signal.strength and accepted):
        return signal
    numbers = chain(state.accepted, *state.accepted_before)
    excused = [name for at in numbers for name in state.cohorts[at].suspects]
    others = sample.settings.model_copy(update={"ignore": [*sample.settings.ignore, *excused]})
    if (
        signal.subjects
        and (rest := test(replace(sample, settings=others))).strength is Strength.FOUND
    ):
        return rest
    other = min(map(test, accepted), key=lambda each: each.strength)
    other = replace(other, detail=f"Beside the rows that you accepted: {other.detail}")
    return min(signal, other, key=lambda each: each.strength)


def _metrics(probabilities: Floats) -> dict[str, float]:
    metrics = {"mean_confidence": float(probabilities.max(axis=1).mean())}
    if probabilities.shape[1] == 2:
        metrics["mean_probability"] = float(probabilities[:, 1].mean())
    for name, estimate in implied_performance(probabilities).items():
        metrics |= estimate.named(name)
    return metrics


def _sample_of(watch: Watch, cohorts: Sequence[Cohort], most: int) -> Sample | None:
    """Draw rows that stand for the cohorts, weights included, if there are enough."""
    model, share = watch.model, min(1, most / max(sum(cohort.rows for cohort in cohorts), 1))
    parts = [
        records.sample(frac=share, random_state=0) if share < 1 else records
        for _, records in watch.history.read(cohorts)
        if not lacking(records, model.schema)  # An earlier champion did without a column.
    ]
    if sum(map(len, parts)) < watch.settings.min_rows:
        return None
    records = pd.concat(parts, ignore_index=True)
    records = records.iloc[representative_rows(len(records), weights_of(records), most, 0)]
    size = group_size(groups_of(records))
    worth = Worth(1 / (model.provenance.group_size or size), 1 / size)
    values = values_of(records, model.schema)
    own = (records["version"] == watch.champion.number).all()
    probabilities = served(records, model) if own else model.probabilities(values)
    return Sample(model, watch.settings, values, probabilities, worth)


def _result(name: str, signal: Signal, watch: Watch) -> CheckResult:
    remedy = INPUT_CHECKS[name].remedy
    if signal.strength < (Strength.HINT if name in watch.state.incidents else Strength.FOUND):
        return passed(name, signal.detail)
    if remedy not in FAULTS and _may_be_weekly(name, signal, watch):
        return passed(name, f"{signal.detail} This may be the week's rhythm, so it is no alert.")
    return alert(name, signal.detail, remedy, signal.subjects)


def _may_be_weekly(name: str, signal: Signal, watch: Watch) -> bool:
    """Tell whether a signal is no more than weekends or weekdays would bring."""
    earlier, cohorts = watch.state.strengths.get(name, []), evidence_of(watch.state.cohorts)
    if _spans_a_week(cohorts):
        return False
    week = np.array([*earlier, signal.strength][-_WEEK:])
    if len(week) == _WEEK and (week >= Strength.HINT).sum() >= _WEEK - _WEEKEND:
        # Weekdays and weekends can each differ from training, and still add up to it.
        start = sorted({cohort.arrived for cohort in cohorts})[-_WEEK:][0]
        whole = _sample_of(watch, [c for c in cohorts if c.arrived >= start], MOST_ROWS // 10)
        if whole and not INPUT_CHECKS[name].test(whole).strength:
            return True
    if name in watch.state.incidents:
        return False
    if len(earlier) < _WEEK and _is_of_a_weekend(cohorts[-1]):
        return True
    about_a_week_ago = earlier[-_WEEK - 1 : 3 - _WEEK]
    is_new = len(earlier) >= _WEEK and not any(about_a_week_ago)
    return not is_new and bool((week == Strength.FOUND).mean() <= _WEEKEND / _WEEK)


def _spans_a_week(cohorts: list[Cohort]) -> bool:
    """Tell whether the rows to check cover every weekday, by their dates or the wait for them."""
    due = [cohort.dates for cohort in cohorts if not cohort.checked]
    before = max((cohort.dates[1] for cohort in cohorts if cohort.checked), default=np.inf)
    return bool(np.max(due) - min(np.min(due), before + 1) > _WEEK - 1.5)


def _is_of_a_weekend(cohort: Cohort) -> bool:
    """Tell whether the rows' own dates all lie in one Saturday and Sunday."""
    first, last = (np.datetime64(int(each), "D") for each in cohort.dates)
    return cohort.dates[0] != days(cohort.arrived) and not np.busday_count(first, last + 1)
