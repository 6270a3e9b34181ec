"""Several projects and users share a team's Prefect and MLflow servers."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import patch

import httpx
import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow.cli import gc
from sqlalchemy import URL, create_engine

import samples
from calibrant.servers.processes import HOST, answers, claim_port
from calibrant.tracking.mlflow_models import log_model
from calibrant.tracking.registry import register
from calibrant.tracking.runs import open_run
from calibrant.tracking.store import open_store
from calibrant.tracking.watched import history_runs
from services import (
    BIN,
    ONE_CORE,
    PASSWORD,
    ask_prefect,
    calibrant_up,
    mlflow_server,
    start_run,
    wait_for,
)

pytestmark = pytest.mark.xdist_group("team")
SECRET = "a-long-s3cret"
WATCH = "{name: loans, monitor: {path: night.csv, cron: '@yearly'}}"


@pytest.fixture(scope="module")
def team_mlflow(tmp_path_factory, first_store):
    """Gives the URL for a user of a server where admin has registered loans, and reader reads."""
    folder, port = tmp_path_factory.mktemp("team"), claim_port()
    shutil.copy(first_store, folder / "team.db")

    def url(user, password=SECRET):
        return f"http://{user}:{password}@{HOST}:{port}"

    with mlflow_server("sqlite:///team.db", folder, port, SECRET):
        wait_for(lambda: answers(f"http://{HOST}:{port}/health"))
        reader = {"username": "reader", "password": SECRET}
        httpx.post(f"{url('admin')}/api/2.0/mlflow/users/create", json=reader).raise_for_status()
        with chdir(folder), patch.dict(os.environ, MLFLOW_TRACKING_URI=url("admin")):
            with open_run(store := open_store(), "loans", "comparison") as run:
                log_model(run, samples.model())
            register(store, "loans", run.id)
        yield url


@pytest.fixture(scope="module")
def first_store(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("empty")):
        open_store()
        return Path("mlruns/mlflow.db").resolve()


def test_a_reader_scores_and_is_told_in_one_line_what_they_may_not_do(
    calibrant, team_mlflow, write_config, prefect
):
    write_config()
    os.environ["MLFLOW_TRACKING_URI"] = team_mlflow("reader")
    assert calibrant("predict", "loans.csv", "--model", "loans", "--output", "p.csv").code == 0
    for command in (["run"], ["promote", "loans", "1"]):
        assert "Ask for the right to edit" in calibrant(*command).refusal.splitlines()[-1]
    os.environ["MLFLOW_TRACKING_URI"] = team_mlflow("reader", "wr0ng")
    message = calibrant("rollback", "loans").refusal
    assert "MLFLOW_TRACKING_PASSWORD" in message and "wr0ng" not in message
    assert not Path("mlruns").exists()


def test_a_separate_registry_gets_the_models_and_serves_them(calibrant, first_store, tmp_path):
    shutil.copy(first_store, "registry.db")
    os.environ["MLFLOW_REGISTRY_URI"] = f"sqlite:///{tmp_path}/registry.db"
    with open_run(store := open_store(), "loans", "comparison") as run:
        log_model(run, samples.model())
    register(store, "loans", run.id)
    Path("elsewhere").mkdir()
    with chdir("elsewhere"):
        samples.loans(5).to_csv("new.csv", index=False)
        assert calibrant("predict", "new.csv", "--model", "loans", "--output", "p.csv").code == 0
    del os.environ["MLFLOW_REGISTRY_URI"]
    assert not open_store().client.search_registered_models()


def test_the_manuals_work_pool_runs_a_night(shared_prefect, team_mlflow, tmp_path):
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.workers.process import ProcessWorker

    Path("calibrant.yaml").write_text(WATCH)
    samples.loans(100, seed=1).to_csv("night.csv", index=False)
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        client.create_work_pool(
            WorkPoolCreate(name="models", type="process", base_job_template=template)
        )
    (recipe,) = re.findall(
        r"```python\n(.*?)```", (samples.ROOT / "docs/running.md").read_text(), re.S
    )
    recipe = recipe.replace("https://mlflow.example.com", team_mlflow("admin"))
    exec(recipe.replace("/srv/loans", str(tmp_path)), {})
    state = start_run(shared_prefect, "reevaluate/nightly")
    Path("worker").mkdir()
    worker = [BIN / "prefect", "worker", "start", "--pool", "models", "--run-once"]
    subprocess.run(worker, cwd="worker", env=os.environ | ONE_CORE, check=True, timeout=300)
    assert state() == "COMPLETED"
    os.environ["MLFLOW_TRACKING_URI"] = team_mlflow("reader")
    store = open_store()
    assert store.client.search_runs([store.experiment("loans")], "metrics.rows = 100")
    assert deployed().nightly != "reevaluate/nightly", "`up` leaves a pool's deployments alone"


def test_two_projects_keep_their_own_nights(shared_prefect, silent_mlflow, tmp_path):
    ups = {}
    with ExitStack() as stack:
        for name in ("a", "b"):
            (folder := tmp_path / name / "loans").mkdir(parents=True)
            (folder / "calibrant.yaml").write_text(WATCH)
            (folder / ".env").write_text(f"PREFECT_API_URL={shared_prefect}")
            ups[folder] = stack.enter_context(
                calibrant_up(folder, MLFLOW_TRACKING_URI=silent_mlflow)
            )
        said = {folder: output() for folder, (_, output) in ups.items()}
        first, second = sorted(said, key=lambda folder: "nightly-loans" in said[folder])
        assert "'reevaluate/nightly' --watch" in said[first]
        assert "s3cret" not in said[first] + (first / ".calibrant/addresses.json").read_text()
        ups[first][0].send_signal(signal.SIGINT)
        assert ups[first][0].wait(60) == 0
        assert {
            (each["name"], each["paused"], schedule["active"], schedule["parameters"]["config"])
            for each in ask_prefect(shared_prefect, "deployments")
            for schedule in each["schedules"]
        } == {
            ("nightly", False, True, str(first / "calibrant.yaml")),
            ("nightly-loans", False, True, str(second / "calibrant.yaml")),
        }
        state = start_run(shared_prefect, "reevaluate/nightly-loans")
        wait_for(lambda: state() == "PENDING")
    for folder, name in ((second, "reevaluate/nightly-loans"), (first, "reevaluate/nightly")):
        with chdir(folder):
            assert deployed("calibrant.yaml").nightly == name


def deployed(*configs):
    from prefect.runner import Runner

    from calibrant.flows.deployments import deploy

    return deploy(Runner(), list(map(Path, configs)))


def deployment(api, name="reevaluate/nightly"):
    return httpx.get(f"{api}/deployments/name/{name}").json()


def test_what_the_user_paused_stays_paused(shared_prefect):
    deployed()
    address = f"{shared_prefect}/deployments/{(before := deployment(shared_prefect))['id']}"
    httpx.post(f"{address}/pause_deployment")
    httpx.patch(f"{address}/schedules/{before['schedules'][0]['id']}", json={"active": False})
    assert "paused schedule" in deployed().notes[0]
    after = deployment(shared_prefect)
    assert (after["paused"], after["schedules"][0]["active"]) == (True, False)


def test_the_on_demand_default_is_a_config_that_can_train(shared_prefect, write_config):
    Path("watch.yaml").write_text(WATCH)
    assert deployed("watch.yaml").default_config is None
    with pytest.raises(httpx.HTTPStatusError) as refused:
        start_run(shared_prefect, "calibrate/on-demand")
    assert "'config' is a required property" in json.dumps(refused.value.response.json())
    write_config()
    deployed("watch.yaml")
    found = [
        deployment(shared_prefect, name) for name in ("calibrate/on-demand", "reevaluate/nightly")
    ]
    assert [Path(each["parameters"]["config"]).name for each in found] == [
        "calibrant.yaml",
        "watch.yaml",
    ]


def test_a_champion_on_a_remote_server_with_postgresql_outlives_its_run(
    calibrant, postgres, prefect, tmp_path
):
    database = URL.create("postgresql+psycopg", "postgres", PASSWORD, HOST, postgres, "postgres")
    with create_engine(database, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql("CREATE DATABASE mlflow")
    backend = database.set(database="mlflow").render_as_string(hide_password=False)
    (folder := tmp_path / "server").mkdir()
    with mlflow_server(backend, folder, port := claim_port()):
        os.environ["MLFLOW_TRACKING_URI"] = url = f"http://{HOST}:{port}"
        wait_for(lambda: answers(f"{url}/health"))
        for base in ("logistic", "tree"):
            samples.served(base).register("loans")
        assert calibrant("promote", "loans", "2", "--json").json["previous"] == "1"
        assert calibrant("rollback", "loans", "--json").json["champion"] == "1"

        client = open_store().client
        client.delete_run(client.get_model_version("loans", "1").run_id)
        assert (
            "permanently deleted" in CliRunner().invoke(gc, ["--backend-store-uri", backend]).output
        )
        samples.loans(600, seed=1).to_csv("night.csv", index=False)
        night = calibrant("monitor", "night.csv", "--model", "loans", "--json").json
        assert (night["model_version"], night["status"]) == ("1", "ok")
    assert not Path("mlruns").exists()


def test_each_model_has_a_named_schedule_and_one_that_was_edited_is_spoken_of(shared_prefect):
    Path("loans.yaml").write_text(WATCH)
    Path("churn.yaml").write_text(WATCH.replace("loans", "churn"))
    deployed("loans.yaml", "churn.yaml")
    nightly = deployment(shared_prefect)
    assert {each["slug"] for each in nightly["schedules"]} == {"loans", "churn"}
    assert [Path(each).stem for each in nightly["parameters"]["config"]] == ["loans", "churn"]
    edited = (
        f"{shared_prefect}/deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}"
    )
    httpx.patch(edited, json={"schedule": {"cron": "0 5 * * *"}}).raise_for_status()
    assert "had the schedule '0 5 * * *'" in deployed("loans.yaml", "churn.yaml").notes[0]


def test_a_customer_is_erased_from_a_history_on_a_server(calibrant, prefect, team_mlflow):
    os.environ["MLFLOW_TRACKING_URI"] = team_mlflow("admin")
    samples.loans(60, seed=5).to_csv("night.csv", index=False)
    calibrant("monitor", "night.csv", "--model", "loans")
    assert calibrant("forget", "L5-00003", "--model", "loans", "--json").json["erased"] == 1
    store = open_store()
    (run,) = history_runs(store, "loans").values()
    Path("copy").mkdir()
    store.client.download_artifacts(run, "history/rows", "copy")
    for folder in ("copy", ".calibrant/history"):
        files = [each for each in Path(folder).rglob("rows/*") if each.stat().st_size]
        ids = {id for each in files for id in pd.read_parquet(each)["id"]}
        assert "L5-00002" in ids and "L5-00003" not in ids
