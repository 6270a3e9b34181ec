"""What makes a row a case: who it is about, when, and how long its outcome takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CaseRoles:
    """The columns that say so, by name. A model keeps them for every later command."""

    id: str | None = None
    group: str | None = None
    """Rows that share its value belong together. It is the id itself where that repeats."""
    time: str | None = None
    horizon: str | None = None
    """How long an outcome takes, as ``data.horizon`` spells it."""
    follow_up: str | None = None
    weight: str | None = None
