"""This walks through past rows in batches, as nights would have. Nothing is stored or promoted."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from calibrant.columns.table import Table
from calibrant.config import Config, make_config
from calibrant.data.roles import read_times
from calibrant.errors import InputError
from calibrant.monitoring.history.state import Kind
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.intake.arrivals import accounted, find_arrivals
from calibrant.monitoring.intake.batches import ids_and_times
from calibrant.monitoring.intake.joining import WAITING
from calibrant.monitoring.night import Night
from calibrant.monitoring.simulation import Simulation
from calibrant.monitoring.watch import LONG_AGO, Version, Watch


def replay(name: str, champion: Version, rows: int, config: Config) -> Iterator[Night]:
    """Run a night on each batch of that many of the config's rows."""
    without_files = make_config(config, {"monitor.path": None, "monitor.outcomes": None})
    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(Path(folder)).start()
        simulation = Simulation(name, replace(champion, made=LONG_AGO), storage)
        watch = simulation.watch(config, datetime.now(UTC))
        tables, outcomes = _read_all(watch)
        batches = [batch for table in tables for batch in _batches(table, rows, watch)]
        for batch, now in zip(batches, _clock(batches, watch), strict=True):
            night = simulation.night(without_files, now, [batch], outcomes, all_new=True)
            # Outcomes of the batches to come have no row yet, which is no news.
            notes, outcomes = night.review.intake.notes, []
            notes[:] = [note for note in notes if not note.endswith(WAITING)]
            yield replace(night)


def _clock(batches: list[Table], watch: Watch) -> Iterator[datetime]:
    """Let dated rows set the time, so that they mature. Other batches take a day each, to today."""
    now = LONG_AGO
    for number, batch in enumerate(batches, 1):
        date = ids_and_times(batch, watch)["date"].max()
        date -= (len(batches) - number) * (date == watch.today)
        yield (now := max(LONG_AGO + timedelta(date), now + timedelta(seconds=1)))


def _read_all(watch: Watch) -> tuple[list[Table], list[Table]]:
    intake = find_arrivals(watch)
    found: dict[Kind, list[Table]] = {"rows": [], "outcomes": []}
    for arrival in sorted(intake.arrivals, key=lambda each: each.location):
        with accounted(arrival, watch, intake):
            tables = list(arrival.tables())
            frame = pd.concat([table.frame for table in tables])
            found[arrival.kind].append(replace(tables[-1], frame=frame))
    if intake.faults or not found["rows"]:
        raise InputError(" ".join(intake.problems) or "There are no rows to replay.")
    return found["rows"], found["outcomes"]


def _batches(table: Table, rows: int, watch: Watch) -> Iterator[Table]:
    frame, time = table.frame, watch.roles.time
    if time and (name := table.find(time)):
        times = read_times(table.read_like(watch.model.schema.notation), name)
        frame = frame.iloc[times.argsort(kind="stable")]
    for start in range(0, len(frame), rows):
        yield replace(table, frame=frame.iloc[start : start + rows])
