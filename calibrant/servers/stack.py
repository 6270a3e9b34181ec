"""What `calibrant up` runs: Prefect, the deployments and the MLflow UI."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from calibrant.errors import InputError
from calibrant.servers.orchestration import prefect_server
from calibrant.servers.processes import HOST, Server, answers, claim_port, running
from calibrant.workspace.addresses import addresses_file
from calibrant.workspace.disk import replacing
from calibrant.workspace.folders import locked, state_folder

_OUR_MARK = "# Written by `calibrant up`, which removes it again.\n"


@dataclass(frozen=True)
class Stack:
    prefect: str
    mlflow: str
    servers: list[Server]
    found_by_prefect: bool
    """Whether the `prefect` command finds the server in this folder without being told."""


@contextmanager
def running_stack(configs: Sequence[Path], prefect_port: int, mlflow_port: int) -> Iterator[Stack]:
    own_prefect = not os.environ.get("PREFECT_API_URL")
    own_mlflow = not os.environ.get("MLFLOW_TRACKING_URI", "").startswith("http")
    if own_prefect:
        claim_port(prefect_port, "--prefect-port")
    if own_mlflow:
        claim_port(mlflow_port, "--mlflow-port")
    if prefect_port == mlflow_port:
        raise InputError(f"Prefect and MLflow cannot both have port {mlflow_port}.")
    with ExitStack() as stack:
        try:
            stack.enter_context(locked("up").acquire(timeout=0))
        except Timeout:
            raise InputError("`calibrant up` is already running in this folder.") from None
        servers: list[Server] = []
        mlflow = f"http://{HOST}:{mlflow_port}" if own_mlflow else os.environ["MLFLOW_TRACKING_URI"]

        def start_mlflow() -> None:
            if own_mlflow:
                servers.append(stack.enter_context(_mlflow_server(mlflow_port)))

        servers += filter(None, [stack.enter_context(prefect_server(prefect_port, start_mlflow))])
        api = os.environ["PREFECT_API_URL"]
        addresses = {"prefect": api.removesuffix("/api"), "mlflow": mlflow}
        stack.enter_context(_written(addresses_file(), json.dumps(addresses)))
        found = stack.enter_context(_prefect_settings(api))
        runner = stack.enter_context(_runner(configs))
        if own_mlflow:
            servers[0].wait_until(lambda: answers(f"{mlflow}/health"))
        yield Stack(addresses["prefect"], mlflow, [*servers, runner], found)


@contextmanager
def _mlflow_server(port: int) -> Iterator[Server]:
    from calibrant.tracking.store import open_store

    store = open_store()
    arguments = ["mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    if store.artifacts:
        arguments += ["--default-artifact-root", store.artifacts.as_uri(), "--no-serve-artifacts"]
    # The URI may hold a password, so it stays off the command line.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with running("mlflow", arguments, settings) as server:
        yield server


@contextmanager
def _runner(configs: Sequence[Path]) -> Iterator[Server]:
    settings = {"PREFECT_RUNNER_POLL_FREQUENCY": "2", "PYTHONUNBUFFERED": "1", "COLUMNS": "200"}
    ready = state_folder("logs") / "deployments.ready"
    ready.unlink(missing_ok=True)
    arguments = ["calibrant.flows.deployments", str(ready), *map(str, configs)]
    with running("deployments", arguments, settings) as runner:
        runner.wait_until(ready.exists)
        yield runner


@contextmanager
def _prefect_settings(api: str) -> Iterator[bool]:
    """Prefect reads ``prefect.toml`` in the working folder. A user's own is left alone."""
    path = Path.cwd() / "prefect.toml"
    if path.exists() and not path.read_text(errors="replace").startswith(_OUR_MARK):
        yield False
        return
    settings = (
        f'api.url = "{api}"\n'
        "cloud.enable_orchestration_telemetry = false\n"
        "server.analytics_enabled = false\n"
    )
    with _written(path, _OUR_MARK + settings):
        yield True


@contextmanager
def _written(path: Path, text: str) -> Iterator[None]:
    with replacing(path) as draft:
        draft.write_text(text)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
