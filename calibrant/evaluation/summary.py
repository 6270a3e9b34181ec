"""A comparison's result, as the terminal, JSON and MLflow show it. Its keys are public."""

import math

from calibrant.results import Result


class CandidateSummary(Result):
    """This is one line of the leaderboard."""

    name: str
    run_id: str | None = None
    rank: int
    calibrated: bool
    metrics: dict[str, int | float | None]

    def __getitem__(self, metric: str) -> float:
        """Give a metric, or NaN where it is absent or undefined."""
        return math.nan if (value := self.metrics.get(metric)) is None else value


class SubgroupSummary(Result):
    """This is the winner's calibration within one group of one column."""

    column: str
    group: str
    rows: int
    predicted: float | None
    observed: float | None
    gap: float | None
    gap_low: float | None
    gap_high: float | None
    calibration_error: float | None
    calibration_error_floor: float | None
    status: str


class Summary(Result):
    """This is what every comparison finds, and all that an audit gives."""

    winner: str
    tied: list[str]
    reason: str
    warnings: list[str]
    candidates: list[CandidateSummary]
    subgroups: list[SubgroupSummary]
    classes: list[str]
    notes: list[str]
    report: str | None = None

    def links(self) -> dict[str, str]:
        """Name the places where the comparison can be seen."""
        return {"Report": self.report} if self.report else {}


class LoggedSummary(Summary):
    """A comparison that was logged to MLflow also says where."""

    run_id: str
    mlflow_url: str

    def links(self) -> dict[str, str]:
        """Name the places where the comparison can be seen, MLflow among them."""
        return super().links() | {"MLflow": self.mlflow_url}


class RunSummary(LoggedSummary):
    """A run also says what it registered, and why each model that is absent failed."""

    name: str
    model_version: str
    alias: str
    failures: dict[str, str]
