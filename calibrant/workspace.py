"""Where a project keeps its files, and the environment that its libraries run in."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from calibrant.errors import InputError

PREFECT_PORT, MLFLOW_PORT = 4200, 5000
DEFAULT_CONFIG = Path("calibrant.yaml")

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",  # About half a minute; MLflow's own default is four.
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PYTHONWARNINGS": "ignore:resource_tracker",  # joblib tells of all that it tidies after Ctrl-C.
}


def switch_telemetry_off() -> None:
    """All that loading a model changes in a user's process. Call it before importing MLflow."""
    os.environ.update(_NO_TELEMETRY)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def prepare_environment() -> None:
    """For commands and flows: also no chatter. Call it before importing MLflow or Prefect."""
    switch_telemetry_off()
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def state_folder(name: str) -> Path:
    """A folder of working state under ``./.calibrant``. Nothing in it is a result."""
    root = Path.cwd() / ".calibrant"
    (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / ".gitignore").exists():
        (root / ".gitignore").write_text("*\n")
    return root / name


def write_report(name: str, page: str) -> Path:
    path = Path.cwd() / "reports" / f"{name}.html"
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of ``path`` only if the block succeeds."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
    draft = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def disk_is_full() -> bool:
    """For failures that cannot say so: a server's log is on the same disk."""
    return shutil.disk_usage(Path.cwd()).free < 5 * 2**20


def locked(name: str) -> FileLock:
    """Held by one process of this project at a time, and freed when a process dies."""
    return FileLock(state_folder("locks") / f"{name}.lock")


def addresses_file() -> Path:
    """Where `calibrant up` tells other commands the addresses of its servers."""
    return Path.cwd() / ".calibrant" / "addresses.json"


def served_addresses() -> dict[str, str]:
    try:
        return json.loads(addresses_file().read_bytes())
    except FileNotFoundError:
        return {}


def mlflow_address() -> str:
    return served_addresses().get("mlflow", f"http://127.0.0.1:{MLFLOW_PORT}")
