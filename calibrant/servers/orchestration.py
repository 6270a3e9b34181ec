"""This module finds a Prefect server for a command, or starts one. It must precede Prefect."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import httpx

from calibrant.errors import InputError, without_logins
from calibrant.servers.discovery import API_URL, named_prefect_api
from calibrant.servers.processes import HOST, Server, answers, claim_port, running
from calibrant.workspace.addresses import served_addresses
from calibrant.workspace.folders import locked, state_folder

_TEMPORARY = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


def given_prefect_api() -> str | None:
    """Give the server that the user's settings name, and refuse one that does not answer.

    A settings file often names a server on this machine that is not running. That counts as none.
    """
    api, place = named_prefect_api()
    if not api:
        return None
    try:
        # Any answer but a gateway's will do: the server may want a login that Prefect's client has.
        if httpx.get(f"{api.rstrip('/')}/health", timeout=10, verify=False).status_code < 502:
            return api
    except httpx.HTTPError:
        if place != API_URL and httpx.URL(api).host in (HOST, "localhost"):
            return None
    except httpx.InvalidURL:
        pass
    raise InputError(
        f"No Prefect server answers at {without_logins(api)}, which {place} names. "
        f"Start it, or set {API_URL} to nothing to have Calibrant start its own."
    )


@contextmanager
def prefect_server(meanwhile: Callable[[], object]) -> Iterator[None]:
    """Point ``PREFECT_API_URL`` at a server: the user's, that of `calibrant up`, or a new one.

    ``meanwhile`` runs while a new one starts, and else at once.
    """
    served = served_addresses().get("prefect")
    api = given_prefect_api()
    if not api and served and answers(f"{served}/api/health"):
        api = f"{served}/api"
        os.environ.setdefault("PREFECT_HOME", str(state_folder("prefect")))
    if api:
        os.environ[API_URL] = api
        meanwhile()
        yield
    else:
        with own_prefect_server(None, meanwhile):
            yield


@contextmanager
def own_prefect_server(port: int | None, meanwhile: Callable[[], object]) -> Iterator[Server]:
    """Run a server on the project's database. Only with a ``port`` has it a UI and a scheduler."""
    os.environ.setdefault("PREFECT_HOME", str(state_folder("prefect")))
    with ExitStack() as stack:
        with locked("prefect"):  # Two servers that migrate the database at once both fail.
            chosen = port or claim_port()
            api = os.environ[API_URL] = f"http://{HOST}:{chosen}/api"
            arguments = ["calibrant.servers.prefect_api", str(chosen)]
            settings = {"PREFECT__SERVER_FINAL": "1"} | (_with_ui(api) if port else _TEMPORARY)
            name = "prefect" if port else "prefect-temporary"
            server = stack.enter_context(running(name, arguments, settings))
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
