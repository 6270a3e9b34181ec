"""This module says where a project keeps its config, reports, locks and working state."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import FileLock

from calibrant.workspace.disk import replacing

DEFAULT_CONFIG = Path("calibrant.yaml")


def state_root() -> Path:
    """Give the folder of the project's working state. Nothing in it is a result."""
    return Path.cwd() / ".calibrant"


def state_folder(name: str) -> Path:
    """Make a folder for one kind of working state."""
    root = state_root()
    (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / ".gitignore").exists():
        (root / ".gitignore").write_text("*\n")
    return root / name


def report_path(name: str) -> Path:
    """Give the path of a report in ``./reports``, and make that folder if need be."""
    folder = Path.cwd() / "reports"
    folder.mkdir(exist_ok=True)
    return folder / f"{name}.html"


def write_report(path: Path, page: str) -> Path:
    """Write an HTML page whole or not at all, and give its path."""
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def locked(name: str) -> "FileLock":
    """Give a lock that one process of this project holds at a time, and that dies with it."""
    from filelock import FileLock

    return FileLock(state_folder("locks") / f"{name}.lock")
