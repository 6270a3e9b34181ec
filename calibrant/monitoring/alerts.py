"""Alerts, which stay open until their cause is gone, and what to do about each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from shlex import quote

from calibrant.errors import InputError
from calibrant.monitoring.checks.inputs import INPUT_CHECKS
from calibrant.monitoring.checks.outcomes import OUTCOME_CHECKS
from calibrant.monitoring.checks.results import FAULTS, CheckResult
from calibrant.monitoring.history.state import Incident, Judgement, State, evidence_of
from calibrant.monitoring.summary import OpenAlert

_FIX = "Fix the data: what reaches the model is not what it was trained on.{inspect}"
_AGAIN = " Mend it, keep its ids, and run `{again}`."
_ACCEPT = " If the change is real, run `{accept}`."
_ADVICE = {
    "run again": "Mend what failed, and run `{again}`. No row or outcome is lost.",
    "choose": (
        "Say what a known id with other values is, in monitor.repeated_ids. If the customer was "
        "scored anew, run `{again} --set monitor.repeated_ids=rescore`. If it corrects the earlier "
        "row, run `{again} --set monitor.repeated_ids=revise`. Keep the setting in the config."
    ),
    "fix": _FIX + _AGAIN,
    "fix or accept": _FIX + _AGAIN + _ACCEPT,
    "fix file": "Fix the data: a file cannot be read as it is." + _AGAIN,
    "fix or learn": (
        "Fix the data if these are misspellings. If they are new, train on recent rows under the "
        "same name to learn them, or run `{accept}` to go on without."
    ),
    "join": (
        "Fix the data: outcomes need the id and time of their rows, spelt alike. Deliver the rows, "
        "or the same file with its ids mended, and run `{again}`. If these outcomes are of cases "
        "that were never scored here, run `{accept}`."
    ),
    "deliver": "Fix the data: a source has stopped. Once it delivers, `{again}` catches up.",
    "retrain": (
        "Retrain: the model tells the classes apart less well, which no calibrator can mend. The "
        "night tries that itself. For other columns, train on recent rows under the same name."
    ),
    "recalibrate": (
        "Recalibrate: the probabilities no longer match what happens. The night builds a "
        "challenger where it can, and says when one is clearly better."
    ),
    "mend group": (
        "Retrain: one calibrator for all rows cannot mend a group. Train on recent rows under the "
        "same name, with the group's column as a feature or in calibrate_by."
    ),
    "investigate": (
        "Find out why the rows changed.{inspect} If a source broke, fix the data."
        + _ACCEPT
        + " If "
        "a column moves on by nature, as an hour does, list it in monitor.ignore."
    ),
}
"""The advice of each remedy, in the order in which to take them."""
_OF_THE_MODEL = {"retrain", "recalibrate", "mend group"}
_ACCEPTED_ROWS, _EARLIER_ACCEPTS = 2000, 5


@dataclass
class Changes:
    """The names of the incidents that people have to hear of."""

    opened: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.opened or self.changed or self.closed)


def update_incidents(
    state: State, checks: Sequence[CheckResult], now: datetime, version: str
) -> Changes:
    """Open, change and close the incidents by all the checks of a night.

    A check that cannot judge leaves its incident as it is, unless that was about the outcomes of a
    champion that has been replaced.
    """
    changes, lasting = Changes(), set()
    for check in checks:
        if check.status in ("alert", "error"):
            name = check.name + " error" * (check.status == "error")
            raise_incident(state, check.model_copy(update={"name": name}), now, changes)
            lasting.add(name)
        outlived = state.champion != version and check.name in OUTCOME_CHECKS
        if check.status in ("not_enough_data", "error") and not outlived:
            lasting.add(check.name)
    changes.closed = [name for name in state.incidents if name not in lasting]
    state.incidents = {name: each for name, each in state.incidents.items() if name in lasting}
    state.champion = version
    return changes


def raise_incident(state: State, check: CheckResult, now: datetime, changes: Changes) -> None:
    """Open a check's incident or bring it up to date. A new subject or remedy is a change."""
    before = state.incidents.get(check.name)
    subjects = [*check.subjects, check.remedy or ""]
    state.incidents[check.name] = Incident(
        name=check.name,
        since=before.since if before else now,
        detail=check.detail,
        remedy=check.remedy,
        subjects=sorted({*(before.subjects if before else ()), *subjects}),
    )
    if before is None:
        changes.opened.append(check.name)
    elif state.incidents[check.name].subjects != before.subjects:
        changes.changed.append(check.name)


def looks_broken(state: State) -> bool:
    """Tell whether an open alert says that the rows are at fault."""
    return any(incident.remedy in FAULTS for incident in state.incidents.values())


def accept(state: State, today: float) -> list[str]:
    """Take the open changes in the rows, and the outcomes without a row, as real. Name them."""
    names = [name for name in state.incidents if name in (*INPUT_CHECKS, "join")]
    if not names:
        raise InputError("No alert on drift or on outcomes without a row is open.")
    if "join" in names:
        # Outcomes of the cases before the first night go on coming until its own rows are mature.
        first = min((cohort.dates[0] for cohort in evidence_of(state.cohorts)), default=today)
        state.unjoined_accepted = today + max(0, first - (state.mature_until or first))
    if since := [state.incidents[name].since for name in names if name != "join"]:
        changed = [at for at, c in enumerate(state.cohorts) if c.arrived >= min(since)]
        newest = [at for at, c in enumerate(state.cohorts) if c.checked][::-1]
        state.accepted_before = [*state.accepted_before, state.accepted][-_EARLIER_ACCEPTS:]
        state.accepted = []
        for at in (at for at in newest if at in changed or at == newest[0]):
            cohort = state.cohorts[at]
            cohort.broken, cohort.drifted = cohort.misread, ""
            if sum(state.cohorts[each].rows for each in state.accepted) < _ACCEPTED_ROWS:
                state.accepted.append(at)
        if off := state.incidents.get("calibration"):
            off.remedy = "recalibrate"
    state.incidents = {name: each for name, each in state.incidents.items() if name not in names}
    return names


def advice_for(remedy: str | None, name: str, state: State) -> str | None:
    """Give the advice of a remedy for the model of that name, with commands that run as printed."""
    files = [place.removeprefix("rows:") for place in state.sources if place.startswith("rows:")]
    latest = next((file for file in files[-1:] if Path(file).is_file()), None)
    return remedy and _ADVICE[remedy].format(
        again=state.caller.command,
        accept=f"calibrant accept {quote(state.caller.reference or name)}",
        inspect=f" `calibrant inspect {quote(latest)}` shows how it is read." if latest else "",
    )


def open_alerts(name: str, state: State) -> list[OpenAlert]:
    """List the open alerts, each with its advice."""
    return [
        OpenAlert(**dict(each), advice=advice_for(each.remedy, name, state))
        for each in state.incidents.values()
    ]


def next_steps(name: str, state: State, judgement: Judgement | None) -> list[str]:
    """List what to do about the open alerts and the challenger, the data first."""
    kept = {incident.remedy for incident in state.incidents.values()}
    if kept & (FAULTS | _OF_THE_MODEL):  # It is known why the rows changed, or what that did.
        kept.discard("investigate")
    if kept & {"fix", "fix or accept"}:  # Nothing is known of the model until the data are right.
        kept -= _OF_THE_MODEL
    if "choose" in kept:  # The outcomes of held rows wait with them.
        kept -= {"join", "deliver"}
    steps = [str(advice_for(remedy, name, state)) for remedy in _ADVICE if remedy in kept]
    if judgement and judgement.clearly_better and not judgement.held:
        command = f"`calibrant promote {quote(name)} {judgement.version}`"
        steps.append(f"Promote version {judgement.version}, which is clearly better: {command}.")
    return steps
