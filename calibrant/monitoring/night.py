"""One night: the checks on what is new, and what follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Ints
from calibrant.config import Config
from calibrant.errors import InputError, counted, listing
from calibrant.evaluation.assessment import Assessment, assess
from calibrant.evaluation.comparison import finite
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.scores import squared_errors
from calibrant.evaluation.selection import choose
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.challenge import Duel, build_challenger, judge
from calibrant.monitoring.checks import (
    CHECKS,
    FIX_THE_DATA,
    INVESTIGATE,
    Evidence,
    Result,
    calibration_error,
    run_checks,
)
from calibrant.monitoring.history import History, Progress, Version
from calibrant.monitoring.implied import CAVEAT, implied_performance
from calibrant.monitoring.intake import Intake

_FEWEST_EVENTS = 5
_JUDGING_SHARE = 0.3
"""Of a night's outcomes, the latest part, which a challenger built that night does not see."""

Rivals = Callable[[], Mapping[str, CalibratedModel]]
"""Gives the other candidates of the champion's comparison, which are only loaded when needed."""


@dataclass(eq=False)
class Night:
    champion: Version
    history: History
    """With this night in it."""
    checks: list[Result]
    metrics: dict[str, float]
    notes: list[str]
    drift: pd.DataFrame = field(default_factory=pd.DataFrame)
    assessment: Assessment | None = None
    rivals: dict[str, Assessment] = field(default_factory=dict)
    """Best first on tonight's outcomes, the champion among them."""
    duel: Duel | None = None
    promote: bool = False

    @property
    def alerts(self) -> list[Result]:
        return [check for check in self.checks if check.status == "alert"]

    @property
    def status(self) -> str:
        if self.alerts:
            return "alert"
        if self.history.progress.empty_nights:
            return "no_new_data"
        judged = any(check.status == "ok" and check.name in CHECKS for check in self.checks)
        return "ok" if judged else "not_enough_data"

    @property
    def advice(self) -> list[str]:
        advice = list(
            dict.fromkeys(check.advice for check in reversed(self.alerts) if check.advice)
        )
        if self.assessment and advice[1:] and INVESTIGATE in advice:  # The outcomes are in.
            advice.remove(INVESTIGATE)
        if self.duel and self.duel.clearly_better and not self.promote and self.duel.version:
            advice.append(f"Promote version {self.duel.version}, which is clearly better.")
        return advice

    def _challenge_notes(self) -> list[str]:
        return [self.duel.detail + " It is now the champion." * self.promote] if self.duel else []

    def summary(self) -> dict[str, Any]:
        candidates = [
            {"name": name, "rank": rank, "calibrated": each.calibrated, "metrics": each.metrics()}
            for rank, (name, each) in enumerate(self.rivals.items(), 1)
        ]
        duel = self.duel and {
            "version": self.duel.version,
            "clearly_better": self.duel.clearly_better,
            "promoted": self.promote,
            "detail": self.duel.detail,
        }
        return finite(
            {
                "status": self.status,
                "model_version": self.champion.number,
                "checks": [asdict(check) for check in self.checks],
                "metrics": self.metrics,
                "advice": self.advice,
                "notes": [*self.notes, *self._challenge_notes()],
                "drift": self.drift.to_dict("records"),
                "candidates": candidates,
                "challenger": duel,
            }
        )


def review_night(
    before: History, intake: Intake, challenger: Version | None, rivals: Rivals, config: Config
) -> Night:
    """Judge what ``intake`` added to the history, with what was pooled from earlier nights."""
    history, champion, model = intake.history, intake.champion, intake.champion.model
    added, done = history.since(before), history.progress
    pooled = history.values(model.schema, slice(done.judged_rows, None))
    served = history.served(model, done.judged_outcomes)
    rows, labelled = served.get(champion.number, (None, None))
    evidence = Evidence(
        model,
        config.monitor,
        pooled if len(pooled) >= config.monitor.min_rows else None,
        labelled if labelled is not None and _is_enough(labelled, config) else None,
    )
    waiting = evidence.labelled is None
    progress = Progress(
        judged_rows=done.judged_rows if evidence.values is None else len(history.rows),
        judged_outcomes=done.judged_outcomes if waiting else len(history.outcomes),
        empty_nights=0 if len(added.rows) or len(added.outcomes) else done.empty_nights + 1,
    )
    checks = [_arrival(added, progress, config), _form(intake.faults), *run_checks(evidence)]
    metrics = {"rows": len(added.rows), "outcomes": len(added.outcomes)}
    night = Night(
        champion, replace(history, progress=progress), checks, dict(metrics), intake.notes
    )
    night.notes += [
        _late_result(v, late) for v, (_, late) in served.items() if v != champion.number
    ]
    if evidence.values is not None:
        _add_rows(night, evidence)
    if rows is not None and evidence.labelled is not None:
        _add_outcomes(night, rows, evidence.labelled, rivals, config)
        night.duel = _duel(night, challenger, rows, evidence.labelled.outcomes, config)
        night.promote = config.monitor.promotion == "automatic" and bool(
            night.duel and night.duel.clearly_better
        )
    return night


def _is_enough(labelled: Predictions, config: Config) -> bool:
    """Many rows with no event are enough too, where the model expected plenty."""
    seen = len(labelled) - np.bincount(labelled.outcomes).max()
    expected = len(labelled) - labelled.probabilities.sum(axis=0).max()
    return (
        len(labelled) >= config.monitor.min_outcomes and max(seen, expected / 2) >= _FEWEST_EVENTS
    )


def _arrival(added: History, progress: Progress, config: Config) -> Result:
    if not progress.empty_nights:
        rows = counted(len(added.rows), "new row")
        return Result(
            "new_data", "ok", f"{rows} and {counted(len(added.outcomes), 'new outcome')}."
        )
    detail = f"Nothing new has arrived for {counted(progress.empty_nights, 'night')}."
    if progress.empty_nights < config.monitor.max_empty_nights:
        return Result("new_data", "ok", detail)
    return Result("new_data", "alert", detail, "Fix the data: its source has stopped delivering.")


def _form(faults: list[str]) -> Result:
    if faults:
        return Result("schema", "alert", " ".join(faults), FIX_THE_DATA)
    return Result("schema", "ok", "No column is absent or unreadable.")


def _late_result(version: str, served: Predictions) -> str:
    return (
        f"{counted(len(served), 'outcome')} came for rows that version {version} scored: Brier "
        f"{squared_errors(served).mean():.4f}, calibration error {calibration_error(served):.3f}."
    )


def _add_rows(night: Night, evidence: Evidence) -> None:
    probabilities = evidence.probabilities
    night.metrics["mean_confidence"] = float(probabilities.max(axis=1).mean())
    if probabilities.shape[1] == 2:
        night.metrics["mean_probability"] = float(probabilities[:, 1].mean())
    for name, estimate in implied_performance(probabilities).items():
        night.metrics |= estimate.named(name)
    night.notes.append(CAVEAT)
    if all(check.status != "error" for check in night.checks if check.name == "column_drift"):
        night.drift = evidence.drift


def _add_outcomes(
    night: Night, rows: Ints, labelled: Predictions, rivals: Rivals, config: Config
) -> None:
    model = night.champion.model
    how = (model.target.classes, config.evaluation, config.seed)
    night.assessment = assess(labelled, *how)
    night.metrics |= night.assessment.metrics()
    if labelled.is_binary:
        night.metrics["outcome_rate"] = night.assessment.base_rate
    if others := rivals():
        values = night.history.values(model.schema, rows)
        found = {
            name: assess(replace(labelled, probabilities=other.probabilities(values)), *how)
            for name, other in others.items()
        }
        found[model.name] = night.assessment
        choice = choose(found)
        night.rivals = {name: found[name] for name in choice.ranked}
        night.metrics["rank"] = choice.ranked.index(model.name) + 1
        holds = model.name in (choice.ranked[0], *choice.tied)
        night.notes.append(
            "The pick still holds among its candidates."
            if holds
            else f"On these outcomes {choice.ranked[0]} would be picked, not {model.name}."
        )


def _judge_standing(night: Night, challenger: Version, config: Config) -> Duel | None:
    champion = night.champion
    if challenger.model.target.classes != champion.model.target.classes:
        return None
    if extra := sorted({*challenger.model.schema.names} - {*champion.model.schema.names}):
        night.notes.append(
            f"Version {challenger.number} cannot be judged: nights keep only the champion's "
            f"columns, and it also needs {listing(extra)}."
        )
        return None
    rows, outcomes = night.history.scorable(champion.model, max(challenger.born, champion.born))
    if len(rows) < config.monitor.min_outcomes:
        return None
    return judge(challenger.model, challenger.number, champion.model, night.history, rows, outcomes)


def _duel(
    night: Night, challenger: Version | None, rows: Ints, outcomes: Ints, config: Config
) -> Duel | None:
    """Judge the standing challenger. If it will not do and the champion is failing, build one."""
    champion = night.champion
    standing = _judge_standing(night, challenger, config) if challenger else None
    failing = any(
        check.name in CHECKS and CHECKS[check.name].needs_outcomes for check in night.alerts
    )
    broken = any(check.advice == FIX_THE_DATA for check in night.alerts)
    if (
        not failing
        or broken
        or config.monitor.challenger == "none"
        or (standing and standing.clearly_better)
    ):
        return standing
    cut = len(rows) - round(_JUDGING_SHARE * len(rows))
    try:
        built = build_challenger(champion.model, night.history, rows[cut], cut, config)
    except InputError as error:
        night.notes.append(f"No challenger was built: {error}")
        return standing
    return judge(built, None, champion.model, night.history, rows[cut:], outcomes[cut:])
