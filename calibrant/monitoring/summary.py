"""A night's result, as the terminal, JSON and MLflow show it. Its keys are public."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from calibrant.evaluation.summary import CandidateSummary
from calibrant.monitoring.checks.results import CheckResult, ColumnDrift
from calibrant.monitoring.history.state import PastNight
from calibrant.results import Result

NightStatus = Literal["ok", "alert", "not_judged", "not_enough_data", "no_new_data"]


TIMELINE_METRICS = (
    *("rows", "outcomes", "mean_probability", "outcome_rate", "mean_confidence"),
    *("calibration_error", "calibration_error_floor", "roc_auc", "estimated_roc_auc"),
    *("calibration_evidence", "calibration_evidence_limit"),
)


class ChallengerSummary(Result):
    """How a challenger fared against the champion."""

    version: str | None
    clearly_better: bool
    promoted: bool
    detail: str
    built: bool
    """Whether this night built it."""
    judged: bool = False
    """Whether this night judged it. If neither, an earlier night's verdict stands."""
    held: str | None
    """Why these rows cannot justify promoting it, however it fared."""


class OpenAlert(Result):
    """An alert whose cause has not gone."""

    name: str
    since: datetime
    detail: str
    advice: str | None


class NightSummary(Result):
    """What one night found."""

    status: NightStatus
    headline: str
    at: datetime
    model_version: str
    checks: list[CheckResult]
    open_alerts: list[OpenAlert]
    miscalibrated_since: str | None
    """The day of the first rows behind an alert on calibration."""
    metrics: dict[str, int | float | None]
    advice: list[str]
    notes: list[str]
    drift: list[ColumnDrift]
    candidates: list[CandidateSummary]
    challenger: ChallengerSummary | None
    batch: int | None = Field(None, exclude_if=lambda batch: batch is None)
    """Its place in a replay."""

    @property
    def alerts(self) -> dict[str, str]:
        """Give what each check that alerted found."""
        return {each.name: each.detail for each in self.checks if each.status == "alert"}

    def on_timeline(self) -> PastNight:
        """Keep what the timeline shows."""
        challenger = self.challenger
        return PastNight(
            at=self.at,
            status=self.status,
            version=self.model_version,
            alerts=[each.name for each in self.open_alerts],
            metrics={name: self.metrics[name] for name in TIMELINE_METRICS if name in self.metrics},
            challenger=challenger.version if challenger and challenger.built else None,
            judged=challenger.detail if challenger and challenger.judged else None,
            promoted=challenger.version if challenger and challenger.promoted else None,
        )


class LoggedNight(NightSummary):
    """A night that was logged also says where. A replay lists all of its batches."""

    name: str
    run_id: str
    report: str
    mlflow_url: str
    batches: list[NightSummary] | None = Field(None, exclude_if=lambda found: found is None)
