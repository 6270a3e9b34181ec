"""The state of every watched model, as `calibrant status` shows it. Its keys are public."""

from datetime import datetime, timedelta

from calibrant.monitoring.alerts import Changes, next_steps, open_alerts, raise_incident
from calibrant.monitoring.checks.results import alert
from calibrant.monitoring.history.state import State
from calibrant.monitoring.summary import OpenAlert
from calibrant.results import Result
from calibrant.workspace.process_identity import has_ended

KILLED = "The night's process was killed."


class ModelStatus(Result):
    """One watched model."""

    name: str
    status: str
    """That of its last night, or `alert`, `accepted`, `failed`, `overdue` or `no_nights`."""
    champion: str | None
    last_night: datetime | None
    open_alerts: list[OpenAlert]
    challenger: str | None
    verdict: str | None
    """How the challenger fared when it was last judged."""
    next_step: str | None
    report: str | None


class Overview(Result):
    """All the watched models, those with an open alert first."""

    at: datetime
    models: list[ModelStatus]
    page: str


def status_of(
    name: str, state: State, champion: str | None, challenger: str | None, now: datetime
) -> ModelStatus:
    """Describe a model by its history's state, which may be changed and must not be saved."""
    last = state.timeline[-1] if state.timeline else None
    status, cause = last.status if last else "no_nights", None
    # A check that was only ever made by hand, on one day, is not expected again.
    is_nightly = state.caller.config_file or len({each.at.date() for each in state.timeline}) > 1
    if state.caller.process and has_ended(state.caller.process):
        status, cause = "failed", KILLED
    elif last and is_nightly and now - last.at > timedelta(state.patience_days):
        status, cause = "overdue", f"No night has run since {last.at.astimezone():%Y-%m-%d}."
    elif "night" in state.incidents:
        status = "failed"
    elif state.incidents or status == "alert":  # Its alerts may have been accepted since.
        status = "alert" if state.incidents else "accepted"
    if cause:
        raise_incident(state, alert("night", cause, "run again"), now, Changes())
    verdict = state.judgement_on(challenger, champion)
    steps = next_steps(name, state, verdict)
    if champion != state.champion and state.champion and "night" not in state.incidents:
        steps = [f"Wait for the next night, which is the first of version {champion}."]
    elif steps and verdict and verdict.clearly_better and not verdict.held and not cause:
        steps.reverse()
    elif status == "not_judged":
        steps.append("See in the night's report why the outcomes cannot be judged.")
    return ModelStatus(
        name=name,
        status=status,
        champion=champion,
        last_night=last.at if last else None,
        open_alerts=open_alerts(name, state),
        challenger=challenger,
        verdict=verdict.detail if verdict else None,
        next_step=steps[0] if steps else None,
        report=next((each.report for each in state.timeline[::-1] if each.report), None),
    )
