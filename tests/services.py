"""Real servers and processes for tests, all on 127.0.0.1."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from calibrant.servers.processes import HOST, claim_port
from calibrant.servers.tether import end_with_children

BIN = Path(sys.executable).parent
PASSWORD = "s3cret:/@word"


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def fresh_environment():
    """That of a user's new terminal: the virtual environment, and no word of any server."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "MLFLOW_"))}
    return kept | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


@contextmanager
def started(command, log, **options):
    """A process that is gone after the block, with its children."""
    with log.open("w") as output:
        options = {"stdout": output, "stderr": subprocess.STDOUT} | options
        process = psutil.Popen([str(part) for part in command], **options)
    try:
        yield process
    finally:
        end_with_children(process)


@contextmanager
def postgres_server():
    """The port of a new server, whose user ``postgres`` has `PASSWORD`."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default="")
    programs = Path(found or missing("PostgreSQL")).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = claim_port()
        run("initdb", "-U", "postgres", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-F -h {HOST} -p {port} -k {folder}", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()
