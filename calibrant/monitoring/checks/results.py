"""What all checks share: their results and their budget of false alarms.

A check finds something when its effect is above a floor and beyond chance, so that neither small
nights nor huge ones raise false alarms.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from pydantic import Field

from calibrant.config import MonitorConfig
from calibrant.errors import InputError
from calibrant.results import Result

Status = Literal["ok", "alert", "not_enough_data", "error"]

_SHARES = 30
"""The budget is split this many ways, which leaves each check far less than a year can afford."""
_HINT_LEVEL = 0.05
FAULTS = {"fix", "fix or accept", "fix or learn"}
"""The remedies of alerts that mean that the rows are broken, and not merely different."""


class CheckResult(Result):
    """What one check found."""

    name: str
    status: Status
    detail: str
    advice: str | None = None
    remedy: str | None = Field(None, exclude=True)
    """The key of the advice, which is worded once the night is over."""
    subjects: list[str] = Field([], exclude=True)
    """What an alert is about, such as columns."""


class ColumnDrift(Result):
    """How far one column has moved from the reference."""

    column: str
    shift: float
    p_value: float
    impact: float | None
    """The mean change in a probability that this move alone would make."""
    drifted: bool
    then: str
    now: str


@dataclass(eq=False)
class Findings:
    """What a stage of checks found. Checks change nothing: the night applies their `updates`."""

    checks: list[CheckResult] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    drift: list[ColumnDrift] = field(default_factory=list)
    updates: dict[str, Any] = field(default_factory=dict)
    """New values for fields of the history's state."""


class Strength(IntEnum):
    """A finding opens an alert. A hint of one is enough to keep it open."""

    NOTHING = 0
    HINT = 1
    FOUND = 2


@dataclass(frozen=True)
class Signal:
    """What a test saw, before the history decides whether it is an alert."""

    strength: Strength
    detail: str
    subjects: tuple[str, ...] = ()


def level_of(settings: MonitorConfig) -> float:
    """Give the chance of a false alarm that one check may have on one night (Bonferroni)."""
    return settings.false_alarm_rate / _SHARES


def strength_of(effect: float, p_value: float, settings: MonitorConfig) -> Strength:
    """Grade an effect, which is given as a multiple of its floor."""
    if effect >= 1 and p_value <= level_of(settings):
        return Strength.FOUND
    return Strength.HINT if effect >= 0.5 and p_value <= _HINT_LEVEL else Strength.NOTHING


def passed(name: str, detail: str) -> CheckResult:
    """Make the result of a check that found nothing wrong."""
    return CheckResult(name=name, status="ok", detail=detail)


def alert(name: str, detail: str, remedy: str, subjects: Iterable[str] = ()) -> CheckResult:
    """Make the result of a check that alerts."""
    return CheckResult(
        name=name, status="alert", detail=detail, remedy=remedy, subjects=[*subjects]
    )


def waiting(name: str, detail: str) -> CheckResult:
    """Make the result of a check that cannot judge yet."""
    return CheckResult(name=name, status="not_enough_data", detail=detail)


def guarded(name: str, check: Callable[[], CheckResult]) -> CheckResult:
    """Run a check. A bug in one is an alert of its own, and does not silence the others."""
    try:
        return check()
    except InputError:
        raise
    except Exception as error:
        return crashed(name, error)


def crashed(name: str, error: Exception) -> CheckResult:
    """Make the result of a step that failed by a bug, and log its traceback."""
    logging.getLogger(__name__).error("The step %s failed.", name, exc_info=error)
    detail = f"This could not run, by a fault in Calibrant: {error!r}."
    return CheckResult(name=name, status="error", detail=detail, remedy="run again")
