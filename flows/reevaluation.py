"""The nightly job: is the champion still calibrated?"""

from pathlib import Path
from shlex import quote
from typing import Any

from prefect import flow

from calibrant.config import ComputeConfig, Config, make_config
from calibrant.flows.recovery import sign_run
from calibrant.monitoring.history.state import Caller
from calibrant.monitoring.intake.ledger import find_arrivals
from calibrant.monitoring.night import run_night
from calibrant.monitoring.watch import command_for
from calibrant.reporting.nights import dated_name
from calibrant.tasks.night import (
    MlflowRegistry,
    as_stages,
    begin_night,
    find_champion,
    night_run,
    replay_rows,
    tell_people,
    telling_of_failure,
    write_metrics,
)
from calibrant.tasks.task_pool import name_flow_run, say, workers
from calibrant.tracking.watched import history_key
from calibrant.workspace.folders import DEFAULT_CONFIG, locked
from calibrant.workspace.process_identity import process_identity


@flow(name="reevaluate", on_running=[sign_run])
def reevaluate(
    config: str | list[str] | Config | None = None,
    restart: bool = False,
    caller: Caller | None = None,
) -> dict[str, Any] | None:
    """Check the champion on all the rows and outcomes that it has not seen yet.

    Args:
        config: The path of a YAML config, several of them, or the settings themselves. By default
            calibrant.yaml.
        restart: Set the model's history aside, and start a new one.
        caller: Set by `calibrant monitor`, so that advice can repeat its command.
    """
    if isinstance(config, list):
        states = [reevaluate(each, restart, return_state=True) for each in config]
        return {path: state.result() for path, state in zip(config, states, strict=True)}
    if not isinstance(config, Config):
        path = Path(config or DEFAULT_CONFIG)
        with telling_of_failure(str(path.resolve())):
            if config is None and not (path.exists() and make_config(path).monitor.path):
                say(f"Nothing is watched. Set monitor.path in {DEFAULT_CONFIG}.")
                return None
            config = make_config(path)
        command = f"calibrant monitor --config {quote(str(path))}"
        caller = Caller(command=command, config_file=str(path.resolve()))
    caller = (caller or Caller(command=command_for(config))).model_copy(
        update={
            "reference": config.watched,
            "webhook_env": config.monitor.webhook_env,
            "process": process_identity(),
        }
    )
    name_flow_run(dated_name("unfinished", config.watched))
    with locked(f"night-{history_key(config.watched)}"), telling_of_failure(config):
        return _night(config, restart, caller)


def _night(config: Config, restart: bool, caller: Caller) -> dict[str, Any]:
    watched = find_champion(config)
    with workers(ComputeConfig()) as (_, pool), night_run(watched, "night") as run:
        watch = pool.run(begin_night, watched, config, restart, caller)
        registry = MlflowRegistry(watched, run)
        run_night(watch, find_arrivals(watch), registry, as_stages(pool))
        night = pool.run(tell_people, registry, watch)
        if url := config.monitor.metrics_output:
            pool.run(write_metrics, night, url, config.monitor.metrics_table)
        return night.document()


@flow(name="replay")
def replay(config: Config, rows: int) -> dict[str, Any]:
    """Show what nights of that many rows would have found. It changes no history and no alias."""
    watched = find_champion(config)
    with night_run(watched, "replay") as run:
        return replay_rows(run, watched, rows, config).document()
