"""The settings of the nightly re-evaluation."""

from datetime import datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    Field,
    field_validator,
)

from calibrant.config.fields import Count, Location, Section, Share, Text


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
    cron: str = "0 2 * * *"
    """When to run."""
    timezone: str = "UTC"
    """The time zone of `cron`."""
    false_alarm_rate: Annotated[float, Field(ge=0.001, le=0.5)] = 0.01
    """The most that all checks together may alert on a night when nothing changed."""
    min_shift: Share = 0.1
    """The smallest change in a distribution worth an alert, as a share of the rows."""
    min_loss: Share = 0.02
    """The smallest loss of calibration, AUC or confidence worth an alert."""
    min_rows: Annotated[int, Field(ge=10)] = 50
    """Rows are pooled over nights until there are this many."""
    min_outcomes: Annotated[int, Field(ge=30)] = 200
    """Outcomes are pooled over nights until there are this many."""
    max_empty_nights: Count = 3
    """Alert after this many nights in a row without new data."""
    challenger: Literal["recalibrate", "retrain", "none"] = "recalibrate"
    """What to build when outcomes show that the champion has gone wrong."""
    challenger_rows: Annotated[int, Field(ge=100)] | None = None
    """The outcomes to build it from. By default the night's, topped up to 500 (retrain: 50,000)."""
    promotion: Literal["manual", "automatic"] = "manual"
    """Whether a clearly better challenger becomes the champion by itself."""
    webhook_env: str = "CALIBRANT_WEBHOOK_URL"
    """The environment variable that holds a Slack-compatible webhook for alerts."""

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, cron: str) -> str:
        try:
            CronSim(cron, datetime.now())
        except CronSimError:
            raise ValueError(f"{cron!r} is no cron schedule. '0 2 * * *' is 02:00 daily.") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{timezone!r} is no time zone. Try UTC or Europe/Paris.") from None
