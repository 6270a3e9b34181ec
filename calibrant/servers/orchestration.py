"""Finding a Prefect server for a command, or starting one. Use this before importing Prefect."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import httpx

from calibrant.errors import InputError
from calibrant.servers.processes import HOST, Server, answers, claim_port, running
from calibrant.workspace.addresses import served_addresses
from calibrant.workspace.folders import locked, state_folder

_TEMPORARY = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


@contextmanager
def prefect_server(
    port: int | None = None, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[Server | None]:
    """Point ``PREFECT_API_URL`` at a server: the user's, that of `calibrant up`, or a new one.

    A new one has a UI only if it is given a ``port``. ``meanwhile`` runs while it starts.
    """
    if given := os.environ.get("PREFECT_API_URL"):
        _check_reachable(given)
        meanwhile()
        yield None
        return
    os.environ.setdefault("PREFECT_HOME", str(state_folder("prefect")))
    served = served_addresses().get("prefect")
    if port is None and served and answers(f"{served}/api/health"):
        os.environ["PREFECT_API_URL"] = f"{served}/api"
        meanwhile()
        yield None
        return
    with ExitStack() as stack:
        with locked("prefect"):  # Two servers that make the database at once both fail.
            chosen = port or claim_port()
            api = os.environ["PREFECT_API_URL"] = f"http://{HOST}:{chosen}/api"
            arguments = ["calibrant.servers.prefect_api", str(chosen)]
            settings = {"PREFECT__SERVER_FINAL": "1"} | (_with_ui(api) if port else _TEMPORARY)
            server = stack.enter_context(
                running("prefect" if port else "prefect-temporary", arguments, settings)
            )
            meanwhile()
            server.wait_until(lambda: answers(f"{api}/health"))
        yield server


def _with_ui(api: str) -> dict[str, str]:
    return {
        "PREFECT_SERVER_UI_API_URL": api,
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Prefect copies its UI on start, by default into an install that may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(state_folder("prefect-ui")),
    }


def _check_reachable(api: str) -> None:
    """Any answer will do: the server may want a login that only Prefect's client has."""
    try:
        httpx.get(f"{api.rstrip('/')}/health", timeout=10, verify=False)
    except (httpx.HTTPError, httpx.InvalidURL):
        raise InputError(
            "No Prefect server answers at PREFECT_API_URL. Start it, or unset the variable."
        ) from None
