"""The Prefect server of a command: the one that the user's settings name, or a new one.

Prefect reads its settings once, on import, and by then our own server's address must be among
them. So its sources are read here, in its order. A test holds the two readings equal.
"""

import os
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
from dotenv import dotenv_values

from calibrant.errors import InputError, without_logins
from calibrant.servers.faults import is_untrusted
from calibrant.servers.processes import HOST, Server, answers, claim_port, running
from calibrant.workspace.addresses import PREFECT_TOML, has_own_prefect_toml, served_addresses
from calibrant.workspace.folders import locked, state_folder

API_URL = "PREFECT_API_URL"


def named_prefect_api() -> tuple[str, str]:
    """Give the API's URL, which is empty if none is named, and where it was found."""
    return next(((url, place) for url, place in _sources() if url is not None), ("", ""))


def _sources() -> Iterator[tuple[str | None, str]]:
    yield os.environ.get(API_URL), API_URL
    dotenv = dotenv_values(".env")
    yield dotenv.get(API_URL), ".env"
    own = _read(PREFECT_TOML) if has_own_prefect_toml() else {}
    yield own.get("api", {}).get("url"), PREFECT_TOML.name
    project = _read(Path("pyproject.toml")).get("tool", {}).get("prefect", {})
    yield project.get("api", {}).get("url"), "pyproject.toml"
    profiles = _read(
        Path(
            (dotenv | os.environ).get("PREFECT_PROFILES_PATH")
            or (project | own).get("profiles_path")
            or Path(os.environ.get("PREFECT_HOME") or "~/.prefect", "profiles.toml").expanduser()
        )
    )
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    yield profiles.get("profiles", {}).get(active, {}).get(API_URL), f"the profile {active!r}"


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{path}, which Prefect reads, is not valid TOML: {error}.") from None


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
        if httpx.get(f"{api.rstrip('/')}/health", timeout=10).status_code < 502:
            return api
    except httpx.HTTPError as error:
        if is_untrusted(error):
            return api  # Prefect's client has its own settings for certificates.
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
