"""The settings of the nightly re-evaluation."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    field_validator,
    model_validator,
)

from .fields import Count, Location, Section, Share, Text, Texts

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


_DELAY = re.compile(r"(\d+(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?)?")
_DAYS_IN = {"h": 1 / 24, "d": 1, "w": 7}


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
    outcome_delay: Text | None = None
    """How long an outcome takes, such as `180d`, `6w` or `12h`. Younger rows are not judged."""
    missing_outcome: Text | None = None
    """The outcome of a row that has none after `outcome_delay`. By default it stays unknown."""
    partial_outcomes: Literal["unknown", "fair"] = "unknown"
    """`fair` states that, where only some rows have outcomes, those are a fair sample."""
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
    """Alert after this many nights in a row without new data."""
    challenger: Literal["recalibrate", "retrain", "none"] = "recalibrate"
    """What to build when outcomes show that the champion has gone wrong."""
    challenger_rows: Annotated[int, Field(ge=100)] | None = None
    """The outcomes to build it from. By default those since the error began, and at least 500."""
    promotion: Literal["manual", "automatic"] = "manual"
    """Whether a clearly better challenger becomes the champion by itself."""
    webhook_env: str = "CALIBRANT_WEBHOOK_URL"
    """The environment variable that holds a Slack-compatible webhook for alerts."""

    reminder_days: Count = 14
    """The days after which people hear again of an alert that is still open."""

    @property
    def delay_days(self) -> float | None:
        """Give `outcome_delay` in days."""
        found = _DELAY.fullmatch(self.outcome_delay or "")
        return float(found[1]) * _DAYS_IN[(found[2] or "d")[0]] if found else None

    @field_validator("outcome_delay")
    @classmethod
    def _valid_delay(cls, delay: str | None) -> str | None:
        if delay is not None and not _DELAY.fullmatch(delay):
            raise ValueError(f"{delay!r} is no delay. Write hours, days or weeks: 12h, 180d, 6w.")
        return delay and delay + "d" * delay[-1].isdigit()

    @model_validator(mode="after")
    def _missing_outcome_has_a_delay(self) -> Self:
        if self.missing_outcome is not None and self.outcome_delay is None:
            raise ValueError("missing_outcome needs outcome_delay, which says when one is missing.")
        return self

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{timezone!r} is no time zone. Try UTC or Europe/Paris.") from None
