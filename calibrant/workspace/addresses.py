"""Where the servers of `calibrant up` are, for other commands."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from calibrant.workspace.folders import locked, replacing, state_root

PREFECT_PORT, MLFLOW_PORT = 4200, 5000
PREFECT_TOML = Path("prefect.toml")
_OUR_MARK = "# Written by `calibrant up`, which removes it again.\n"


def addresses_file() -> Path:
    """Give the file in which `calibrant up` tells other commands its addresses."""
    return state_root() / "addresses.json"


def served_addresses() -> dict[str, str]:
    """Read the running servers' addresses by name. There are none unless `up` is running."""
    if addresses_file().exists():
        try:
            with locked("up").acquire(timeout=0):
                withdraw_addresses()  # A killed `up` has left them.
        except OSError:  # The lock's Timeout is one.
            with suppress(FileNotFoundError):
                return json.loads(addresses_file().read_bytes())
    return {}


@contextmanager
def announced(addresses: dict[str, str], prefect_api: str | None) -> Iterator[None]:
    """Write the addresses for our commands, and ``prefect.toml`` for Prefect's, during the block.

    A user's own ``prefect.toml`` is left alone.
    """
    texts = {addresses_file(): json.dumps(addresses)}
    if prefect_api and not has_own_prefect_toml():
        texts[PREFECT_TOML] = (
            f"{_OUR_MARK}api.url = {json.dumps(prefect_api)}\n"
            "cloud.enable_orchestration_telemetry = false\n"
            "server.analytics_enabled = false\n"
        )
    try:
        for path, text in texts.items():
            with replacing(path) as draft:
                draft.write_text(text)
        yield
    finally:
        withdraw_addresses()


def withdraw_addresses() -> None:
    """Remove what `announced` wrote."""
    if not has_own_prefect_toml():
        PREFECT_TOML.unlink(missing_ok=True)
    addresses_file().unlink(missing_ok=True)


def has_own_prefect_toml() -> bool:
    """Tell whether the folder has a ``prefect.toml`` that the user wrote."""
    return PREFECT_TOML.exists() and not PREFECT_TOML.read_bytes().startswith(_OUR_MARK.encode())


def mlflow_address() -> str:
    """Give the address that the MLflow UI has now, or will have by default."""
    return served_addresses().get("mlflow", f"http://127.0.0.1:{MLFLOW_PORT}")
