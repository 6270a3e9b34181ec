"""Nightly runs with no server, on past rows or on made-up ones. Nothing is registered."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from calibrant.columns.table import Table
from calibrant.config import Config, make_config
from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.state import Feed
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.intake.ledger import Arrival, Intake, accounted, find_arrivals
from calibrant.monitoring.intake.tables import read_cases
from calibrant.monitoring.night import Night, run_night
from calibrant.monitoring.rivals import Rivals
from calibrant.monitoring.watch import LONG_AGO, Version, Watch, command_for


@dataclass(eq=False)
class Simulation:
    """A `Registry` in memory, with a history in a folder."""

    name: str
    champion: Version
    storage: Storage
    challenger: Version | None = None
    assesses: bool = True
    """Whether nights also measure the champion's metrics, on which no check depends."""
    is_replay: bool = False
    command: str = "calibrant monitor"

    def watch(self, config: Config, now: datetime) -> Watch:
        """Open the history for a night."""
        history = History(self.storage)
        history.state.caller.command = self.command
        return Watch(
            self.name,
            self.champion,
            self.challenger,
            history,
            config,
            now,
            is_replay=self.is_replay,
        )

    def night(
        self,
        config: Config,
        now: datetime,
        rows: Sequence[Table] = (),
        outcomes: Sequence[Table] = (),
    ) -> Night:
        """Run a night on the files that the config names, and on these tables."""
        self._watch = watch = self.watch(config, now)
        given = [Arrival("rows", each.origin, [each].copy) for each in rows]
        given += [Arrival("outcomes", each.origin, [each].copy) for each in outcomes]
        return run_night(watch, find_arrivals(watch) + given, self, lambda _, f, *args: f(*args))

    def rivals(self) -> Rivals | None:
        return {} if self.assesses else None

    def register(self, model: CalibratedModel, detail: str) -> str:
        number = f"replay-{len(self._watch.state.timeline) + 1}"
        self._built = Version(number, model, self._watch.now)
        return number

    def log(self, night: Night) -> tuple[None, str, None]:
        return None, "", None

    def name_challenger(self, version: str) -> None:
        self.challenger = self._built

    def promote(self, version: str, reason: str) -> None:
        self.champion, self.challenger = self.challenger or self.champion, None


def replay(name: str, champion: Version, rows: int, config: Config) -> Iterator[Night]:
    """Run a night on each batch of that many of the config's rows."""
    without_files = make_config(config, {"monitor.path": None, "monitor.outcomes": None})
    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(Path(folder)).start()
        nights = Simulation(
            name,
            replace(champion, made=LONG_AGO),
            storage,
            is_replay=True,
            command=command_for(config),
        )
        watch, now = nights.watch(config, datetime.now(UTC)), LONG_AGO
        tables, outcomes = _read_all(watch)
        batches = [batch for table in tables for batch in _batches(table, rows, watch)]
        for number, (batch, date) in enumerate(batches, 1):
            # Dated rows set the time, so that they mature. Other batches take a day each, to today.
            date -= (len(batches) - number) * (date == watch.today)
            now = max(LONG_AGO + timedelta(date), now + timedelta(seconds=1))
            yield nights.night(without_files, now, [batch], outcomes if number == 1 else [])


def _read_all(watch: Watch) -> tuple[list[Table], list[Table]]:
    found: dict[Feed, list[Table]] = {"rows": [], "outcomes": []}
    intake = Intake()
    for arrival in sorted(find_arrivals(watch), key=lambda each: each.location):
        with accounted(arrival, watch, intake):
            tables = list(arrival.tables())
            frame = pd.concat([table.frame for table in tables])
            found[arrival.feed].append(replace(tables[-1], frame=frame))
    if intake.faults or not found["rows"]:
        raise InputError(" ".join(intake.problems) or "There are no rows to replay.")
    return found["rows"], found["outcomes"]


def _batches(table: Table, rows: int, watch: Watch) -> Iterator[tuple[Table, float]]:
    """Cut a table into batches in the order of its times, and give each with its last date."""
    cases = read_cases(table.read_like(watch.model.schema.notation), watch)[0]
    order = cases["time"].to_numpy().argsort(kind="stable")
    for part in (order[start : start + rows] for start in range(0, len(order), rows)):
        yield replace(table, frame=table.frame.iloc[part]), cases["date"].iloc[part].max()
