"""These are the checks that need no outcomes. They see each row once, or again if it is revised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.errors import listing
from calibrant.models.model import group_size, representative_rows
from calibrant.monitoring.checks import shifts
from calibrant.monitoring.checks.drift import Worth, logged_scores
from calibrant.monitoring.checks.implied import CAVEAT, implied_performance
from calibrant.monitoring.checks.results import (
    CheckResult,
    Finding,
    Strength,
    alert,
    guarded,
    passed,
    waiting,
)
from calibrant.monitoring.checks.shifts import Sample
from calibrant.monitoring.history.records import groups_of, lacking, served, values_of, weights_of
from calibrant.monitoring.history.state import Cohort
from calibrant.monitoring.summary import ColumnDrift
from calibrant.monitoring.watch import Watch, days

MOST_ROWS = 100_000
"""A larger night is checked on a random sample of this size."""
_WEEK, _WEEKEND = 7, 2
_MOST_COLUMNS_OF_AN_ACCIDENT = 2


@dataclass(frozen=True)
class Check:
    """A check is a test of a sample, and the remedy for what it finds."""

    test: Callable[[Sample], Finding]
    remedy: str

    @property
    def breaks(self) -> bool:
        """Tell whether a finding means that the rows are broken, and not merely different."""
        return self.remedy != "investigate"


INPUT_CHECKS = {
    "new_blanks": Check(shifts.new_blanks, "fix"),
    "new_categories": Check(shifts.new_categories, "fix or learn"),
    "implausible_values": Check(shifts.implausible_values, "fix"),
    "column_drift": Check(shifts.column_drift, "investigate"),
    "probability_shift": Check(shifts.probability_shift, "investigate"),
    "confidence": Check(shifts.confidence, "investigate"),
}


@dataclass(eq=False)
class InputFindings:
    """This is what the input checks found."""

    checks: list[CheckResult] = field(default_factory=list)
    drift: list[ColumnDrift] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: dict[str, Finding] = field(default_factory=dict)


def check_inputs(watch: Watch) -> InputFindings:
    """Compare the rows that have not been checked with the reference, if there are enough."""
    cohorts = [cohort for cohort in watch.state.cohorts if cohort.rows and not cohort.checked]
    if (sample := _sample_of(watch, cohorts, MOST_ROWS)) is None:
        detail = f"Waiting for {watch.settings.min_rows} new rows."
        return InputFindings([waiting(name, detail) for name in INPUT_CHECKS])
    found = InputFindings(metrics=_metrics(sample.served), notes=[CAVEAT])
    for name in INPUT_CHECKS:
        found.checks.append(guarded(name, partial(_run, name, sample, found, watch)))
    if drift := found.findings.get("column_drift"):
        found.drift = sample.drift
        if slight := [
            e.column for e in found.drift if e.drifted and e.column not in drift.subjects
        ]:
            found.notes.append(f"Drift in {listing(slight, 5)} hardly moves the predictions.")
    _remember(found, cohorts, watch)
    return found


def _metrics(probabilities: Floats) -> dict[str, float]:
    metrics = {"mean_confidence": float(probabilities.max(axis=1).mean())}
    if probabilities.shape[1] == 2:
        metrics["mean_probability"] = float(probabilities[:, 1].mean())
    for name, estimate in implied_performance(probabilities).items():
        metrics |= estimate.named(name)
    return metrics


def _remember(found: InputFindings, cohorts: list[Cohort], watch: Watch) -> None:
    """Mark the cohorts in the history. After an error they stay due for the next night."""
    state, drift = watch.state, found.findings.get("column_drift")
    # An accident strikes a column or two. Where more move together, the world has changed.
    moved = {each.column for each in found.drift if each.drifted} - logged_scores(watch.model)
    is_confined = len(moved) <= _MOST_COLUMNS_OF_AN_ACCIDENT
    drifted = drift.detail if drift and drift.strength is Strength.FOUND and is_confined else ""
    # Once outcomes have shown that a drift is a fault, it stays one for as long as it lasts.
    is_blamed = "calibration" in state.incidents and state.incidents["calibration"].remedy == "fix"
    breaks = any(e.status == "alert" and INPUT_CHECKS[e.name].breaks for e in found.checks)
    for cohort in cohorts:
        cohort.checked = all(each.status != "error" for each in found.checks)
        cohort.broken = breaks or cohort.misread or bool(drifted and is_blamed)
        cohort.drifted = drifted
    for name, finding in found.findings.items():
        state.strengths[name] = [*state.strengths.get(name, [])[-_WEEK:], int(finding.strength)]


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


def _run(name: str, sample: Sample, found: InputFindings, watch: Watch) -> CheckResult:
    check = INPUT_CHECKS[name]
    finding = found.findings[name] = check.test(sample)
    if finding.strength < (Strength.HINT if name in watch.state.incidents else Strength.FOUND):
        return passed(name, finding.detail)
    if not check.breaks and _may_be_weekly(name, finding, watch):
        return passed(name, f"{finding.detail} This may be the week's rhythm, so it is no alert.")
    return alert(name, finding.detail, check.remedy, finding.subjects)


def _may_be_weekly(name: str, finding: Finding, watch: Watch) -> bool:
    """Tell whether a finding is no more than weekends or weekdays would bring."""
    earlier = watch.state.strengths.get(name, [])
    week = np.array([*earlier, finding.strength][-_WEEK:])
    cohorts = [cohort for cohort in watch.state.cohorts if cohort.rows]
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


def _is_of_a_weekend(cohort: Cohort) -> bool:
    """Tell whether the rows' own dates all lie in one Saturday and Sunday."""
    first, last = (np.datetime64(int(each), "D") for each in cohort.dates)
    return cohort.dates[0] != days(cohort.arrived) and not np.busday_count(first, last + 1)
