"""Real servers and processes for tests, all on 127.0.0.1."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from calibrant.servers.processes import HOST, answers, claim_port
from calibrant.servers.watchdog import end_with_children

BIN = Path(sys.executable).parent
PASSWORD = "s3cret:/@word"
ONE_CORE = {"OMP_NUM_THREADS": "1"}
"""For a job in a process of its own, since other tests have the other cores."""


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def fresh_environment():
    """That of a user's new terminal: the virtual environment, and no word of any server."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "MLFLOW_"))}
    kept["PREFECT_PROFILES_PATH"] = "no-profiles.toml"  # The developer's may name a server.
    return kept | ONE_CORE | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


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
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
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
def s3_server(log):
    """The environment in which ``s3://`` is a new server on this machine, with made-up keys."""
    port = claim_port()
    with started([BIN / "moto_server", "-H", HOST, "-p", port], log):
        wait_for(lambda: answers(f"http://{HOST}:{port}/"))
        yield {
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{port}",
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


@contextmanager
def webhook_server(*statuses, retry_after=0):
    """Its address, and the bodies that came. It answers with each status in turn, None never."""
    received, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            if (status := statuses[len(received) - 1]) is None:
                over.wait()
            else:
                self.send_response_only(status)
                self.send_header("Retry-After", retry_after)
                self.end_headers()

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/secret", received
        finally:
            over.set()
            server.shutdown()


@contextmanager
def mlflow_server(store, folder, port, admin_password=None):
    """A tracking server that keeps the artifacts itself. It is not waited for."""
    command = [BIN / "mlflow", "server", "--host", HOST, "--port", port, "--workers", 1]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if admin_password:
        command += ["--app-name", "basic-auth"]
        (folder / "auth.ini").write_text(
            "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///auth.db\n"
            f"admin_username = admin\nadmin_password = {admin_password}\n"
            "auth_cache_ttl_seconds = 600\n"
        )
        environment |= {
            "MLFLOW_AUTH_CONFIG_PATH": "auth.ini",
            "MLFLOW_FLASK_SERVER_SECRET_KEY": "k",
        }
    with started(command, folder / "mlflow.log", cwd=folder, env=environment):
        yield


@contextmanager
def calibrant_up(folder, *arguments, **environment):
    """`calibrant up` in a folder. Gives its process, and a function that waits for its output."""
    log = folder / "up.log"
    command = [BIN / "calibrant", "up", *arguments]
    with started(command, log, cwd=folder, env=fresh_environment() | environment) as process:

        def output():
            wait_for(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            return log.read_text()

        yield process, output


def start_run(api, deployment, **parameters):
    """Submit a run as Prefect's UI does, and give a function that reads its state."""
    found = httpx.get(f"{api}/deployments/name/{deployment}", timeout=60).json()
    address = f"{api}/deployments/{found['id']}/create_flow_run"
    run = httpx.post(address, json={"parameters": parameters}, timeout=60).raise_for_status().json()
    return lambda: httpx.get(f"{api}/flow_runs/{run['id']}", timeout=60).json()["state_type"]


def watched_page(browser):
    """A new page, with the lists that its errors and its requests go into."""
    page, errors, requests = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    return page, errors, requests


def ask_prefect(api, things, wanted=None):
    return httpx.post(f"{api}/{things}/filter", json=wanted or {}, timeout=60).json()
