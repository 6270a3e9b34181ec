"""A nightly run in Prefect and MLflow: where it is logged, and how people hear of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from calibrant.config import Config
from calibrant.data.database import upsert
from calibrant.errors import InputError, without_logins
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.state import Caller, Message, PastNight
from calibrant.monitoring.messages import record_failure
from calibrant.monitoring.night import Night, Submit
from calibrant.monitoring.replay import replay
from calibrant.monitoring.rivals import Rivals
from calibrant.monitoring.status import KILLED
from calibrant.monitoring.summary import LoggedNight, NightSummary
from calibrant.monitoring.watch import Watch
from calibrant.reporting.nights import dated_name, night_files, night_markdown, night_page, run_name
from calibrant.reporting.timeline import timeline_table
from calibrant.servers.faults import users_cause
from calibrant.tasks.task_pool import Pool, name_flow_run, say, step
from calibrant.tracking import nights, registry
from calibrant.tracking.runs import Run, open_run
from calibrant.tracking.store import open_store
from calibrant.tracking.watched import Watched, find_watched, open_watch
from calibrant.workspace.folders import report_path, write_report


def find_champion(config: Config) -> Watched:
    """Load the model that the config watches."""
    if not config.monitor.path and not config.monitor.outcomes:
        raise InputError("Name the new data, or set monitor.path in the config.")
    return find_watched(open_store(create=False), config.watched)


def as_stages(pool: Pool) -> Submit:
    """Give the way to run each stage of a night as a task of that name."""
    return lambda name, function, *arguments: pool.run(step(name)(function), *arguments)


@step("open the history")
def begin_night(watched: Watched, config: Config, restart: bool, caller: Caller) -> Watch:
    """Open the history, and sign it, so that a night that is killed is known to have failed."""
    watch = open_watch(watched, config, restart)
    if watch.state.caller.process:
        record_failure(watch.state, watch.name, KILLED, watch.now, config.monitor.reminder_days)
    watch.state.caller = caller
    watch.history.save()
    return watch


@contextmanager
def telling_of_failure(config: Config | str) -> Iterator[None]:
    """Tell people if the block fails. A config that cannot be read is given by its path."""
    try:
        yield
    except Exception as error:
        name_flow_run(
            dated_name("🔴 FAILED", config if isinstance(config, str) else config.watched)
        )
        cause = users_cause(error) or without_logins(f"{type(error).__name__}: {error}")[:300]
        nights.report_failure(config, cause, _emit)
        raise


@contextmanager
def night_run(watched: Watched, kind: str) -> Iterator[Run]:
    """Give the MLflow run of a night or a replay, which is `unfinished` until it is labelled."""
    with open_run(watched.owner.store, watched.experiment, kind) as run:
        nights.label(run, kind, dated_name("unfinished", watched.owner.name), "unfinished")
        try:
            yield run
        except Exception:
            nights.label(run, kind, dated_name("FAILED", watched.owner.name), "failed", True)
            raise


@dataclass(eq=False)
class MlflowRegistry:
    """The `Registry` of a real night."""

    watched: Watched
    run: Run
    logged: LoggedNight | None = None

    def rivals(self) -> Rivals:
        return self.watched.rivals()

    def register(self, model: CalibratedModel, detail: str) -> str:
        return nights.log_challenger(self.run, self.watched, model, detail)

    def log(self, night: Night) -> tuple[str, str, str]:
        if self.logged is None:  # A night is logged again after a promotion.
            nights.log_rivals(self.run, night.summary.candidates)
        self.logged = _publish(self.run, night, night.watch.state.timeline)
        return self.run.id, self.run.link, self.logged.report

    def name_challenger(self, version: str) -> None:
        registry.name_challenger(self.run.store, self.watched.owner.name, version)

    def promote(self, version: str, reason: str) -> None:
        name, champion = self.watched.owner.name, self.watched.champion.number
        registry.promote(self.run.store, name, version, reason, champion)


@step("tell people")
def tell_people(mlflow: MlflowRegistry, watch: Watch) -> LoggedNight:
    """Show the night's status in both UIs, and send its message and any that earlier ones left."""
    logged = mlflow.logged
    assert logged is not None
    _announce(mlflow.run, logged, "night")
    store, webhook_env = mlflow.run.store, watch.settings.webhook_env
    notes = nights.send_messages(store, watch.name, watch.history, webhook_env, _emit)
    nights.write_overview(store)
    for note in notes:
        say(note)
    return logged.model_copy(update={"notes": [*logged.notes, *notes]})


@step("write the metrics")
def write_metrics(night: LoggedNight, url: str, table: str) -> None:
    """Add a night's metrics to a table of the team's own database."""
    about = {"model": night.name, "model_version": night.model_version, "run_id": night.run_id}
    at = night.at.astimezone(UTC).replace(tzinfo=None)
    metrics = {"metric": [*night.metrics], "value": np.array([*night.metrics.values()], float)}
    frame = pd.DataFrame(about | {"at": at, "status": night.status} | metrics)
    upsert([frame], url, table, ["run_id", "metric"])


def _emit(name: str, message: Message) -> Any:
    resource = {"prefect.resource.id": f"calibrant.model.{name}", "prefect.resource.name": name}
    payload = {"text": message.text, "advice": message.advice, "run_id": message.run_id}
    return emit_event(message.event, resource, payload=payload)


@step("replay the rows")
def replay_rows(run: Run, watched: Watched, rows: int, config: Config) -> LoggedNight:
    """Replay the config's rows, and log the last batch that alerted or else could be judged."""
    batches: list[NightSummary] = []
    shown, weights = None, {"alert": 2, "ok": 1}
    for number, night in enumerate(replay(watched.owner.name, watched.champion, rows, config), 1):
        batches.append(summary := night.summary.model_copy(update={"batch": number}))
        say(f"Batch {number}: {summary.status}")
        if shown is None or weights.get(summary.status, 0) >= weights.get(shown[1].status, 0):
            shown = night, summary
    assert shown is not None
    _announce(run, logged := _publish(run, shown[0], [], shown[1], batches), "replay")
    return logged


def _publish(
    run: Run,
    night: Night,
    past: Sequence[PastNight],
    summary: NightSummary | None = None,
    batches: list[NightSummary] | None = None,
) -> LoggedNight:
    """Write the report of a night or of a replay's batches, and log it with the metrics."""
    name, summary = night.watch.name, summary or night.summary
    report = report_path(f"{name}-{'replay' if batches else 'night'}-{run.id[:8]}")
    where = {"run_id": run.id, "report": str(report), "mlflow_url": run.link}
    logged = LoggedNight(**dict(summary), **where, name=name, batches=batches)
    timeline = timeline_table([*past, *(each.on_timeline() for each in batches or [summary])])
    files = night_files(night, timeline)
    page = night_page(logged, night.watch.model, timeline, files)
    write_report(report, page)
    run.log_files(files | {"report.html": page.encode()})
    run.log(logged.metrics, {"model_version": logged.model_version})
    return logged


def _announce(run: Run, logged: LoggedNight, kind: str) -> None:
    """Name and describe a run that has counted. Until now, no list shows a status for it."""
    description = night_markdown(logged, run.report_link)
    nights.label(run, kind, run_name(logged), logged.status, bool(logged.open_alerts), description)
    create_markdown_artifact(description, "night", "The night's checks")
    # Prefect colours a run by its state alone, and a night that alerts has completed.
    name_flow_run("🔴 " * bool(logged.open_alerts) + run_name(logged))
