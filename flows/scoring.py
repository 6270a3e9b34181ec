"""Scheduled scoring: the champion's scores for the current rows, in a table or a file."""

from datetime import date
from typing import Any

from prefect import flow

from calibrant.config import Config, make_config
from calibrant.data.writer import Destination
from calibrant.decisions.answers import Request
from calibrant.errors import InputError, counted
from calibrant.flows.recovery import sign_run
from calibrant.serving.batches import Scoring
from calibrant.tasks.task_pool import name_flow_run, say
from calibrant.tracking.model_sources import open_version
from calibrant.workspace.folders import DEFAULT_CONFIG


@flow(name="score", on_running=[sign_run])
def score(config: str | Config = DEFAULT_CONFIG.name) -> dict[str, Any]:
    """Score the rows that the config's `score` section names, and write all scores or none.

    Args:
        config: The path of a YAML config, or the settings themselves.
    """
    config = make_config(config)
    if not (settings := config.score).path or not settings.output:
        raise InputError("There is nothing to score. Set score.path and score.output.")
    summary = Scoring(
        *open_version(settings.model or config.experiment),
        make_config(config, {"data.path": settings.path, "data.query": settings.query}),
        Request(reasons=settings.reasons),
        Destination(settings.output, settings.table, scheduled=True),
    ).run()
    for sentence in (*summary.sentences(), *summary.notes):
        say(sentence)
    rows = counted(summary.rows, "row")
    name_flow_run(f"{summary.model} {date.today()} {rows} by version {summary.model_version}")
    return summary.document()
