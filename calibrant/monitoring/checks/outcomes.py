"""The checks that need outcomes, and the choice of the rows that they can judge.

Where only some mature rows have outcomes, they are judged only if they look like the rest, or if
the user says that they are a fair sample. Rows that were broken stop counting once sound ones come.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calibrant.columns.target import NO_OUTCOME
from calibrant.errors import counted
from calibrant.evaluation.metrics import squared_errors
from calibrant.evaluation.predictions import Predictions
from calibrant.formatting import percent
from calibrant.monitoring.checks.calibration import (
    Stream,
    check_calibration,
    check_subgroups,
    streams_of,
)
from calibrant.monitoring.checks.discrimination import check_discrimination
from calibrant.monitoring.checks.inputs import MOST_ROWS
from calibrant.monitoring.checks.results import (
    FAULTS,
    CheckResult,
    Findings,
    alert,
    guarded,
    passed,
    waiting,
)
from calibrant.monitoring.checks.tallies import mature_rows, tally_outcomes
from calibrant.monitoring.history.records import predictions_of, served
from calibrant.monitoring.history.state import Cohort, evidence_of
from calibrant.monitoring.watch import Watch

OUTCOME_CHECKS = ("calibration", "discrimination", "subgroups")
FEWEST_EVENTS = 5
_UNLIKE = 0.02
"""At this p-value, rows with outcomes differ from the rest. A false finding only means waiting."""


@dataclass(eq=False)
class OutcomeFindings(Findings):
    """What the outcome checks found, and on which rows."""

    usable: list[Cohort] = field(default_factory=list)
    """All the cohorts whose outcomes can be judged, oldest first."""
    records: pd.DataFrame | None = None
    """The champion's mature rows whose outcomes are new. None while there are too few."""
    obstacle: str | None = None
    """Why outcomes that are due cannot be judged."""
    off: Stream | None = None
    """The evidence that the champion is miscalibrated, if it is."""


def check_outcomes(watch: Watch, feeds: Sequence[CheckResult]) -> OutcomeFindings:
    """Judge the champion by its mature outcomes, if enough of them are new."""
    found = OutcomeFindings(updates=tally_outcomes(watch))
    coverage = _choose_cohorts(evidence_of(found.updates["cohorts"]), feeds, found, watch)
    if fresh := [cohort for cohort in found.usable if not cohort.assessed]:
        _draw(fresh, found, watch)
    names = OUTCOME_CHECKS if watch.roles.subgroups else OUTCOME_CHECKS[:-1]
    if found.records is None:
        wanted = f"{watch.settings.min_outcomes} new outcomes, not nearly all of one class"
        why = "The outcomes cannot be judged." if found.obstacle else f"Waiting for {wanted}."
        found.checks = [waiting(name, why) for name in names]
    else:
        said = predictions_of(found.records, served(found.records, watch.model))
        found.checks = [guarded(name, partial(_run, name, said, found, watch)) for name in names]
    is_judged = found.records is not None and all(e.status != "error" for e in found.checks)
    for cohort in found.usable:
        cohort.assessed |= is_judged or not cohort.tallies
    if found.off and found.checks[0].remedy in FAULTS:
        for cohort in found.off.cohorts:
            cohort.broken |= bool(cohort.drifted)
    result = passed if found.usable and not found.obstacle else waiting
    found.checks.append(result("outcomes", found.obstacle or coverage))
    return found


def _run(name: str, said: Predictions, found: OutcomeFindings, watch: Watch) -> CheckResult:
    if name == "discrimination":
        return check_discrimination(said, watch)
    streams = streams_of(watch, found.usable, grouped=name == "subgroups")
    if name == "subgroups":
        return check_subgroups(streams, bool(found.off))
    test = streams[0].test
    found.metrics = {
        "calibration_evidence": test.evidence,
        "calibration_evidence_limit": test.limit,
    }
    found.off = streams[0] if test.is_off else None
    cohorts = evidence_of(found.updates["cohorts"])
    return check_calibration(streams[0], said.headline(), cohorts, watch)


def _choose_cohorts(
    cohorts: list[Cohort], feeds: Sequence[CheckResult], found: OutcomeFindings, watch: Watch
) -> str:
    """Find the usable cohorts and any obstacle, and say what share of the rows have outcomes."""
    partly_known = [cohort for cohort in cohorts if is_partial(cohort, watch)]
    score, variance = np.sum([(0, 0), *(cohort.selection for cohort in partly_known)], axis=0)
    is_biased = bool(variance and 2 * ndtr(-abs(score) / np.sqrt(variance)) < _UNLIKE)
    coverage = _coverage(cohorts, partly_known, is_biased, watch)
    unsound = [e for e in feeds if e.name in ("join", "new_outcomes") and e.status != "ok"]
    if unsound and watch.settings.missing_outcome is not None:
        found.obstacle = "While outcomes are overdue or join no row, a missing one says nothing."
        return coverage
    overdue = (each.detail for each in unsound if each.name == "new_outcomes")
    found.obstacle = coverage if is_biased else next(overdue, None)
    found.notes += [coverage] * bool(partly_known)
    found.usable = [c for c in cohorts if c.known and not (is_biased and is_partial(c, watch))]
    if not next((cohort.broken for cohort in cohorts[::-1] if cohort.checked), True):
        if left_out := sum(cohort.known for cohort in found.usable if cohort.broken):
            outcomes = counted(left_out, "outcome")
            found.notes.append(f"Broken rows have {outcomes}, which count once those are mended.")
        found.usable = [cohort for cohort in found.usable if not cohort.broken]
    return coverage


def _draw(fresh: list[Cohort], found: OutcomeFindings, watch: Watch) -> None:
    """Draw the rows that tonight's metrics are of."""
    share = min(1, MOST_ROWS / sum(cohort.known for cohort in fresh))
    records = pd.concat(
        each.sample(frac=share, random_state=0) if share < 1 else each
        for _, each in labelled_rows(fresh, watch)
    )
    for version, part in records.groupby("version"):
        said = predictions_of(part, served(part, watch.model))
        if version == watch.champion.number:
            found.records = part if _is_enough(said, watch) else None
        elif not np.isnan(said.probabilities).any():
            found.notes.append(
                f"{counted(len(said), 'outcome')} came for rows that version {version} scored: "
                f"Brier {said.headline().mean(squared_errors(said)):.4f}."
            )


def labelled_rows(cohorts: Iterable[Cohort], watch: Watch) -> Iterator[tuple[Cohort, pd.DataFrame]]:
    """Give the mature records of each cohort that have an outcome, with their ``class``."""
    for cohort, records in watch.history.read(cohorts):
        mature = mature_rows(records, watch)
        yield cohort, mature[mature["class"] != NO_OUTCOME]


def is_partial(cohort: Cohort, watch: Watch) -> bool:
    """Tell whether so many outcomes are unknown that they could bias the rarest class by 10%."""
    if not cohort.known or watch.settings.partial_outcomes == "fair":
        return False
    return bool(cohort.mature - cohort.known > 0.1 * watch.rarest_rate * cohort.mature)


def _is_enough(labelled: Predictions, watch: Watch) -> bool:
    """Count many rows with no event as enough too, where the model expected plenty."""
    seen = len(labelled) - np.bincount(labelled.outcomes).max()
    expected = len(labelled) - labelled.probabilities.sum(axis=0).max()
    return len(labelled) >= watch.settings.min_outcomes and max(seen, expected / 2) >= FEWEST_EVENTS


def _coverage(
    cohorts: list[Cohort], partly_known: list[Cohort], is_biased: bool, watch: Watch
) -> str:
    counts = [(cohort.known, cohort.mature) for cohort in partly_known or cohorts]
    known, mature = np.sum([(0, 0), *counts], axis=0)
    age = f"{watch.delay:g} days old" if watch.delay else ""
    rows = counted(mature, "row") + (age and f" at least {age}")
    share = f"{percent(known / max(mature, 1))} of {rows} have an outcome"
    if not partly_known:
        return f"{share}." if mature else f"No row is {age} yet." if age else "No rows yet."
    if is_biased:
        return (
            f"Only {share}, and those differ from the rest in their predicted risk, so they cannot "
            "be judged. If the others are still to come, set monitor.outcome_delay, and if only "
            "events are reported, monitor.missing_outcome. If they never come, as for refused "
            "applicants, deliver only the rows that can have one, or set monitor.partial_outcomes "
            "to fair."
        )
    return (
        f"Only {share}. They look like the rest, but may not be a fair sample, so nothing is "
        "promoted on them. Set monitor.outcome_delay, or monitor.partial_outcomes to fair."
    )


def vindicate(inputs: Findings, outcomes: OutcomeFindings, watch: Watch) -> Findings:
    """Call implausible values mere drift, once their outcomes have shown the model to be right."""
    name, before = "implausible_values", watch.state.incidents.get("implausible_values")
    faults = {check.name: check for check in inputs.checks if check.remedy in FAULTS}
    # Logged scores do not depend on the columns here, so their outcomes say nothing of those.
    if list(faults) != [name] or watch.champion.model.provenance.base_settings.scores:
        return replace(inputs, updates={})
    columns, cohorts = set(faults[name].subjects), [c.model_copy() for c in watch.state.cohorts]
    odd = [cohort for cohort in cohorts if columns <= set(cohort.suspects)]
    was_real = before and before.remedy == "investigate" and columns <= set(before.subjects)
    is_right = all(check.status == "ok" for check in outcomes.checks[:2])
    if not (was_real or (is_right and sum(c.known for c in odd) >= watch.settings.min_outcomes)):
        return replace(inputs, updates={})
    for cohort in odd:
        cohort.broken = cohort.misread
    detail = f"{faults[name].detail} Their outcomes showed the model to be right, so this is drift."
    drift = alert(name, detail, "investigate", columns)
    checks = [drift if check.name == name else check for check in inputs.checks]
    return replace(inputs, checks=checks, updates={"cohorts": cohorts})
