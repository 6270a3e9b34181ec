"""What `calibrant up` runs: Prefect, the deployments and the MLflow UI."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values
from filelock import Timeout
from pydantic import BaseModel

from calibrant.errors import InputError, without_logins
from calibrant.servers.prefect_server import (
    API_URL,
    given_prefect_api,
    named_prefect_api,
    own_prefect_server,
)
from calibrant.servers.processes import HOST, Server, answers, claim_port, running
from calibrant.servers.watchdog import GRACE_SECONDS
from calibrant.workspace.addresses import addresses_file, announced, has_own_prefect_toml
from calibrant.workspace.folders import locked, state_folder


class Served(BaseModel):
    """The process that serves the deployments reports this once it is ready."""

    on_demand: str
    nightly: str
    scoring: str
    """Full names, such as ``reevaluate/nightly``."""
    default_config: Path | None
    """The on-demand deployment trains by this unless it is given another."""
    notes: list[str]


@dataclass(frozen=True)
class Stack:
    """The running servers, and their addresses without any login."""

    prefect: str
    mlflow: str
    servers: list[Server]
    served: Served
    found_by_prefect: bool
    """Whether the `prefect` command finds the server in this folder by itself."""


@contextmanager
def running_stack(configs: Sequence[Path], prefect_port: int, mlflow_port: int) -> Iterator[Stack]:
    """Serve the deployments during the block, with whichever servers the user has not named."""
    if prefect_port == mlflow_port:
        raise InputError(f"Prefect and MLflow cannot both have port {mlflow_port}.")
    with ExitStack() as stack:
        try:
            stack.enter_context(locked("up").acquire(timeout=1))
        except Timeout:
            raise InputError("`calibrant up` is already running in this folder.") from None
        # The servers of an `up` that was killed may still be on their way out.
        patience = 2 * GRACE_SECONDS if addresses_file().exists() else 0
        named, place = named_prefect_api()
        mlflow = os.environ.get("MLFLOW_TRACKING_URI", "")
        own_mlflow = not mlflow.startswith("http")
        if own_mlflow:
            mlflow = f"http://{HOST}:{claim_port(mlflow_port, '--mlflow-port', patience)}"
        servers: list[Server] = []

        def start_mlflow() -> None:
            if own_mlflow:
                servers.append(stack.enter_context(_mlflow_server(mlflow_port)))

        if given := given_prefect_api():
            os.environ[API_URL] = given
            start_mlflow()
        else:
            claim_port(prefect_port, "--prefect-port", patience)
            servers.append(stack.enter_context(own_prefect_server(prefect_port, start_mlflow)))
        api = without_logins(os.environ[API_URL])
        addresses = {"prefect": api.removesuffix("/api"), "mlflow": without_logins(mlflow)}
        has_login = api != os.environ[API_URL]
        stack.enter_context(announced(addresses, None if has_login else api))
        runner, served = stack.enter_context(_runner(configs))
        if own_mlflow:
            servers[0].wait_until(lambda: answers(f"{mlflow}/health"))
        outranked = has_own_prefect_toml() or API_URL in dotenv_values(".env")
        found = (place != API_URL and named == os.environ[API_URL]) or not (has_login or outranked)
        yield Stack(addresses["prefect"], addresses["mlflow"], [*servers, runner], served, found)


@contextmanager
def _mlflow_server(port: int) -> Iterator[Server]:
    from calibrant.tracking.store import open_store

    store = open_store()
    arguments = ["mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    if store.artifacts:
        arguments += ["--default-artifact-root", store.artifacts.as_uri(), "--no-serve-artifacts"]
    # A URI may hold a password, so it stays off the command line.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if not store.registry_uri.startswith("http"):
        settings["MLFLOW_REGISTRY_STORE_URI"] = store.registry_uri
    with running("mlflow", arguments, settings) as server:
        yield server


@contextmanager
def _runner(configs: Sequence[Path]) -> Iterator[tuple[Server, Served]]:
    settings = {"PREFECT_RUNNER_POLL_FREQUENCY": "2", "PYTHONUNBUFFERED": "1", "COLUMNS": "200"}
    ready = state_folder("logs") / "deployments.ready"
    ready.unlink(missing_ok=True)
    arguments = ["calibrant.flows.deployments", str(ready), *map(str, configs)]
    with running("deployments", arguments, settings) as runner:
        runner.wait_until(ready.exists)
        yield runner, Served.model_validate_json(ready.read_bytes())
