"""This concludes a night: its status, its advice, its news and whether to promote."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from shlex import quote
from typing import Any

from calibrant.errors import counted
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.summary import CandidateSummary
from calibrant.monitoring.candidates import Ranking
from calibrant.monitoring.challengers.judging import Challenge, ChallengerResult
from calibrant.monitoring.checks.advice import advice_for, in_order
from calibrant.monitoring.checks.inputs import INPUT_CHECKS
from calibrant.monitoring.checks.outcomes import OUTCOME_CHECKS
from calibrant.monitoring.checks.review import Review
from calibrant.monitoring.history.state import Message
from calibrant.monitoring.messages import ALERT, NOTICE, enqueue, incident_lines, is_reminder_due
from calibrant.monitoring.summary import ChallengerSummary, NightStatus, NightSummary, OpenAlert
from calibrant.monitoring.watch import Watch

_HEADLINES = {
    "ok": "No sign of trouble",
    "alert": "The model needs attention",
    "not_enough_data": "Too little new data to judge yet",
    "no_new_data": "No new data",
}


@dataclass(frozen=True, eq=False)
class Night:
    """A night holds all that was found and decided."""

    watch: Watch
    review: Review
    challenge: Challenge
    assessment: Assessment | None = None
    ranking: Ranking = field(default_factory=Ranking)

    @property
    def challenger(self) -> ChallengerResult | None:
        """Give the challenger that was judged or built tonight."""
        return self.challenge.result

    @property
    def promotes(self) -> bool:
        """Tell whether the challenger takes over. One that was built tonight never does."""
        result = self.challenger
        is_proven = result and result.clearly_better and not (result.held or result.built)
        return self._is_automatic and bool(is_proven)

    @property
    def _is_automatic(self) -> bool:
        return self.watch.settings.promotion == "automatic"

    def with_challenger(self, **changes: Any) -> "Night":
        """Give the night with other fields in its challenger's result."""
        assert self.challenger is not None
        result = replace(self.challenger, **changes)
        return replace(self, challenge=replace(self.challenge, result=result))

    @property
    def status(self) -> NightStatus:
        """Give the status, which is `alert` on every night with new data while a cause lasts."""
        checks, state = self.review.checks, self.watch.state
        if any(check.status in ("alert", "error") for check in checks):
            return "alert"
        judges = {*INPUT_CHECKS, *OUTCOME_CHECKS}
        judged = any(check.status == "ok" and check.name in judges for check in checks)
        if state.empty_nights and not judged:
            return "no_new_data"
        return "alert" if state.incidents else "ok" if judged else "not_enough_data"

    @property
    def headline(self) -> str:
        """Say in a line how the model is, and what has changed."""
        headline, still_open = _HEADLINES[self.status], len(self.watch.state.incidents)
        if still_open and self.status != "alert":
            headline += f", and {counted(still_open, 'alert')} still open"
        elif self.status == "ok" and self.review.labelled.is_biased:
            headline += " in the rows, but their outcomes cannot be judged"
        if (result := self.challenger) and (self.promotes or result.built):
            role = "a new challenger" if result.built else "now the champion"
            headline += f". Version {result.version} is {role}"
        return headline

    @property
    def advice(self) -> list[str]:
        """List what to do about the open alerts and the challenger, the data first."""
        name, result = self.watch.name, self.challenger
        given = (each.remedy for each in self.watch.state.incidents.values())
        remedies = in_order(given, self.review.looks_broken)
        if self.promotes:
            remedies = [remedy for remedy in remedies if remedy != "recalibrate"]
        advice = [str(advice_for(remedy, name)) for remedy in remedies]
        if self.promotes:
            advice.append(f"To undo the promotion, run `calibrant rollback {quote(name)}`.")
        elif result and result.clearly_better and not result.held and not self._is_automatic:
            command = f"`calibrant promote {quote(name)} {result.version}`"
            advice.append(f"Promote version {result.version}, which is clearly better: {command}.")
        return advice

    @cached_property
    def summary(self) -> NightSummary:
        """Give the night as the user sees it."""
        watch, review, challenger = self.watch, self.review, self._challenger_summary()
        notes = [*watch.notes, *review.intake.notes, *review.inputs.notes, *review.labelled.notes]
        if revised := review.intake.counts["outcomes_revised"]:
            notes.append(f"{counted(revised, 'outcome')} changed, and the latest counts.")
        notes += [
            *self.ranking.notes,
            *self.challenge.notes,
            challenger.detail if challenger else "",
        ]
        return NightSummary(
            status=self.status,
            headline=self.headline,
            at=watch.now,
            model_version=watch.champion.number,
            checks=[
                check.model_copy(update={"advice": advice_for(check.remedy, watch.name)})
                for check in review.checks
            ],
            open_alerts=[
                OpenAlert(**dict(each), advice=advice_for(each.remedy, watch.name))
                for each in watch.state.incidents.values()
            ],
            miscalibrated_since=review.outcomes.off.since if review.outcomes.off else None,
            metrics=self._metrics(),
            advice=self.advice,
            notes=list(dict.fromkeys(filter(None, notes))),
            drift=review.inputs.drift,
            candidates=[
                CandidateSummary(
                    name=name,
                    rank=rank,
                    verdict=each.verdict,
                    metrics=each.metrics(),
                )
                for rank, (name, each) in enumerate(self.ranking.assessments.items(), 1)
            ],
            challenger=challenger,
        )

    def _metrics(self) -> dict[str, float | None]:
        review, model, ranked = self.review, self.watch.model, list(self.ranking.assessments)
        metrics = review.intake.metrics() | review.inputs.metrics | review.outcomes.metrics
        if self.assessment:
            metrics |= self.assessment.metrics()
            if len(model.target.classes) == 2:
                metrics["outcome_rate"] = self.assessment.base_rate
        return {**metrics, **({"rank": ranked.index(model.name) + 1} if ranked else {})}

    def _challenger_summary(self) -> ChallengerSummary | None:
        if (result := self.challenger) is None:
            return None
        detail = result.detail
        if self.promotes:
            detail += " It is now the champion."
        elif result.clearly_better and result.held:
            detail += f" It is not promoted, because {result.held}."
        elif result.built:
            detail += " Rows that arrive from now on will judge it."
        return ChallengerSummary(
            version=result.version,
            clearly_better=result.clearly_better,
            promoted=self.promotes,
            detail=detail,
            built=result.built,
            held=result.held,
        )

    def remember(self, run_id: str | None = None, link: str = "") -> None:
        """Add the night to the timeline, put any news in the outbox, and save the history."""
        watch, state, result = self.watch, self.watch.state, self.challenger
        state.timeline.append(self.summary.on_timeline())
        is_ready = bool(result and result.clearly_better and result.version != state.commended)
        has_news = self.review.changes or is_ready or self.promotes or (result and result.built)
        if has_news or is_reminder_due(state, watch.now, watch.settings):
            # The alias moves after this is saved, so the message must be true either way.
            unmoved = (
                self.with_challenger(held="the alias was not moved") if self.promotes else self
            )
            promoted = (str(result.version), self._text(link)) if result and self.promotes else None
            message = Message(
                at=watch.now,
                run_id=run_id,
                text=unmoved._text(link),
                event=ALERT if state.incidents else NOTICE,
                advice=self.advice,
                if_promoted=promoted,
            )
            enqueue(state, message)
        if result and is_ready:
            state.commended = result.version
        watch.history.save()

    def _text(self, link: str) -> str:
        watch, challenger = self.watch, self.summary.challenger
        opening = "Calibrant alert" if watch.state.incidents else "Calibrant"
        lines = [
            f"{opening} for {watch.name}, version {watch.champion.number}. {self.headline}.",
            *incident_lines(watch.state, self.review.changes),
            challenger.detail if challenger else "",
            *self.advice,
            link,
        ]
        return "\n".join(filter(None, lines))
