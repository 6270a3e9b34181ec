"""A night's run in MLflow, its messages and failures, and the overview of all watched models."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from calibrant.config import Config, MonitorConfig
from calibrant.errors import InputError
from calibrant.evaluation.summary import CandidateSummary
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.alerts import accept
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.state import Message, State
from calibrant.monitoring.messages import deliver, record_failure
from calibrant.monitoring.status import Overview, status_of
from calibrant.monitoring.watch import days
from calibrant.reporting.nights import dated_name, status_page
from calibrant.reporting.style import GREY, RAISES
from calibrant.reporting.text import escaped
from calibrant.tracking import registry
from calibrant.tracking.history import open_history
from calibrant.tracking.mlflow_models import log_model
from calibrant.tracking.runs import DESCRIPTION, Run, find_run, open_run
from calibrant.tracking.store import Store, open_store
from calibrant.tracking.views import describe_latest, on_any_host, save_nights, save_ranking
from calibrant.tracking.watched import COMPARISON, Owner, Watched, history_key, watched_states
from calibrant.workspace.folders import locked, report_path, write_report

_GREEN = "#009E73"
Emit = Callable[[str, Message], object]
"""Given a model's name and a message, make an event of it."""


def label(
    run: Run, kind: str, name: str, status: str, has_alert: bool = False, description: str = ""
) -> None:
    """Show a run's status by its name and colour, and a night's also atop its experiment."""
    colour = RAISES if has_alert else _GREEN if status == "ok" else GREY
    tags = {"status": status, "mlflow.runName": name, "mlflow.runColor": colour}
    run.log(tags=tags | {DESCRIPTION: description})
    if kind == "night":
        title, link = ("Report", run.report_link) if description else ("Run", run.link)
        links = f"[{title}]({on_any_host(link)}) · [All nights]({on_any_host(save_nights(run))})"
        describe_latest(run, "night", f"{'🔴 ' * has_alert}{escaped(name)}. {links}", first=True)


def log_rivals(run: Run, candidates: Sequence[CandidateSummary]) -> None:
    """Log each candidate's metrics on tonight's outcomes."""
    for each in candidates:
        with run.child(each.name, "rescored") as child:
            tags = {"verdict": each.verdict}
            child.log({"rank": each.rank} | each.metrics, tags=tags)
    if candidates:
        save_ranking(run, "Candidates on the latest outcomes", "rescored")


def log_challenger(run: Run, watched: Watched, model: CalibratedModel, detail: str) -> str:
    """Register a challenger that was built tonight, as yet with no alias, and give its version."""
    with run.child(model.name, "challenger") as child:
        origin = f"version {watched.champion.number}, made to {model.provenance.origin}"
        card = escaped(f"{model.name}: {origin}. {detail}")
        child.log(tags={DESCRIPTION: card, COMPARISON: watched.comparison or ""})
        log_model(child, model)
    return registry.new_version(run.store, watched.owner.name, child.id)


def send_messages(
    store: Store, name: str, history: History, webhook_env: str, emit: Emit | None
) -> list[str]:
    """Send the outbox, tag each night's run with what became of its message, and note failures."""
    state, notes = history.state, []
    before = [each.model_copy() for each in state.outbox]
    for message in state.outbox:
        if emit and not message.emitted:
            emit(name, message)
            message.emitted = True
    for message, problem in deliver(state, os.environ.get(webhook_env)):
        notes += [f"The alert did not reach the webhook: {problem}."] if problem else []
        outcome = notes[-1] if problem else f"delivered {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        if (run := find_run(store, message.run_id)) and run.info.lifecycle_stage == "active":
            store.client.set_tag(run.info.run_id, "webhook", outcome)
    if state.outbox != before:
        history.save()
    return notes


def report_failure(config: Config | str, cause: str, emit: Emit | None = None) -> None:
    """Record a failed night, and tell people. A config that cannot be read is given by its path."""
    is_path, now = isinstance(config, str), datetime.now(UTC)
    name, settings = (
        (config, MonitorConfig()) if isinstance(config, str) else (config.watched, config.monitor)
    )
    try:
        store = open_store(create=False)
        if is_path:
            states = watched_states(store, now).items()
            name, caller = next((n, s.caller) for n, s in states if s.caller.config_file == config)
            settings = MonitorConfig(webhook_env=caller.webhook_env)
        owner = Owner.of(store, name)
        history = open_history(store, owner.history_run or "")
        record_failure(history.state, owner.name, cause, now, settings.reminder_days)
        history.save()
    except Exception as error:  # There is no history, or it failed. That leaves the message.
        if not isinstance(error, InputError | StopIteration):
            logging.getLogger(__name__).exception("The failed night could not be recorded.")
        record_failure(state := State(), name, cause, now, settings.reminder_days)
        if emit:
            emit(name, state.outbox[0])
        list(deliver(state, os.environ.get(settings.webhook_env)))
        return
    send_messages(store, owner.name, history, settings.webhook_env, emit)
    if is_path:  # It never had a run.
        with open_run(store, owner.name, "night") as run:
            label(run, "night", dated_name("FAILED", owner.name), "failed", True)
            run.log(tags={DESCRIPTION: escaped(cause)})
    write_overview(store)


def write_overview(store: Store, expected: Sequence[str] = ()) -> Overview:
    """Describe the watched models, and those ``expected`` to be, and rewrite their page."""
    now, models = datetime.now(UTC), []
    states = {name: State() for name in expected} | watched_states(store, now)
    for name, state in states.items():
        aliases = {}
        with suppress(InputError):  # One that is expected may not be trained yet.
            aliases = registry.aliases(store, name) if registry.name_in(name) == name else {}
        champion, challenger = aliases.get(registry.CHAMPION), aliases.get(registry.CHALLENGER)
        challenger = None if challenger == champion else challenger
        models.append(status_of(name, state, champion or state.champion, challenger, now))
    models.sort(key=lambda model: (not model.open_alerts, model.name))
    overview = Overview(at=now, models=models, page=str(report_path("status")))
    write_report(Path(overview.page), status_page(overview))
    return overview


def accept_changes(store: Store, reference: str) -> list[str]:
    """Accept a model's open drift, and name the alerts that this closes."""
    with locked(f"night-{history_key(reference)}"):
        if not (run_id := Owner.of(store, reference).history_run):
            raise InputError(f"{reference} has had no night yet, so there is nothing to accept.")
        history = open_history(store, run_id)
        closed = accept(history.state, days(datetime.now(UTC)))
        history.save()
    write_overview(store)
    return closed
