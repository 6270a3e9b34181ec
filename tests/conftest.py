import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from unittest.mock import patch
from uuid import uuid4

import httpx
import pytest
from hypothesis import settings

import samples
import services
from calibrant.cli import main
from calibrant.config import config_text
from calibrant.servers.processes import HOST, answers, claim_port
from calibrant.workspace.environment import prepare_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# Prefect reads its settings once, on import. No test may reach the developer's own servers.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_", "CALIBRANT_"))]:
    del os.environ[name]
PREFECT_HOME, PREFECT_PORT = tempfile.TemporaryDirectory(), claim_port()
os.environ |= {
    "PREFECT_HOME": PREFECT_HOME.name,
    "PREFECT_API_URL": f"http://{HOST}:{PREFECT_PORT}/api",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
prepare_environment()


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 3), self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        assert (self.code, self.out) == (2, "")
        assert "Traceback" not in self.err
        return self.err


@pytest.fixture(scope="session")
def calibrant():
    """Runs the command in this process, which spares each test the imports."""

    def run(*arguments):
        out, err = StringIO(), StringIO()
        with (
            patch.object(sys, "argv", ["calibrant", *map(str, arguments)]),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        return Outcome(ended.value.code or 0, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def prefect(tmp_path_factory):
    """A real Prefect server, at the address that commands and flows find in the environment."""
    command = [sys.executable, "-m", "calibrant.servers.prefect_api", PREFECT_PORT]
    # Without the services that poll, like a command's own server. `up` has tests with all of them.
    environment = os.environ | {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
    with services.started(command, tmp_path_factory.mktemp("prefect") / "log", env=environment):
        services.wait_for(lambda: answers(f"{os.environ['PREFECT_API_URL']}/health"))
        yield os.environ["PREFECT_API_URL"]


@pytest.fixture(scope="session")
def postgres():
    with services.postgres_server() as port:
        yield port


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    log = tmp_path_factory.mktemp("s3") / "log"
    with services.s3_server(log) as environment, patch.dict(os.environ, environment):
        yield environment["AWS_ENDPOINT_URL_S3"]


@pytest.fixture
def bucket(s3):
    """The URL of a new bucket on the local S3 server."""
    httpx.put(f"{s3}/{(name := uuid4().hex)}", trust_env=False).raise_for_status()
    return f"s3://{name}"


@pytest.fixture
def browser():
    with services.chromium() as found:
        yield found


@pytest.fixture
def write_config(tmp_path):
    """Writes loans.csv, and a quick calibrant.yaml for it with any further settings."""

    def write(settings=None, frame=None):
        (samples.loans() if frame is None else frame).to_csv("loans.csv", index=False)
        config = samples.config_for({"data.path": "loans.csv"} | (settings or {}))
        (tmp_path / "calibrant.yaml").write_text(config_text(config))

    return write


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, calibrant, prefect):
    """A folder in which one job has run, and that job's JSON."""
    folder = tmp_path_factory.mktemp("first")
    flags = ["--target", "default", "--id", "id", "--json"]
    for setting in (
        "models=[tree, logistic]",
        "calibrators=[raw, platt]",
        "compute.threads=2",
        "explain={candidates: winner, rows: 30, lime: {rows: 2}}",
        "evaluation={subgroups: region, costs: {false_positive: 1, false_negative: 3}}",
    ):
        flags += ["--set", setting]
    with chdir(folder):
        samples.loans(3000).to_csv("loans.csv", index=False)
        return folder, calibrant("run", "loans.csv", *flags).json


@pytest.fixture
def project(first_run, tmp_path):
    """A copy of that folder to work in, where ``loans`` has a champion. Gives the job's JSON."""
    folder, summary = first_run
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return summary
