"""A server as a child process."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from calibrant.errors import DISK_FULL, InputError
from calibrant.workspace.disk import disk_is_full
from calibrant.workspace.folders import state_folder

HOST = "127.0.0.1"
_STARTUP_SECONDS = 180


@dataclass(frozen=True)
class Server:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            if disk_is_full():
                raise InputError(DISK_FULL)
            last = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
            raise InputError(f"The {self.name} process stopped. The end of {self.log}:\n{last}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise InputError(f"The {self.name} process did not start in time. See {self.log}.")
            time.sleep(0.1)


@contextmanager
def running(
    name: str, arguments: list[str], environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Run ``python -m`` with the arguments for as long as the block lasts."""
    log = state_folder("logs") / f"{name}.log"
    # -P keeps a user's own flows.py or mlflow.py in the working folder from being imported.
    python = [sys.executable, "-P", "-m"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*python, "calibrant.servers.watchdog", *python, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            start_new_session=True,  # Ctrl-C reaches us alone, and we stop the servers in order.
        )
    try:
        yield Server(name, process, log)
    finally:
        process.communicate()


def answers(url: str) -> bool:
    try:
        local = httpx.URL(url).host == HOST
        return httpx.get(url, timeout=5, trust_env=not local, verify=not local).is_success
    except (httpx.HTTPError, httpx.InvalidURL):
        return False


def claim_port(port: int = 0, flag: str = "") -> int:
    """Check that a port is free, or find one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            raise InputError(
                f"Port {port} is taken. Stop what is using it, or choose another with {flag}."
            ) from None
        return probe.getsockname()[1]
