import json
import shutil
from contextlib import chdir
from pathlib import Path

import httpx
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow.cli import gc

from calibrant import load
from calibrant.servers.processes import HOST, answers, claim_port
from calibrant.tracking.mlflow_models import logged_model_of
from calibrant.tracking.model_sources import open_model
from calibrant.tracking.registry import aliases, new_version, notice_champion, promote
from calibrant.tracking.store import open_store
from samples import ROOT, loans
from services import BIN, fresh_environment, started, wait_for

ROWS = loans(20, seed=1).drop(columns="default")


def test_any_candidate_can_be_promoted_and_rolled_back_with_a_record(calibrant, project):
    last = project["candidates"][-1]
    promoted = calibrant("promote", "loans", last["run_id"], "--reason", "A trial.", "--json").json
    assert (promoted["champion"], open_model("loans").name) == ("2", last["name"])
    assert (
        calibrant("rollback", "loans", "--reason", "It failed.", "--json").json["champion"] == "1"
    )
    assert open_model("loans").name == project["winner"]

    tags = open_store().client.get_model_version("loans", "2").tags
    reasons = {key.split(".")[0]: why for key, why in tags.items() if key.endswith("Z")}
    assert reasons == {"promoted": "A trial.", "rolled_back": "It failed."}
    assert "no champion before" in calibrant("rollback", "loans").refusal
    assert "no version 7" in calibrant("promote", "loans", 7).refusal


def test_an_alias_moved_in_mlflow_is_honoured_and_can_be_rolled_back(calibrant, project):
    client, last = open_store().client, project["candidates"][-1]
    made = client.create_model_version("loans", f"runs:/{last['run_id']}/model", last["run_id"])
    client.set_registered_model_alias("loans", "champion", made.version)
    assert open_model("loans").name == last["name"]
    assert calibrant("rollback", "loans", "--json").json["champion"] == "1"


@pytest.mark.parametrize(
    ("promoted", "moves"), [("", "23"), ("", "232"), ("2", "32"), ("", "2.32"), ("23", "21")]
)
def test_a_rollback_after_moves_in_mlflow_asks_and_changes_nothing(
    calibrant, project, promoted, moves
):
    store = open_store()
    for each in project["candidates"][1:3]:
        new_version(store, "loans", each["run_id"])
    for version in promoted:
        promote(store, "loans", version, "A trial.")
    for version in moves:
        if version == ".":
            notice_champion(store, "loans")  # As each night does.
        else:
            store.client.set_registered_model_alias("loans", "champion", version)
    assert "calibrant rollback loans " in calibrant("rollback", "loans").refusal
    assert aliases(store, "loans")["champion"] == moves[-1]
    assert calibrant("rollback", "loans", moves[-2], "--json").json["champion"] == moves[-2]


def test_a_rollback_undoes_calibrants_own_promotion(calibrant, project):
    for each in project["candidates"][1:3]:
        promote(open_store(), "loans", each["run_id"], "A trial.")
    assert calibrant("rollback", "loans", "--json").json["champion"] == "2"


def collect_garbage(store):
    settings = {"MLFLOW_TRACKING_URI": store.uri}
    found = CliRunner().invoke(gc, ["--backend-store-uri", store.uri], env=settings)
    assert "permanently deleted" in found.output


def test_the_champion_is_stored_once_and_outlives_its_run(project, monkeypatch):
    store, run = open_store(), project["candidates"][0]["run_id"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    expected = load("loans").predict_proba(ROWS)[:, 1]
    assert len(list(Path("mlruns").glob("**/arrays.npz"))) == len(project["candidates"])
    by_run = mlflow.pyfunc.load_model(f"runs:/{run}/model").predict(ROWS)
    store.client.delete_run(run)
    collect_garbage(store)
    by_alias = mlflow.pyfunc.load_model("models:/loans@champion").predict(ROWS)
    assert np.array_equal(load("loans").predict_proba(ROWS)[:, 1], expected)
    assert np.allclose([by_run["probability_yes"], by_alias["probability_yes"]], expected)


def test_a_version_in_a_runs_own_files_is_rescued_before_the_run_is_purged():
    store, old = open_store(), ROOT / "tests/fixtures/format-1/models/tree"
    run = store.client.create_run(store.experiment("old"), run_name="tree+raw").info
    store.client.log_artifacts(run.run_id, str(old), "model")
    store.client.create_registered_model("old")
    store.client.create_model_version("old", f"{run.artifact_uri}/model", run.run_id)
    notice_champion(store, "old")
    assert store.client.get_model_version("old", "1").tags["candidate"] == "tree+raw"
    store.client.delete_run(run.run_id)
    collect_garbage(store)
    assert open_model("old/1").name == open_model(old).name


def test_the_store_knows_the_training_rows_and_a_saved_model_does_not(project):
    rows = pd.concat([pd.read_csv("loans.csv"), loans(50, seed=9)])
    model = open_model("loans")
    values = model.schema.values_of(rows)
    assert model.seen_rows(values).tolist() == [True] * 3000 + [False] * 50
    saved = load("loans").save("saved")
    assert open_model(saved).seen_rows(values) is None
    load(saved).register("again")
    assert open_model("again").seen_rows(values).sum() == 3000


def test_a_damaged_model_is_neither_loaded_nor_promoted(calibrant, project):
    run = project["candidates"][-1]["run_id"]
    logged = logged_model_of(open_store(), run).model_id
    next(Path("mlruns").glob(f"**/{logged}/**/arrays.npz")).write_bytes(b"half")
    assert "damaged" in calibrant("promote", "loans", run).refusal
    assert open_model("loans").name == project["winner"]


def test_a_moved_folder_opens_its_models_and_never_writes_into_the_old_place(
    calibrant, project, tmp_path
):
    expected, old, new = load("loans").predict_proba(ROWS), tmp_path / "old", tmp_path / "né w #1"
    shutil.copytree("mlruns", old / "mlruns")
    with chdir(old):
        open_store()
    old.rename(new)
    with chdir(new):
        assert np.array_equal(load("loans").predict_proba(ROWS), expected)
        assert open_store().client.list_artifacts(project["run_id"])
        loans(300).assign(p=0.3).to_csv("scored.csv", index=False)
        flags = ["--target=default", "--probability=p", "--name=loans", "--log", "--json"]
        logged = calibrant("audit", "scored.csv", *flags).json
    assert list(new.glob(f"mlruns/**/{logged['run_id']}/**/report.html"))
    assert not old.exists()


@pytest.mark.xdist_group("serving")
def test_mlflow_serves_the_same_probabilities_for_whatever_a_client_sends(project, tmp_path):
    odd = ROWS.assign(age=[None, *ROWS["age"][1:]], income=50, region=None, owner="YES")
    model, port, uri = load("loans"), claim_port(), open_store().uri
    serve = [BIN / "mlflow", "models", "serve", "-m", "models:/loans@champion", "-p", port]
    environment = fresh_environment() | {"MLFLOW_TRACKING_URI": uri}
    with started([*serve, "--env-manager", "local"], tmp_path / "log", env=environment):
        folder = open_store().client.get_model_version("loans", "1").source
        categories = ROWS.astype({"region": "category"})
        loaded = mlflow.pyfunc.load_model(folder).predict(categories)
        assert np.allclose(loaded["probability_yes"], model.predict_proba(ROWS)[:, 1])

        wait_for(lambda: answers(f"http://{HOST}:{port}/ping"))
        for rows in (ROWS, odd, odd[:1]):
            records = json.loads(rows.to_json(orient="records"))
            for request in (
                {"json": {"dataframe_records": records}},
                {"json": {"dataframe_split": json.loads(rows.to_json(orient="split"))}},
                {"json": {"inputs": records}},
                {"content": rows.to_csv(index=False), "headers": {"content-type": "text/csv"}},
            ):
                answer = httpx.post(f"http://{HOST}:{port}/invocations", timeout=60, **request)
                served = pd.DataFrame(answer.raise_for_status().json()["predictions"])
                assert np.allclose(served["probability_yes"], model.predict_proba(rows)[:, 1])
                assert served["prediction"].tolist() == model.predict(rows).tolist()
