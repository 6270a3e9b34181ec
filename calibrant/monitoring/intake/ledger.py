"""The ledger of the files that have been read, and the account of what one night took in."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from calibrant.columns.table import Table
from calibrant.config.score import is_database
from calibrant.data import files
from calibrant.data.layout import NoRows
from calibrant.data.reader import read_batches
from calibrant.errors import InputError, counted
from calibrant.monitoring.history.state import Feed, Source
from calibrant.monitoring.history.storage import HistoryLost
from calibrant.monitoring.watch import Watch

_FATES = {
    "rows": ("revised", "repeated", "held", "refused"),
    "outcomes": ("revised", "repeated", "unmatched", "refused"),
}
"""What can become of a row or an outcome that is not new."""
_PROSE = {"", ".txt", ".md", ".rst", ".log", ".pdf", ".html", ".doc", ".docx", ".png", ".yaml"}
_UNFINISHED = {".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".swp"}


class LacksColumn(InputError):
    """The error for a table that can be read, but lacks a column without which it is of no use."""


@dataclass(eq=False)
class Arrival:
    """A file, a query or a replay's batch that may hold something new."""

    feed: Feed
    name: str
    tables: Callable[[], Iterable[Table]]
    is_whole_source: bool = False
    is_file: bool = False
    source: Source = field(default_factory=lambda: Source(number=-1))
    """Its entry in the ledger, once it has been read."""
    ends_abruptly: bool = False
    """Whether its last line has no line break, as in a file that was cut short."""
    known_lines: int = 0
    """How many of its first rows were read before, if it has only grown since."""

    @property
    def location(self) -> str:
        """Give its key in the ledger."""
        return f"{self.feed}:{self.name}"


@dataclass
class Intake:
    """The account of what a night took in."""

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
        return not any(self.counts[feed] + self.counts[f"{feed}_revised"] for feed in _FATES)

    @property
    def problems(self) -> list[str]:
        """List the faults of all files, each once."""
        return list(dict.fromkeys(problem for each in self.faults.values() for problem in each))

    def fault(self, arrival: Arrival, problem: str) -> None:
        """Record what is wrong with a file."""
        self.faults.setdefault(arrival.location, []).append(problem)

    def metrics(self) -> dict[str, int]:
        """Count the rows and outcomes that are new, and those that met each other fate."""
        names = [*_FATES, *(f"{feed}_{fate}" for feed, fates in _FATES.items() for fate in fates)]
        return {name: int(self.counts[name]) for name in names}

    def phrase(self, feed: Feed) -> str:
        """Say what became of all that a feed brought."""
        others = [f"{n:,} {fate}" for fate in _FATES[feed] if (n := self.counts[f"{feed}_{fate}"])]
        new = counted(self.counts[feed], f"new {feed[:-1]}")
        return f"{new} (and {', '.join(others)})" if others else new


def find_arrivals(watch: Watch) -> list[Arrival]:
    """List the config's files, oldest first, and its queries."""
    settings, found = watch.settings, []
    # The file of outcomes may lie in the folder of rows.
    apart = set() if settings.path == settings.outcomes else set(_files_at(settings.outcomes))
    places: list[tuple[Feed, str | None, str | None, set[str]]] = [
        ("rows", settings.path, settings.query, set() if settings.query else apart),
        ("outcomes", settings.outcomes, settings.outcomes_query, set()),
    ]
    for feed, place, query, others in places:
        if place and is_database(place):
            found.append(Arrival(feed, "query", partial(_read, watch, place, query), True))
        for path in (path for path in _files_at(place) if path not in others):
            is_whole = path == _relative(files.path_at(place or "."))
            is_file, read = not (query and is_whole), partial(_read, watch, path, query)
            found.append(Arrival(feed, path if is_file else "query", read, is_whole, is_file))
    return found


def _files_at(place: str | None) -> list[str]:
    """List files, oldest first."""
    found = files.find_files(place) if place and not is_database(place) else []
    found = [path for path in found if path.suffix.lower() not in _UNFINISHED or str(path) == place]
    return [_relative(path) for path in sorted(found, key=lambda path: path.stat().st_mtime_ns)]


def _relative(path: files.File) -> str:
    """Give a path that stays the same if the project's folder moves."""
    return os.path.relpath(path) if isinstance(path, Path) else str(path)


def _read(watch: Watch, place: str, query: str | None) -> Iterator[Table]:
    schema = watch.model.schema
    expected = [*schema.names, watch.roles.id or "", watch.model.target.name]
    return read_batches(schema.reading(watch.config.data, place, query), expected)


def has_news(arrival: Arrival, watch: Watch, intake: Intake) -> bool:
    """Look an arrival up in the ledger. A copy of a file that was read is only counted."""
    state, path = watch.state, files.path_at(arrival.name)
    known = state.sources.setdefault(arrival.location, Source(number=len(state.sources)))
    source = arrival.source = known.model_copy()
    if not arrival.is_file or not path.is_file():
        return True
    status = path.stat()
    source.stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    settled = known.misread_with is None or known.misread_with == _reading_settings(watch)
    if source.stamp == known.stamp and settled:
        return False
    try:
        source.digest, source.size = _digest(path, status.st_size), status.st_size
        arrival.ends_abruptly = _byte_at(path, source.size - 1) not in b"\r\n"
    except OSError:  # The reader will say why.
        return True
    content = f"{arrival.feed}:{source.digest}"
    # A file that returns to what it once said is a revision. Under a new name, it is a copy.
    if settled and (source.digest == known.digest if known.digest else content in state.digests):
        source.rows = state.digests[content]
        intake.counts[f"{arrival.feed}_repeated"] += source.rows
        state.sources[arrival.location] = source
        return False
    if (
        arrival.feed == "outcomes"
        and settled
        and known.rows
        and _digest(path, known.size) == known.digest
    ):
        arrival.known_lines = known.rows - (_byte_at(path, known.size - 1) not in b"\r\n")
    return True


def _byte_at(path: files.File, position: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(position, 0))
        return file.read(1)


def _digest(path: files.File, size: int) -> str:
    """Hash that many of a file's first bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, size, 2**20):
            digest.update(file.read(min(2**20, size - start)))
    return digest.hexdigest()


def _reading_settings(watch: Watch) -> str:
    settings = watch.config.data.model_dump_json(exclude={"path", "query", "test_path"})
    return hashlib.sha256(f"{settings}{watch.settings.ignore}".encode()).hexdigest()[:16]


@contextmanager
def accounted(arrival: Arrival, watch: Watch, intake: Intake) -> Iterator[None]:
    """Enter a file in the ledger once it is read. One that fails blocks no other."""
    source, name = arrival.source, Path(arrival.name).name
    source.rows, source.open_row = 0, None
    try:
        yield
    except NoRows:
        pass
    except HistoryLost:
        raise
    except (InputError, PermissionError) as error:
        if not _is_bystander(arrival, watch):
            intake.fault(arrival, problem := f"{name} was not read. {error}")
            if arrival.is_whole_source and not isinstance(error, LacksColumn):
                intake.failure = problem
            return
        intake.notes.append(f"{name} is no table of this model's, and was passed over.")
    intake.has_read |= source.rows > 0
    source.misread_with = _reading_settings(watch) if arrival.location in intake.faults else None
    watch.state.sources[arrival.location] = source
    if source.digest:
        watch.state.digests[f"{arrival.feed}:{source.digest}"] = source.rows


def _is_bystander(arrival: Arrival, watch: Watch) -> bool:
    """Tell a note in the folder, such as a README, from a table that is broken."""
    path = Path(arrival.name)
    if arrival.is_whole_source or path.suffix.lower() not in _PROSE:
        return False
    tables = {Path(location).suffix for location, each in watch.state.sources.items() if each.rows}
    return path.stem.lower() == "readme" or path.suffix not in tables
