"""This finds the files that are new or changed, and keeps the ledger of those that were read."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from calibrant.columns.table import Table
from calibrant.data import files
from calibrant.data.reader import NoRows, read_batches
from calibrant.errors import InputError
from calibrant.models.storage import sha256_of
from calibrant.monitoring.history.state import Kind, Source
from calibrant.monitoring.history.storage import HistoryLost
from calibrant.monitoring.intake.account import Arrival, Intake
from calibrant.monitoring.watch import Watch

_PROSE = {"", ".txt", ".md", ".rst", ".log", ".pdf", ".html", ".doc", ".docx", ".png", ".yaml"}


def find_arrivals(watch: Watch) -> Intake:
    """List what has to be read, oldest first. A copy of a file that was read is only counted."""
    settings, intake = watch.settings, Intake()
    # The file of outcomes may lie in the folder of rows.
    apart = set() if settings.path == settings.outcomes else set(_files_at(settings.outcomes))
    places: list[tuple[Kind, str | None, str | None, set[Path]]] = [
        ("rows", settings.path, settings.query, set() if settings.query else apart),
        ("outcomes", settings.outcomes, settings.outcomes_query, set()),
    ]
    for kind, place, query, others in places:
        if place and "://" in place:
            arrival = arrival_of(watch, kind, "query", partial(_read, watch, place, query))
            intake.arrivals.append(replace(arrival, is_whole_source=True))
        for path in (path for path in _files_at(place) if path not in others):
            arrival = arrival_of(watch, kind, str(path), partial(_read, watch, str(path), query))
            arrival.is_whole_source = path == Path(os.path.relpath(place or ""))
            if query or _has_news(arrival, watch, intake):
                intake.arrivals.append(arrival)
    return intake


def _files_at(place: str | None) -> list[Path]:
    """List files oldest first, by paths that stay the same if the project's folder moves."""
    found = files.find_files(place) if place and "://" not in place else []
    found.sort(key=lambda path: path.stat().st_mtime_ns)
    return [Path(os.path.relpath(path)) for path in found]


def arrival_of(
    watch: Watch, kind: Kind, name: str, tables: Callable[[], Iterable[Table]]
) -> Arrival:
    """Make an arrival, and give it a place in the ledger if it has none."""
    ledger, location = watch.state.sources, f"{kind}:{name}"
    known = ledger.setdefault(location, Source(number=len(ledger)))
    return Arrival(kind, location, tables, known.model_copy())


def _read(watch: Watch, place: str, query: str | None) -> Iterator[Table]:
    schema = watch.model.schema
    expected = [*schema.names, watch.roles.id or "", watch.model.target.name]
    return read_batches(schema.reading(watch.config.data, place, query), expected)


def _has_news(arrival: Arrival, watch: Watch, intake: Intake) -> bool:
    path = arrival.path
    known, source, status = watch.state.sources[arrival.location], arrival.source, path.stat()
    source.stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    settled = known.misread_with in (None, _reading_settings(watch))
    if source.stamp == known.stamp and settled:
        return False
    try:
        source.digest, source.size = sha256_of(path), status.st_size
        arrival.ends_abruptly = _byte_at(path, source.size - 1) not in b"\r\n"
    except OSError:  # The reader will say why.
        return True
    content = f"{arrival.kind}:{source.digest}"
    # A file that returns to what it once said is a revision. Under a new name, it is a copy.
    is_copy = source.digest == known.digest if known.digest else content in watch.state.digests
    if is_copy and settled:
        intake.counts[f"{arrival.kind}_repeated"] += watch.state.digests[content]
        source.rows = watch.state.digests[content]
        watch.state.sources[arrival.location] = source
        return False
    if known.open_row and _byte_at(path, known.size) not in b"\r\n" and _begins_as(path, known):
        arrival.continued_row = known.open_row
    return True


def _byte_at(path: Path, position: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(position, 0))
        return file.read(1)


def _begins_as(path: Path, before: Source) -> bool:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, before.size, 2**20):
            digest.update(file.read(min(2**20, before.size - start)))
    return digest.hexdigest() == before.digest


def _reading_settings(watch: Watch) -> str:
    settings = watch.config.data.model_dump_json(exclude={"path", "query", "test_path"})
    return hashlib.sha256(f"{settings}{watch.settings.ignore}".encode()).hexdigest()[:16]


@contextmanager
def accounted(arrival: Arrival, watch: Watch, intake: Intake) -> Iterator[None]:
    """Enter a file in the ledger once it is read. One that fails blocks no other."""
    source = arrival.source
    source.rows, source.open_row = 0, None
    try:
        yield
    except NoRows:
        pass
    except HistoryLost:
        raise
    except (InputError, PermissionError) as error:
        name = arrival.path.name
        problem = f"{name}: " * (name not in str(error)) + str(error)
        if _is_bystander(arrival, watch):
            intake.notes.append(f"{name} is no table of this model's, and was passed over.")
        else:
            intake.fault(arrival, problem)
            if arrival.is_whole_source and not isinstance(error, LacksColumn):
                intake.failure = problem
            return
    intake.has_read |= source.rows > 0
    source.misread_with = _reading_settings(watch) if arrival.location in intake.faults else None
    watch.state.sources[arrival.location] = source
    if source.digest:
        watch.state.digests[f"{arrival.kind}:{source.digest}"] = source.rows


class LacksColumn(InputError):
    """A table can be read, but lacks a column without which it is of no use."""


def _is_bystander(arrival: Arrival, watch: Watch) -> bool:
    """Tell a note in the folder, such as a README, from a table that is broken."""
    path = arrival.path
    if arrival.is_whole_source or path.suffix.lower() not in _PROSE:
        return False
    tables = {Path(location).suffix for location, each in watch.state.sources.items() if each.rows}
    return path.stem.lower() == "readme" or path.suffix not in tables
