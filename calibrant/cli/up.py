"""The command that runs the servers and the deployments."""

import time
from contextlib import suppress
from pathlib import Path
from shlex import quote
from threading import Thread
from typing import Annotated

from typer import Option

from calibrant.cli.terminal import show, show_links, show_list, tell
from calibrant.errors import InputError
from calibrant.workspace.addresses import MLFLOW_PORT, PREFECT_PORT
from calibrant.workspace.folders import DEFAULT_CONFIG, report_path

_STATUS_SECONDS = 2


def up(
    configs: Annotated[
        list[Path] | None,
        Option(
            "--config",
            metavar="FILE",
            help="A config to watch or score by. Repeats. By default calibrant.yaml.",
        ),
    ] = None,
    prefect_port: Annotated[
        int, Option(min=1, max=65535, metavar="PORT", help="Prefect's port.")
    ] = PREFECT_PORT,
    mlflow_port: Annotated[
        int, Option(min=1, max=65535, metavar="PORT", help="MLflow's port.")
    ] = MLFLOW_PORT,
) -> None:
    """Start Prefect, the deployments and the MLflow UI, until Ctrl-C.

    \b
    Examples:
      calibrant up
      calibrant up --config loans.yaml --config churn.yaml
    """
    from calibrant.config import make_config
    from calibrant.servers.stack import running_stack

    configs = configs or [DEFAULT_CONFIG] * DEFAULT_CONFIG.exists()
    watched = [config for config in map(make_config, configs) if config.monitor.path]
    scored = [config for config in map(make_config, configs) if config.score.path]
    tell("Starting Prefect, the deployments and MLflow on 127.0.0.1 ...")
    with suppress(KeyboardInterrupt), running_stack(configs, prefect_port, mlflow_port) as stack:
        # A team's MLflow server that does not answer must not keep the schedules from starting.
        names = [config.watched for config in watched]
        (writer := Thread(target=_write_status, args=[names], daemon=True)).start()
        writer.join(_STATUS_SECONDS)
        page = report_path("status").as_uri()
        show_links({"Status": page, "Prefect": stack.prefect, "MLflow": stack.mlflow})
        for config in watched:
            show(
                f"Watching {config.watched} at '{config.monitor.cron}', {config.monitor.timezone}."
            )
        for config in scored:
            when = f"'{config.score.cron}', {config.score.timezone}"
            show(f"Scoring with {config.score.model or config.experiment} at {when}.")
        show_list(stack.served.notes, "Note:", "yellow")
        show("\nReady. In another terminal, in this folder:")
        if not stack.found_by_prefect:
            show(f"  export PREFECT_API_URL={stack.prefect}/api", wrap=False)
        served, demo = stack.served, Path("configs/demo.yaml")
        example = quote(str(served.default_config or (demo if demo.exists() else "YOUR.yaml")))
        run = "  prefect deployment run"
        show(f"{run} '{served.on_demand}' -p config={example} --watch", wrap=False)
        if watched:
            show(f"{run} '{served.nightly}' --watch", wrap=False)
        for path in (path for path in configs if watched[1:] and make_config(path).monitor.path):
            show(f"{run} '{served.nightly}' -p config={quote(str(path))} --watch", wrap=False)
        if scored:
            show(f"{run} '{served.scoring}' --watch", wrap=False)
        show("Ctrl-C stops everything.")
        while True:
            time.sleep(1)
            for server in stack.servers:
                server.check()
    tell("Stopped.")


def _write_status(expected: list[str]) -> None:
    from calibrant.tracking import nights, store

    try:
        nights.write_overview(store.open_store(), expected)
    except InputError as error:
        tell(f"The status page is not up to date. {error}")
