"""This module writes a file whole or not at all, and notices a full disk."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from calibrant.errors import InputError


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
