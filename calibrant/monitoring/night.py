"""The nightly run, wired once: the flow, a replay and the studies all call `run_night`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote
from typing import Any, Protocol, TypeVar

from calibrant.errors import InputError, counted
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.alerts import (
    Changes,
    advice_for,
    next_steps,
    open_alerts,
    raise_incident,
    update_incidents,
)
from calibrant.monitoring.challengers import Challenge, challenge
from calibrant.monitoring.checks.feeds import check_feeds
from calibrant.monitoring.checks.inputs import INPUT_CHECKS, check_inputs
from calibrant.monitoring.checks.outcomes import (
    OUTCOME_CHECKS,
    OutcomeFindings,
    check_outcomes,
    vindicate,
)
from calibrant.monitoring.checks.results import CheckResult, Findings
from calibrant.monitoring.intake.ledger import Arrival, Intake
from calibrant.monitoring.intake.rows import take_in
from calibrant.monitoring.messages import enqueue, is_reminder_due, message_of
from calibrant.monitoring.rivals import Ranking, Rivals, rank_rivals
from calibrant.monitoring.summary import ChallengerSummary, NightStatus, NightSummary
from calibrant.monitoring.watch import Watch

_HEADLINES = {
    "ok": "No sign of trouble",
    "alert": "The model needs attention",
    "not_judged": "The outcomes cannot be judged",
    "not_enough_data": "Too little new data to judge yet",
    "no_new_data": "No new data",
}
Found = TypeVar("Found", bound=Findings)
Submit = Callable[..., Any]
"""Given a stage's name, its function and their arguments, run it and give its result."""


class Registry(Protocol):
    """Where a night finds other models, and records what it did."""

    def rivals(self) -> Rivals | None:
        """Give a way to load each rival of the champion, or None if nothing is to be measured."""

    def register(self, model: CalibratedModel, detail: str) -> str:
        """Give a model a version, as yet with no alias."""

    def log(self, night: "Night") -> tuple[str | None, str, str | None]:
        """Record a night. Give its run's id, a link to that, and the path of its report."""

    def name_challenger(self, version: str) -> None:
        """Make a version the challenger."""

    def promote(self, version: str, reason: str) -> None:
        """Make a version the champion, or raise `InputError` if somebody else has replaced that."""


def run_night(
    watch: Watch, arrivals: Sequence[Arrival], registry: Registry, submit: Submit
) -> "Night":
    """Take in what is new, check it, challenge the champion, log the night, and then act on it."""
    state = watch.state

    def applied(found: Found) -> Found:
        for name, value in found.updates.items():
            setattr(state, name, value)
        return found

    intake = submit("take in rows and outcomes", take_in, watch, arrivals)
    feeds = applied(check_feeds(watch, intake))
    inputs = applied(submit("check the inputs", check_inputs, watch))
    outcomes = applied(submit("check the outcomes", check_outcomes, watch, feeds.checks))
    inputs = applied(vindicate(inputs, outcomes, watch))
    ranking = Ranking()
    if outcomes.records is not None and (rivals := registry.rivals()) is not None:
        ranking = submit("score the rivals", rank_rivals, watch, outcomes.records, rivals)
    checks = [*feeds.checks, *inputs.checks, *outcomes.checks, *ranking.checks]
    changes = update_incidents(state, checks, watch.now, watch.champion.number)
    contest = submit("challenge the champion", challenge, watch, intake, outcomes)
    for error in contest.checks:
        raise_incident(
            state, error.model_copy(update={"name": "challenger error"}), watch.now, changes
        )
    night = Night(watch, intake, feeds, inputs, outcomes, ranking, contest, changes)
    return submit("log and promote", _conclude, night, registry)


def _conclude(night: "Night", registry: Registry) -> "Night":
    """Log the night and save the history. Only then does an alias move."""
    watch, state, built, verdict = (
        night.watch,
        night.watch.state,
        night.contest.built,
        night.contest.judgement,
    )
    was_better = bool(watch.judgement and watch.judgement.clearly_better)
    if verdict and built:
        verdict.version = registry.register(built, verdict.detail)
    state.judgement = verdict or watch.judgement
    is_news = bool(
        night.changes or built or (verdict and verdict.clearly_better and not was_better)
    )
    is_news |= is_reminder_due(state, watch.now, watch.settings.reminder_days)
    timeline, outbox = state.timeline, state.outbox

    def record(night: Night) -> Night:
        state.timeline, state.outbox, state.caller.process = timeline, outbox, None
        run_id, link, report = registry.log(night)
        summary = night.summary
        state.timeline = [*timeline, summary.on_timeline().model_copy(update={"report": report})]
        if is_news or night.promoted:
            subject = f"{watch.name}, version {watch.champion.number}. {summary.headline}."
            rest = [summary.challenger.detail if summary.challenger else "", *summary.advice, link]
            message = message_of(state, night.changes, watch.now, subject, rest, summary.advice)
            enqueue(state, message.model_copy(update={"run_id": run_id}))
        watch.history.save()
        return night

    record(night)
    if verdict and built:
        registry.name_challenger(str(verdict.version))
    elif (
        verdict
        and verdict.clearly_better
        and not (verdict.held or verdict.manual)
        and watch.settings.promotion == "automatic"
    ):
        try:
            registry.promote(str(verdict.version), f"Automatic. {verdict.detail}")
        except InputError as error:
            verdict.held = f"the alias could not be moved ({error})"
        return record(replace(night, promoted=not verdict.held))
    return night


@dataclass(frozen=True, eq=False)
class Night:
    """All that a nightly run found and decided."""

    watch: Watch
    intake: Intake
    feeds: Findings
    inputs: Findings
    outcomes: OutcomeFindings
    ranking: Ranking
    contest: Challenge
    changes: Changes
    promoted: bool = False

    @cached_property
    def summary(self) -> NightSummary:
        """Give the night as the user sees it."""
        watch, state, challenger = self.watch, self.watch.state, self._challenger()
        stages = [self.feeds, self.inputs, self.outcomes, self.ranking, self.contest]
        checks = [check for stage in stages for check in stage.checks]
        notes = [*watch.notes, *(note for stage in stages for note in stage.notes)]
        status, advice = self._status(checks), next_steps(watch.name, state, state.judgement)
        headline = _HEADLINES[status]
        if state.incidents and status != "alert":
            headline += f", and {counted(len(state.incidents), 'alert')} still open"
        if challenger and (self.promoted or challenger.built):
            role = "now the champion" if self.promoted else "a new challenger"
            headline += f". Version {challenger.version} is {role}"
        if self.promoted:
            advice = [f"To undo the promotion, run `calibrant rollback {quote(watch.name)}`."]
        return NightSummary(
            status=status,
            headline=headline,
            at=watch.now,
            model_version=watch.champion.number,
            checks=[
                check.model_copy(update={"advice": advice_for(check.remedy, watch.name, state)})
                for check in checks
            ],
            open_alerts=open_alerts(watch.name, state),
            miscalibrated_since=self.outcomes.off.since if self.outcomes.off else None,
            metrics={name: value for stage in stages for name, value in stage.metrics.items()},
            advice=advice,
            notes=list(dict.fromkeys(notes + ([challenger.detail] if challenger else []))),
            drift=self.inputs.drift,
            candidates=self.ranking.candidates,
            challenger=challenger,
        )

    def _status(self, checks: list[CheckResult]) -> NightStatus:
        """Give `ok` only if something was judged, and no outcome that is due had to be left out."""
        if any(check.status in ("alert", "error") for check in checks):
            return "alert"
        passed = {check.name for check in checks if check.status == "ok"}
        is_judged = bool(passed & {*INPUT_CHECKS, *OUTCOME_CHECKS})
        if self.intake.is_empty and not is_judged:
            return "no_new_data"
        if self.watch.state.incidents:
            return "alert"
        if self.outcomes.obstacle and "calibration" not in passed:
            return "not_judged"
        return "ok" if is_judged else "not_enough_data"

    def _challenger(self) -> ChallengerSummary | None:
        if (verdict := self.watch.state.judgement) is None:
            return None
        detail, built = verdict.detail, self.contest.built is not None
        held = verdict.held or (
            verdict.manual if self.watch.settings.promotion == "automatic" else None
        )
        if self.promoted:
            detail += " It is now the champion."
        elif verdict.clearly_better and held:
            detail += f" It is not promoted, because {held}."
        elif built:
            detail += " Rows that arrive from now on will judge it."
        return ChallengerSummary(
            version=verdict.version,
            clearly_better=verdict.clearly_better,
            promoted=self.promoted,
            detail=detail,
            built=built,
            judged=bool(self.contest.judgement and not built),
            held=held,
        )
