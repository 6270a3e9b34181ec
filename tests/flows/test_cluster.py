import os
from contextlib import ExitStack

import pytest

from calibrant import load
from calibrant.servers.processes import HOST, claim_port
from samples import ROOT, loans, metrics_of
from services import BIN, PASSWORD, mlflow_server, started, wait_for


@pytest.mark.xdist_group("cluster")
def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(
    calibrant, project, postgres, write_config, tmp_path_factory, monkeypatch
):
    from distributed import Client
    from sqlalchemy import URL

    write_config({"models": {"tree": {}, "fatal": {"estimator": "estimators.Fatal"}}})
    database = URL.create("postgresql+psycopg", "postgres", PASSWORD, HOST, postgres, "postgres")
    scheduler, tracking, fuse = claim_port(), claim_port(), tmp_path_factory.mktemp("fuse") / "fuse"
    address = f"tcp://{HOST}:{scheduler}"
    environment = os.environ | {"FATAL_FUSE": str(fuse), "PYTHONPATH": str(ROOT / "tests")}
    fuse.touch()

    with ExitStack() as stack:

        def start(*arguments):
            folder = tmp_path_factory.mktemp(arguments[0])
            command = [BIN / "dask", *arguments, "--host", HOST, "--no-dashboard"]
            command += ["--dashboard-address", f"{HOST}:0"]
            return stack.enter_context(
                started(command, folder / "log", cwd=folder, env=environment)
            )

        start("scheduler", "--port", scheduler)
        workers = [start("worker", address, "--nthreads", 1, "--no-nanny") for _ in range(2)]
        local = calibrant("run", "--json").json
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)

        # The job starts while the MLflow server is still away, and has to wait for it.
        store = database.render_as_string(hide_password=False)
        stack.enter_context(mlflow_server(store, tmp_path_factory.mktemp("mlflow"), tracking))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{HOST}:{tracking}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "8")
        flags = ["--set", f"compute.dask={address}", "--set", "explain={rows: 20, lime: {rows: 1}}"]
        remote = calibrant("run", *flags, "--set", "explain.candidates=winner", "--json").json

        assert metrics_of(remote) == metrics_of(local)
        assert not remote["warnings"]
        assert wait_for(lambda: {worker.poll() for worker in workers} == {None, -9}, 10)
        assert remote["mlflow_url"].startswith(f"http://{HOST}:{tracking}/#/")
        assert load("loans").predict_proba(loans(5)).shape == (5, 2)
