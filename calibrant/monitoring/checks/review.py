"""This puts the checks' findings together, and decides whether the data can be trusted."""

from dataclasses import dataclass

from calibrant.errors import counted
from calibrant.monitoring.checks.inputs import INPUT_CHECKS, InputFindings
from calibrant.monitoring.checks.labelled import Labelled
from calibrant.monitoring.checks.outcomes import OutcomeFindings
from calibrant.monitoring.checks.results import CheckResult, alert, passed, waiting
from calibrant.monitoring.incidents import Changes, update_incidents
from calibrant.monitoring.intake.account import Intake
from calibrant.monitoring.watch import Watch

_MOST_FAULTS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Review:
    """A review holds all that the checks of one night found."""

    intake: Intake
    inputs: InputFindings
    labelled: Labelled
    outcomes: OutcomeFindings
    checks: list[CheckResult]
    changes: Changes
    """What they did to the incidents."""
    looks_broken: bool


def review_findings(
    watch: Watch,
    intake: Intake,
    inputs: InputFindings,
    labelled: Labelled,
    outcomes: OutcomeFindings,
) -> Review:
    """Enter the findings in the history, and open and close its incidents by them."""
    state = watch.state
    state.empty_nights = state.empty_nights + 1 if intake.is_empty else 0
    checks = [_arrival(intake, watch), _form(intake, watch), *inputs.checks, *outcomes.checks]
    changes = update_incidents(state, checks, watch.now, watch.champion.number)

    is_judged = labelled.records is not None and all(e.status != "error" for e in outcomes.checks)
    for cohort in labelled.usable:
        cohort.assessed |= is_judged or not cohort.tallies
    remedies = {name: incident.remedy for name, incident in state.incidents.items()}
    inputs_are_blamed = remedies.get("calibration") == "fix"
    if outcomes.off and inputs_are_blamed:
        for cohort in outcomes.off.cohorts:
            cohort.broken |= bool(cohort.drifted)
    breaks = any(check.breaks and name in remedies for name, check in INPUT_CHECKS.items())
    looks_broken = breaks or intake.misread or inputs_are_blamed
    return Review(intake, inputs, labelled, outcomes, checks, changes, looks_broken)


def _arrival(intake: Intake, watch: Watch) -> CheckResult:
    if not (nights := watch.state.empty_nights):
        return passed("new_data", intake.sentence())
    detail = f"Nothing new has arrived for {counted(nights, 'night')}."
    if any(intake.counts.values()):
        detail += f" Tonight brought {intake.sentence()}"
    if nights < watch.settings.max_empty_nights:
        return passed("new_data", detail)
    return alert("new_data", detail, "deliver")


def _form(intake: Intake, watch: Watch) -> CheckResult:
    if problems := intake.problems:
        if more := len(problems[_MOST_FAULTS_NAMED:]):
            problems[_MOST_FAULTS_NAMED:] = [f"That leaves {counted(more, 'more fault')}."]
        # Tomorrow's file with the same fault is the same incident.
        kinds = {location.partition(":")[0] for location in intake.faults}
        return alert("schema", " ".join(problems), "fix", kinds)
    has_faulty_files = any(source.misread_with for source in watch.state.sources.values())
    if "schema" in watch.state.incidents and not intake.has_read and has_faulty_files:
        return waiting("schema", "No file is new.")
    return passed("schema", "No column is absent or unreadable.")
