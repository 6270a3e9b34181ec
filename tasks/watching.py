"""The steps of a night."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from calibrant.config import Config
from calibrant.data.reading import read_tables
from calibrant.data.table import Table
from calibrant.errors import InputError
from calibrant.monitoring.intake import Intake
from calibrant.monitoring.night import Night, review_night
from calibrant.monitoring.replay import replay
from calibrant.monitoring.webhook import post_alert
from calibrant.reporting.nights import Summary, alert_text, night_files, night_markdown, night_page
from calibrant.reporting.text import escaped
from calibrant.reporting.timeline import timeline_table
from calibrant.tasks.running import say, step
from calibrant.tracking import nights, registry
from calibrant.tracking.nights import Watched
from calibrant.tracking.runs import DESCRIPTION, Run, open_run
from calibrant.tracking.store import open_store
from calibrant.workspace.folders import locked, report_path, write_report


@dataclass(frozen=True, eq=False)
class Arrivals:
    rows: list[Table]
    outcomes: list[Table]
    unreadable: list[str]


@contextmanager
def exclusively(config: Config) -> Iterator[None]:
    """A night that another process is still in is waited for, or both would count its rows."""
    with locked(f"night-{nights.history_key(config.watched)}"):
        yield


@contextmanager
def night_run(watched: Watched, kind: str) -> Iterator[Run]:
    with open_run(watched.store, watched.name, kind) as run:
        yield run


@step("load the champion and its history")
def find_champion(config: Config, with_history: bool) -> Watched:
    return nights.find_watched(open_store(create=False), config.watched, with_history)


@step("read the new data")
def read_arrivals(watched: Watched, config: Config) -> Arrivals:
    model, settings = watched.champion.model, config.monitor
    if not settings.path and not settings.outcomes:
        raise InputError("Name the new data, or set monitor.path in the config.")
    expected = [*model.schema.names, model.schema.id or "", model.target.name]
    unreadable: list[str] = []
    rows, outcomes = (
        read_tables(model.schema.reading(config.data, path, query), expected, unreadable)
        if path
        else []
        for path, query in (
            (settings.path, settings.query),
            (settings.outcomes, settings.outcomes_query),
        )
    )
    return Arrivals(rows, outcomes, unreadable)


@step("score the rows not yet seen")
def take_in(watched: Watched, arrivals: Arrivals) -> Intake:
    intake = Intake(watched.history, watched.champion, faults=list(arrivals.unreadable))
    intake.add_rows(arrivals.rows)
    intake.add_late_outcomes(arrivals.outcomes)
    return intake


@step("run the checks")
def review(watched: Watched, intake: Intake, config: Config) -> Night:
    if not watched.follows_champion:  # There is no alias for a challenger to take over.
        config = config.model_copy(
            update={"monitor": config.monitor.model_copy(update={"challenger": "none"})}
        )
    return review_night(watched.history, intake, watched.challenger, watched.rivals, config)


@step("act on the challenger")
def act(run: Run, watched: Watched, night: Night) -> Night:
    if night.duel is None:
        return night
    version = night.duel.version or nights.log_challenger(
        run, watched, night.duel.challenger, night.duel.detail
    )
    night = replace(night, duel=replace(night.duel, version=version))
    # Somebody may have moved the alias since this night began, and their choice stands.
    unmoved = (
        registry.aliases(watched.store, watched.name).get(registry.CHAMPION)
        == watched.champion.number
    )
    if night.promote and unmoved and night.duel:
        registry.promote(watched.store, watched.name, version, f"Automatic. {night.duel.detail}")
    return replace(night, promote=night.promote and unmoved)


@step("log the night")
def log_night(run: Run, watched: Watched, night: Night) -> Summary:
    summary = night.summary()
    nights.log_history(run, watched, night, summary)
    nights.log_rivals(run, night)
    title = f"{watched.name}, night {len(watched.summaries) + 1}"
    return _publish(run, watched, title, night, summary, [*watched.summaries, summary])


@step("replay the history")
def replay_history(
    run: Run, watched: Watched, arrivals: Arrivals, rows: int, config: Config
) -> Summary:
    if arrivals.unreadable or not arrivals.rows:
        raise InputError(" ".join(arrivals.unreadable) or "There are no rows to replay.")
    batches, shown = [], None
    for number, night in enumerate(
        replay(watched.champion, arrivals.rows, arrivals.outcomes, rows, config), 1
    ):
        batches.append({"batch": number} | night.summary())
        say(f"Batch {number}: {night.status}")
        # The whole is told by its last alert, or else by its last batch that could be judged.
        if shown is None or _weight(night) >= _weight(shown[0]):
            shown = night, batches[-1]
    assert shown is not None
    title = f"{watched.name}, a replay of {arrivals.rows[0].origin}"
    return _publish(run, watched, title, shown[0], shown[1] | {"batches": batches}, batches)


def _weight(night: Night) -> int:
    return {"alert": 2, "ok": 1}.get(night.status, 0)


def _publish(
    run: Run, watched: Watched, title: str, night: Night, summary: Summary, past: list[Summary]
) -> Summary:
    timeline = timeline_table(past)
    files = night_files(night.champion.model, night.assessment, night.drift, timeline)
    page = night_page(title, summary, timeline, files)
    run.log_files(files | {"report.html": page.encode()})
    description = f"{escaped(title)}\n\n{night_markdown(summary)}"
    run.log(
        summary["metrics"],
        {"model_version": night.champion.number},
        {"status": night.status, DESCRIPTION: description},
    )
    create_markdown_artifact(description, "night", "The night's checks")
    report = write_report(
        report_path(f"{watched.name}-{'replay' if 'batches' in summary else 'night'}-{run.id[:8]}"),
        page,
    )
    return (
        {"name": watched.name, "run_id": run.id}
        | summary
        | {"report": str(report), "mlflow_url": run.link}
    )


@step("send the alert")
def send_alert(summary: Summary, config: Config) -> Summary:
    text = f"{alert_text(summary['name'], summary)}\n{summary['mlflow_url']}"
    resource = {
        "prefect.resource.id": f"calibrant.model.{summary['name']}",
        "prefect.resource.name": summary["name"],
    }
    emit_event(
        "calibrant.alert",
        resource,
        payload={"text": text, "advice": summary["advice"], "run_id": summary["run_id"]},
    )
    address = os.environ.get(config.monitor.webhook_env)
    if address and (problem := post_alert(address, text)):
        note = f"The alert did not reach the webhook: {problem}."
        say(note)
        return summary | {"notes": [*summary["notes"], note]}
    return summary
