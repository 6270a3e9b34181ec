"""A project that an earlier release made, by its own code, goes on under today's."""

import io
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant import load
from calibrant.config import make_config
from samples import ROOT, loans
from services import ONE_CORE

RELEASES = {"format 1": "bef2705", "format 2": "4bbbc0c"}
CONFIG = """
name: loans
data: {path: loans.csv, target: default, id: id}
split: {folds: 3}
models: {tree: {}, logistic: {}}
calibrators: [platt]
evaluation: {resamples: 100, subgroups: [region]}
explain: {candidates: none}
"""
PROGRAM = """
import contextlib, io, json, pickle, sys
import pandas as pd
import calibrant
from calibrant.cli import main

def command(line):
    sys.argv, out = ["calibrant", *line.split(), "--json"], io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.suppress(SystemExit):
        main()
    return json.loads(out.getvalue())

said = {line: command(line) for line in sys.argv[1:]}
rows = pd.read_csv("new.csv")
outcomes = rows.pop("default")
search = calibrant.CalibratedSearchCV(["logistic"], ["platt"], cv=2).fit(rows, outcomes)
kept = {"model": calibrant.load("loans"), "search": search, "config": calibrant.Config(seed=3)}
scores = {name: calibrant.load(name).predict_proba(rows) for name in ("loans/1", "loans/2")}
scores["search"] = search.predict_proba(rows)
with open("kept.pickle", "wb") as file:
    pickle.dump((calibrant.__file__, said, kept, scores), file)
"""
"""A user's program, which runs the commands that it is given and pickles what it got."""
COMMANDS = ["run", "monitor first.csv --model loans", "run --set models=[tree]", "promote loans 2"]
pytestmark = pytest.mark.xdist_group("promises")


@pytest.fixture(scope="module", params=RELEASES)
def made_by_the_release(request, tmp_path_factory, prefect):
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("project")
    archive = shutil.which("git") and subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASES[request.param], "calibrant", "flows", "tasks"],
        capture_output=True,
    )
    if not archive or archive.returncode:
        pytest.skip("this copy has no git history to take the release from")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    (folder / "calibrant.yaml").write_text(CONFIG)
    for seed, (name, rows) in enumerate({"loans": 1500, "first": 300, "second": 200}.items()):
        loans(rows, seed).to_csv(folder / f"{name}.csv", index=False)
    loans(150, seed=7).to_csv(folder / "new.csv", index=False)
    environment = os.environ | ONE_CORE | {"PYTHONPATH": str(code)}
    subprocess.run(
        [sys.executable, "-c", PROGRAM, *COMMANDS], cwd=folder, env=environment, check=True
    )
    source, *found = pickle.loads((folder / "kept.pickle").read_bytes())
    assert Path(source).is_relative_to(code)
    return folder, *found


@pytest.fixture
def release(made_by_the_release, tmp_path):
    """A copy of that project. Gives the commands' JSON, the pickles, and their probabilities."""
    folder, *found = made_by_the_release
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return found


def test_its_models_and_pickles_give_the_same_probabilities(release):
    _, kept, scores = release
    rows = pd.read_csv("new.csv").drop(columns="default")
    today = {name: load(name) for name in ("loans/1", "loans/2")} | {"search": kept["search"]}
    for name, model in today.items():
        np.testing.assert_allclose(model.predict_proba(rows), scores[name], rtol=0, atol=1e-12)
    np.testing.assert_allclose(kept["model"].predict_proba(rows), scores["loans/2"], atol=1e-12)
    assert make_config(kept["config"], {"name": "again"}).seed == 3


def test_its_promotion_can_be_rolled_back(release, calibrant):
    change = calibrant("rollback", "loans", "--json").json
    assert (change["champion"], change["previous"]) == ("1", "2")


def test_its_nights_are_remembered(release, calibrant):
    again = calibrant("monitor", "first.csv", "--model", "loans", "--json").json
    assert (again["status"], again["metrics"]["rows"]) == ("no_new_data", 0)
    later = calibrant("monitor", "second.csv", "--model", "loans", "--json").json
    assert later["metrics"]["rows"] == 200


def test_the_config_that_it_logged_runs_again(release, calibrant):
    said, _, _ = release
    logged = next(Path("mlruns").glob(f"artifacts/*/{said['run']['run_id']}/artifacts/config.yaml"))
    again = calibrant("run", "--config", logged, "--json").json
    assert {each["name"] for each in again["candidates"]} == {"tree+platt", "logistic+platt"}
    assert again["model_version"] == "3"
