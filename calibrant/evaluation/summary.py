"""A comparison's result, as the terminal, JSON and MLflow show it. Its keys are public."""

import math
from typing import Literal

from pydantic import Field

from calibrant.evaluation.verdict import Verdict
from calibrant.results import Result

Score = Literal["brier", "log_loss"]


class CandidateSummary(Result):
    """One line of the leaderboard."""

    name: str
    model: str | None = None
    """The base model, which candidates with different calibrators share."""
    run_id: str | None = None
    rank: int
    verdict: Verdict
    events_needed: int | None = None
    metrics: dict[str, int | float | None]

    def __getitem__(self, metric: str) -> float:
        """Give a metric, or NaN where it is absent or undefined."""
        return math.nan if (value := self.metrics.get(metric)) is None else value


class SubgroupSummary(Result):
    """The winner's result within one group of one column or crossing."""

    column: str
    group: str
    rows: int
    event: str
    """The class, or the top label, that the rates and errors are of."""
    predicted: float | None
    observed: float | None
    gap: float | None
    """Observed minus predicted. None where the group has too few rows to be judged."""
    gap_low: float | None
    gap_high: float | None
    calibration_error: float | None
    calibration_error_floor: float | None
    calibration_slope: float | None = None
    verdict: Verdict
    events_needed: int | None
    beyond_overall: bool
    """Whether it would still be off once the overall error is mended."""
    roc_auc: float | None
    acted_on: float | None
    false_positive_rate: float | None
    false_negative_rate: float | None


class Period(Result):
    """The winner's result in one period of the backtest."""

    period: str
    rows: int
    event: str
    predicted: float
    observed: float
    gap: float | None
    """Observed minus predicted. None where the period has too few rows to be judged."""
    gap_low: float | None
    gap_high: float | None
    roc_auc: float | None
    verdict: Verdict


class Segment(Result):
    """The rows that meet a rule, where the winner is off."""

    rule: str
    columns: list[str]
    rows: int
    event: str
    predicted: float
    observed: float


class GradeSummary(Result):
    """The winner's result within one rating grade."""

    grade: str
    rows: int
    events: int
    predicted: float
    observed: float
    jeffreys_p: float
    verdict: Verdict
    events_needed: int | None
    too_few_rows: bool = False


class Gain(Result):
    """What acting on the rows of highest probability reaches, in a table of the given size."""

    share: float
    rows: int
    is_capacity: bool
    lowest_probability: float
    expected: float
    """The events that the probabilities add up to."""
    events: float
    """The events that happened, on held-out rows scaled to the table's size."""
    share_of_events: float
    lift: float


class Duel(Result):
    """Which of two models is better on the same rows."""

    old: str
    new: str
    better: str | None = None
    """None where the rows cannot tell."""
    reason: str
    rows: int = 0
    score: Score | None = None
    gain: float | None = None
    """How much lower the new model's score is, with its 95% range."""
    gain_low: float | None = None
    gain_high: float | None = None

    @classmethod
    def undecided(cls, old: str, new: str, why: str) -> "Duel":
        """Say that two models could not be compared, and why."""
        return cls(old=old, new=new, reason=f"They cannot be compared: {why.removesuffix('.')}.")


class Switch(Result):
    """The rows whose decision goes from one class to another, and how often each was right."""

    old: str
    new: str
    rows: int
    old_right: int
    new_right: int


class GroupChange(Result):
    """The share of a group's decisions that change, and the mean move of its probabilities."""

    column: str
    group: str
    rows: int
    changed: float
    move: float


class ChangedRow(Result):
    """A row whose decision changes. The probabilities are of its ``event``."""

    id: str
    old: str
    new: str
    outcome: str
    event: str
    old_probability: float
    new_probability: float
    move: float


class Change(Duel):
    """A duel, with all that would change if the new model took the old one's place."""

    thresholds: tuple[float, float] = (0.5, 0.5)
    """The old model's and the new one's."""
    mean_move: float
    switches: list[Switch]
    groups: list[GroupChange]
    columns: dict[str, float]
    """Each column's share of the moves."""
    changed_rows: list[ChangedRow]


class ColumnShift(Result):
    """One column of a new table beside the same in training."""

    column: str
    training: str
    now: str
    psi: float
    shift: str


class Summary(Result):
    """What every comparison finds, and all that an audit gives."""

    winner: str
    ranked_by: Score = "brier"
    tied: list[str]
    simplest: str | None = None
    margin: float | None = None
    """The factor on the odds at which the verdicts part. Runs of earlier releases have none."""
    reason: str
    warnings: list[str]
    candidates: list[CandidateSummary]
    training: CandidateSummary | None = None
    """A model that is validated had these figures on held-out rows in training."""
    subgroups: list[SubgroupSummary]
    segments: list[Segment] = Field(default_factory=list)
    grades: list[GradeSummary] = Field(default_factory=list)
    gains: list[Gain] = Field(default_factory=list)
    backtest: list[Period] = Field(default_factory=list)
    champion: Duel | None = None
    """How a run's winner did against the champion, where there was one."""
    changes: list[Change] = Field(default_factory=list)
    """What each further model of a validation would change, in the first one's place."""
    cohort: list[ColumnShift] = Field(default_factory=list)
    important_columns: list[str] = Field(default_factory=list)
    """The columns that matter most to the winner, by SHAP, where it was explained."""
    objection: str | None = None
    """Why the winner's probabilities should not be used, if they should not."""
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
    """A run's summary, with what it registered, and why each model that is absent failed."""

    name: str
    model_version: str
    alias: str | None
    """None where there is an `objection`."""
    failures: dict[str, str]
