"""A name for a process, by which a later one can tell whether it was killed."""

import socket

import psutil

PROCESS_KEY = "calibrant.process"
"""Runs in MLflow and in Prefect record their process under this key."""


def process_identity(pid: int | None = None) -> str:
    """Identify a process, by default this one, by its host, id and start, since ids are reused."""
    process = psutil.Process(pid)
    return f"{socket.gethostname()} {process.pid} {process.create_time() - psutil.boot_time():.1f}"


def has_ended(identity: str) -> bool:
    """Tell whether a process is known to be gone. Of another machine's, nothing is known."""
    if not identity.startswith(f"{socket.gethostname()} "):
        return False
    pid = int(identity.split()[-2])
    try:
        zombie = psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return zombie or process_identity(pid) != identity
    except psutil.NoSuchProcess:
        return True
