"""An alert is an incident, which stays open from night to night until its cause is gone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from calibrant.monitoring.checks.results import CheckResult
from calibrant.monitoring.history.state import Incident, State

_ERROR = " error"
_OF_A_VERSION = ("calibration", "discrimination", "subgroups")


@dataclass
class Changes:
    """These name the incidents that people have to hear of."""

    opened: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.opened or self.changed or self.closed)


def update_incidents(
    state: State, checks: Sequence[CheckResult], now: datetime, version: str
) -> Changes:
    """Open, change and close the incidents by all the checks of a night.

    A check that cannot judge leaves its incident as it is, unless that was about the outcomes of a
    champion that has been replaced.
    """
    changes, lasting = Changes(), set()
    for check in checks:
        if check.status in ("alert", "error"):
            name = check.name + _ERROR * (check.status == "error")
            raise_incident(state, check.model_copy(update={"name": name}), now, changes)
            lasting.add(name)
        outlived = state.champion != version and check.name in _OF_A_VERSION
        if check.status in ("not_enough_data", "error") and not outlived:
            lasting.add(check.name)
    changes.closed = [name for name in state.incidents if name not in lasting]
    state.incidents = {name: each for name, each in state.incidents.items() if name in lasting}
    state.champion = version
    return changes


def raise_incident(state: State, check: CheckResult, now: datetime, changes: Changes) -> None:
    """Open a check's incident or bring it up to date. A new subject or remedy is a change."""
    before = state.incidents.get(check.name)
    subjects = [*check.subjects, check.remedy or ""]
    state.incidents[check.name] = Incident(
        name=check.name,
        since=before.since if before else now,
        detail=check.detail,
        remedy=check.remedy,
        subjects=sorted({*(before.subjects if before else ()), *subjects}),
    )
    if before is None:
        changes.opened.append(check.name)
    elif state.incidents[check.name].subjects != before.subjects:
        changes.changed.append(check.name)
