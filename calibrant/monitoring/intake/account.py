"""This accounts for every row and every outcome that reaches a night."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from calibrant.columns.table import Table
from calibrant.errors import counted
from calibrant.monitoring.history.state import Kind, Source

FATES = {
    "rows": ("revised", "repeated", "refused"),
    "outcomes": ("revised", "repeated", "unmatched", "refused"),
}
"""This is what can become of a row or an outcome that is not new."""


@dataclass(eq=False)
class Arrival:
    """An arrival is a file or a query that may hold something new."""

    kind: Kind
    location: str
    """This is its key in the ledger."""
    tables: Callable[[], Iterable[Table]]
    source: Source
    """This will be its entry in the ledger, once it has been read."""
    ends_abruptly: bool = False
    """Whether its last line has no line break, as in a file that was cut short."""
    continued_row: tuple[int, int] | None = None
    """The position and number of a row that was cut short when the file was last read."""
    is_whole_source: bool = False

    @property
    def path(self) -> Path:
        """Give the file's path, as the ledger has it."""
        return Path(self.location.partition(":")[2])


@dataclass
class Intake:
    """This is the account of what a night took in."""

    arrivals: list[Arrival] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    faults: dict[str, list[str]] = field(default_factory=dict)
    """What is wrong with each file."""
    has_read: bool = False
    """Whether any file or query was read."""
    misread: bool = False
    """Whether a fault has reached the rows that were scored."""
    failure: str | None = None
    """Why a whole source could not be read."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Tell whether no row and no outcome is new or revised."""
        return not any(self.counts[kind] + self.counts[f"{kind}_revised"] for kind in FATES)

    @property
    def problems(self) -> list[str]:
        """List the faults of all files."""
        return [problem for each in self.faults.values() for problem in each]

    def fault(self, arrival: Arrival, problem: str) -> None:
        """Record what is wrong with a file, once."""
        if problem not in (problems := self.faults.setdefault(arrival.location, [])):
            problems.append(problem)

    def metrics(self) -> dict[str, int]:
        """Count the rows and outcomes that are new, and those that met each other fate."""
        names = [*FATES, *(f"{kind}_{fate}" for kind, fates in FATES.items() for fate in fates)]
        return {name: int(self.counts[name]) for name in names}

    def sentence(self) -> str:
        """Say what became of all that arrived."""
        parts = []
        for kind, fates in FATES.items():
            others = [f"{n:,} {fate}" for fate in fates if (n := self.counts[f"{kind}_{fate}"])]
            new = counted(self.counts[kind], f"new {kind[:-1]}")
            parts.append(f"{new} (and {', '.join(others)})" if others else new)
        return f"{' and '.join(parts)}."
