"""Where a project keeps its config, reports, locks and state, written whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from calibrant.errors import InputError

if TYPE_CHECKING:
    from filelock import FileLock


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the place of ``path`` only if the block succeeds."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
    draft = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def disk_is_full() -> bool:
    """Check the free space, since a server that fails for lack of it cannot log why."""
    return shutil.disk_usage(Path.cwd()).free < 5 * 2**20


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
