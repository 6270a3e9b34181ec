"""The nightly job: is the champion still calibrated?"""

from typing import Any

from prefect import flow

from calibrant.config import Config, make_config
from calibrant.tasks.running import say
from calibrant.tasks.watching import (
    act,
    exclusively,
    find_champion,
    log_night,
    night_run,
    read_arrivals,
    replay_history,
    review,
    send_alert,
    take_in,
)
from calibrant.workspace.folders import DEFAULT_CONFIG


@flow(name="reevaluate")
def reevaluate(config: str | Config | None = None) -> dict[str, Any] | None:
    """Check the champion on all the rows and outcomes that it has not seen yet.

    Args:
        config: The path of a YAML config, or the settings themselves. By default calibrant.yaml.
    """
    if config is None and not (
        DEFAULT_CONFIG.exists() and make_config(DEFAULT_CONFIG).monitor.path
    ):
        say(f"Nothing is watched. Set monitor.path in {DEFAULT_CONFIG}.")
        return None
    config = make_config(config or DEFAULT_CONFIG)
    with exclusively(config):
        watched = find_champion(config, with_history=True)
        with night_run(watched, "night") as run:
            intake = take_in(watched, read_arrivals(watched, config))
            night = act(run, watched, review(watched, intake, config))
            summary = log_night(run, watched, night)
    return send_alert(summary, config) if night.alerts else summary


@flow(name="replay")
def replay(config: Config, rows: int) -> dict[str, Any]:
    """Show what nights of that many rows would have found. It changes no history and no alias."""
    watched = find_champion(config, with_history=False)
    with night_run(watched, "replay") as run:
        return replay_history(run, watched, read_arrivals(watched, config), rows, config)
