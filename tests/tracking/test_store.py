import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from calibrant.errors import DISK_FULL, InputError
from calibrant.servers.processes import HOST, claim_port
from calibrant.tracking.registry import find_version
from calibrant.tracking.runs import open_run
from calibrant.tracking.store import open_store
from samples import loans
from services import BIN, ONE_CORE


def test_an_absent_server_is_named_without_its_password(calibrant, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{HOST}:{claim_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    message = calibrant("rollback", "loans").refusal
    assert "nothing answers there" in message and "secret" not in message


def test_an_unknown_model_gets_a_suggestion(calibrant, project):
    assert "Did you mean 'loans'?" in calibrant("rollback", "loan").refusal


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_gets_a_clear_error_and_no_half_file(calibrant, project, monkeypatch):
    """The draft is led to the device on which every write fails for lack of space."""
    monkeypatch.setattr(
        "calibrant.workspace.folders.uuid4", lambda: type("Draft", (), {"hex": "full"})
    )
    loans(100).to_csv("new.csv", index=False)
    Path(".full.out.csv").symlink_to("/dev/full")
    refused = calibrant("predict", "new.csv", "--model", "loans", "--output", "out.csv")
    assert "The disk is full" in refused.refusal
    assert not list(Path().glob("*out.csv"))


@pytest.mark.xdist_group("full")
def test_a_disk_that_fills_up_during_a_job_gets_one_clear_error(write_config, prefect):
    """The job runs on a tiny file system, which is mounted for its process alone."""
    write_config({"models": "logistic"})
    Path("tiny").mkdir()
    alone = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    mount = "mount -t tmpfs -o size=1400k tiny tiny && cd tiny"
    if not shutil.which("unshare") or subprocess.run([*alone, mount]).returncode:
        pytest.skip("no file system can be mounted here")
    job = [*alone, f'{mount} && "$0" run --config ../calibrant.yaml', BIN / "calibrant"]
    done = subprocess.run(job, capture_output=True, text=True, env=os.environ | ONE_CORE)
    *progress, last = done.stderr.splitlines()
    assert (done.returncode, last) == (2, f"Error: {DISK_FULL}")
    assert all(line.split()[1] == "s" for line in progress) and "Read 1,200 rows" in done.stderr


def test_a_deleted_experiment_is_restored_when_it_is_needed(project):
    store = open_store()
    store.client.delete_experiment(number := store.experiment("loans"))
    assert store.experiment("loans") == number
    assert store.client.get_run(project["run_id"]).info.lifecycle_stage == "active"


def test_a_store_of_another_mlflow_is_named_with_the_remedy(calibrant, project):
    with closing(sqlite3.connect("mlruns/mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '0584bdc529eb'")
    message = calibrant("rollback", "loans").refusal
    assert "mlflow db upgrade sqlite:///" in message and message.count("\n") == 1


def test_artifacts_that_need_boto3_are_refused_before_any_work(project, monkeypatch):
    for module in ("boto3", "botocore"):
        monkeypatch.setitem(sys.modules, module, None)
    (store := open_store()).client.create_experiment("cloud", "s3://bucket/cloud")
    with pytest.raises(InputError, match="pip install boto3"), open_run(store, "cloud", "night"):
        pytest.fail("the work began")


def test_a_stage_is_refused_with_the_forms_that_work(project):
    with pytest.raises(InputError, match="NAME@ALIAS"):
        find_version(open_store(), "models:/loans/Production")
