"""A server as a child process."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from calibrant.errors import DISK_FULL, InputError, without_logins
from calibrant.workspace.folders import disk_is_full, state_folder

HOST = "127.0.0.1"
_STARTUP_SECONDS = 180
_ERROR = re.compile(r"[\w.]*(?:Error|Exception): (.+)")


@dataclass(frozen=True)
class Server:
    """A running process with a log."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        """Raise the last error in the log if the process has stopped."""
        if self.process.poll() is None:
            return
        if disk_is_full():
            raise InputError(DISK_FULL)
        lines = self.log.read_text(errors="replace").splitlines()
        errors = [found[1] for line in lines if (found := _ERROR.match(line))]
        cause = without_logins((errors or lines or ["it gave no reason"])[-1]).rstrip(".")[:400]
        remedy = f"See {self.log}."
        if self.name.startswith("prefect"):
            remedy += " If its database is damaged or too new, delete .calibrant/prefect."
        raise InputError(f"The {self.name} process stopped: {cause}. {remedy}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Wait for a condition, as long as the process lives and for three minutes at most."""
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
    """Tell whether a request for a URL succeeds."""
    try:
        # Our own servers speak plain HTTP, and loading certificates would cost 20 ms a try.
        elsewhere = not url.startswith(f"http://{HOST}:")
        return httpx.get(url, timeout=5, trust_env=elsewhere, verify=elsewhere).is_success
    except (httpx.HTTPError, httpx.InvalidURL):
        return False


def claim_port(port: int = 0, flag: str = "", patience: float = 0) -> int:
    """Check that a port is free, or will be within ``patience`` seconds. By default find one."""
    deadline = time.monotonic() + patience
    while True:
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
        if time.monotonic() > deadline:
            raise InputError(
                f"Port {port} is taken. Stop what is using it, or choose another with {flag}."
            )
        time.sleep(0.2)
