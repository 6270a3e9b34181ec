"""This module finds the Prefect server that a user's settings name.

Prefect reads its settings once, on import, and by then our own server's address must be among
them. So its sources are read here, in its order. A test holds the two readings equal.
"""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from calibrant.errors import InputError
from calibrant.workspace.addresses import PREFECT_TOML, has_own_prefect_toml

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
