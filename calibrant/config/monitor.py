"""The settings of the nightly re-evaluation."""

import re
from datetime import datetime
from itertools import islice, pairwise
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    field_validator,
)

from .fields import Count, Location, Section, Share, Span, Text, Texts

# Prefect takes neither a random or hashed field nor "the nearest weekday".
_NOT_IN_PREFECT = re.compile(r"\b[rh]\b|\dw|w\d", re.IGNORECASE)


def checked_cron(cron: str) -> str:
    """Refuse a schedule that Prefect would refuse, never run, or read in an unusual way."""
    from croniter import croniter  # A stored model carries this module, and needs no schedule.

    usual = "'0 2 * * *' is 02:00 daily."
    if len(cron.split()) > 5:  # Schedulers disagree on whether seconds come first or last.
        raise ValueError(f"{cron!r} has over five fields. Leave out seconds and years: {usual}")
    try:
        croniter(cron).get_next(datetime)
        if not _NOT_IN_PREFECT.search(cron):
            return cron
    except ValueError:
        pass
    raise ValueError(f"{cron!r} is no cron schedule that Prefect can run. {usual}")


class MonitorConfig(Section):
    """The nightly re-evaluation."""

    model: Text | None = None
    """The registered model to watch. By default `name`."""
    path: Location | None = None
    """New rows: a file, a folder, a pattern, or a database URL that goes with `query`."""
    query: str | None = None
    """The SQL query for new rows."""
    outcomes: Location | None = None
    """Late outcomes with their ids: a file, a folder, a pattern or a database URL."""
    outcomes_query: str | None = None
    """The SQL query for late outcomes."""
    outcome_delay: Span | None = None
    """How long an outcome takes, such as `180d`. Younger rows wait. By default `data.horizon`."""
    missing_outcome: Text | None = None
    """The outcome of a row that has none after `outcome_delay`. By default it stays unknown."""
    partial_outcomes: Literal["unknown", "fair"] = "unknown"
    """`fair` states that, where only some rows have outcomes, those are a fair sample."""
    repeated_ids: Literal["rescore", "revise"] | None = None
    """What an id is that comes again with other values and no new time: a new scoring or a
    correction. Until this is set, such rows wait."""
    ignore: Texts = []
    """Columns whose changes are normal, and raise no alert."""
    cron: Annotated[str, AfterValidator(checked_cron)] = "0 2 * * *"
    """When to run: five fields as Prefect reads them, or a word such as `@daily`."""
    timezone: str = "UTC"
    """The time zone of `cron`."""
    false_alarm_rate: Annotated[float, Field(ge=0.001, le=0.5)] = 0.01
    """The most that all checks together may alert on a night when nothing changed."""
    min_shift: Share = 0.1
    """The smallest change in a distribution worth an alert, as a share of the rows."""
    min_loss: Share = 0.02
    """The smallest loss of AUC, confidence or calibration (at a 30% rate) worth an alert."""
    min_rows: Annotated[int, Field(ge=10)] = 50
    """Rows are pooled over nights until there are this many."""
    min_outcomes: Annotated[int, Field(ge=30)] = 200
    """Outcomes are pooled over nights until there are this many."""
    max_empty_nights: Count = 3
    """Alert once rows, or outcomes, have not come for this many nights, in real time."""
    challenger: Literal["recalibrate", "retrain", "none"] = "recalibrate"
    """What to build when the champion has gone wrong. If its AUC fell, retraining is tried too."""
    challenger_rows: Annotated[int, Field(ge=100)] | None = None
    """The outcomes to build it from. By default those since the error began, and at least 500."""
    promotion: Literal["manual", "automatic"] = "manual"
    """Whether a clearly better challenger becomes the champion by itself."""
    webhook_env: str = "CALIBRANT_WEBHOOK_URL"
    """The environment variable that holds a Slack-compatible webhook for alerts."""
    metrics_output: Location | None = None
    """The URL of a database that also gets each night's metrics, for your own dashboards."""
    metrics_table: Text = "calibrant_metrics"
    """Its table, which gets a row for each night and metric."""
    reminder_days: Count = 14
    """The days after which people hear again of an alert that is still open."""

    @property
    def patience_days(self) -> float:
        """Give `max_empty_nights` in days. A night is the schedule's longest pause, or a day."""
        from croniter import croniter

        runs = list(islice(croniter(self.cron, 0).all_next(float), 15))
        pause = max(later - earlier for earlier, later in pairwise(runs)) / 86_400
        return self.max_empty_nights * max(pause, 1)

    @field_validator("outcome_delay")
    @classmethod
    def _in_days_by_default(cls, delay: str | None) -> str | None:
        return delay and delay + "d" * delay[-1].isdigit()

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{timezone!r} is no time zone. Try UTC or Europe/Paris.") from None
