import ast
import json
import os
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
from packaging.requirements import Requirement

import samples
from calibrant import Model, load, predict
from calibrant.config import ExplainConfig
from calibrant.decisions.policy import with_policy
from calibrant.tracking.mlflow_models import save_mlflow_model, scoring_sources
from calibrant.tracking.store import open_store
from services import ONE_CORE

ROWS = samples.loans(5, seed=1).drop(columns="default").assign(region=[None, "new", *["east"] * 3])
SERVE = """
import json, sys
import mlflow.pyfunc, pandas as pd

model = mlflow.pyfunc.load_model("model")
answers = model.predict(pd.read_csv("rows.csv"), json.loads(sys.argv[1]))
code = type(model._model_impl).__module__
print(json.dumps({"code": code, "answers": answers.to_dict("records")}))
"""


def python_with_only(requirements):
    """Make an environment out of links to these libraries, and to those that they require."""
    venv.create("env", symlinks=True)
    packages, waiting, seen = next(Path("env").glob("lib/*/site-packages")), [*requirements], set()
    while waiting:
        if (library := distribution(Requirement(waiting.pop()).name)).name in seen:
            continue
        seen.add(library.name)
        needs = map(Requirement, library.requires or [])
        waiting += [each.name for each in needs if not each.marker or each.marker.evaluate()]
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (packages / top).exists() and not top.endswith(".pth"):
                (packages / top).symlink_to(library.locate_file(top))
    return Path("env/bin/python").absolute(), seen


def served_by(python, params):
    ROWS.to_csv("rows.csv", index=False)
    command = [python, "-I", "-c", SERVE, json.dumps(params)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_CORE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_model_answers_where_only_its_own_requirements_are_installed():
    model = with_policy(samples.model(), ExplainConfig(mutable=["income"]))
    Path("uv.lock").touch()
    Path("pyproject.toml").write_text("[project]\ndependencies = ['calibrant']")
    save_mlflow_model(model, Path("model"))
    assert not Path("model/uv.lock").exists()
    python, libraries = python_with_only(Path("model/requirements.txt").read_text().split())
    assert not libraries & {"calibrant", "mlflow", "prefect", "scikit-learn", "shap", "matplotlib"}

    asked = {
        "explain": True,
        "reasons": "adverse",
        "coverage": 0.9,
        "unusual": True,
        "what_if": True,
    }
    served = served_by(python, asked)
    assert served["code"].startswith("calibrant_")
    expected = predict(Model(model), ROWS, **asked)
    pd.testing.assert_frame_equal(pd.DataFrame(served["answers"]), expected, check_dtype=False)


def test_a_model_with_an_estimator_requires_its_library_and_explains_itself():
    lda = {"estimator": "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"}
    model = samples.trained(samples.loans(400), {"models": {"lda": lda}})["lda+platt"].model
    save_mlflow_model(model, Path("model"))
    python, libraries = python_with_only(Path("model/requirements.txt").read_text().split())
    assert {"scikit-learn", "skops", "shap"} <= libraries
    served = pd.DataFrame(served_by(python, {"explain": True})["answers"])
    expected = predict(Model(model), ROWS, explain=True)
    pd.testing.assert_frame_equal(served.drop(columns="unusual"), expected, check_dtype=False)


def test_an_installed_calibrant_loads_the_model_and_is_not_hidden_by_it():
    save_mlflow_model(samples.model(), Path("model"))
    assert served_by(sys.executable, {})["code"] == "calibrant.pyfunc"


def test_the_signature_and_the_example_describe_what_is_served():
    days = pd.date_range("2024-01-01", periods=400)
    frame = samples.graded(400).assign(opened=days, wait=pd.to_timedelta(days.day, "h"))
    model = samples.trained(frame, {"models": "logistic"})["logistic+platt"].model
    save_mlflow_model(model, Path("model"))
    served = mlflow.pyfunc.load_model("model")
    assert list(served.input_example) == model.schema.names
    answers = served.predict(served.input_example)
    assert list(answers) == served.metadata.signature.outputs.input_names()
    assert not np.isnan(model.schema.values_of(served.input_example)).any()
    assert served.predict(served.input_example.rename(columns=str.upper)).equals(answers)


def test_a_folder_is_scored_without_mlflow_or_scikit_learn():
    save_mlflow_model(samples.model(), Path("model"))
    ROWS.to_csv("rows.csv", index=False)
    script = (
        "import atexit, sys, calibrant.cli; calibrant.load('model')\n"
        "atexit.register(lambda: print(*sys.modules)); calibrant.cli.main()"
    )
    flags = ["predict", "rows.csv", "--model", "model", "--output", "scores.csv"]
    imported = subprocess.check_output([sys.executable, "-c", script, *flags], text=True).split()
    assert len(pd.read_csv("scores.csv")) == len(ROWS)
    assert not {"mlflow", "sklearn", "prefect", "shap", "matplotlib", "joblib"} & set(imported)


def test_the_models_tab_lists_ranks_and_registers_the_candidates(project, monkeypatch):
    store, candidates = open_store(), project["candidates"]
    experiment = store.client.get_run(project["run_id"]).info.experiment_id
    logged = store.client.search_logged_models(
        [experiment], order_by=[{"field_name": "metrics.rank"}]
    )
    assert [(each.tags["candidate"], each.source_run_id, each.status) for each in logged] == [
        (each["name"], each["run_id"], "READY") for each in candidates
    ]
    for model, candidate in zip(logged, candidates, strict=True):
        assert {each.key: each.value for each in model.metrics}["brier"] == candidate["metrics"][
            "brier"
        ]
        assert "+".join([model.params["model"], model.params["calibrator"]]) == candidate["name"]
    assert json.loads(logged[0].tags["mlflow.modelVersions"]) == [{"name": "loans", "version": "1"}]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    last = logged[-1]
    mlflow.register_model(last.model_uri, "loans")
    expected = load(f"runs:/{last.source_run_id}/model").predict_proba(ROWS)
    for uri in (last.model_uri, "models:/loans/2", f"runs:/{last.source_run_id}/model"):
        assert np.array_equal(load(uri).predict_proba(ROWS), expected)
        assert np.array_equal(mlflow.pyfunc.load_model(uri).predict(ROWS).iloc[:, :2], expected)


def test_a_model_of_format_1_is_stored_anew_without_its_need_of_calibrant(project):
    stored = samples.ROOT / "tests/fixtures/format-1"
    old, rows = load(stored / "models/svm"), pd.read_csv(stored / "rows.csv")
    old.register("old")
    version = open_store().client.get_model_version("old", "1")
    for folder in (old.save("new"), Path(version.source.removeprefix("file://"))):
        assert "calibrant" not in (folder / "requirements.txt").read_text()
        served = mlflow.pyfunc.load_model(folder).predict(rows)
        assert np.array_equal(served.filter(like="probability_"), old.predict_proba(rows))


def test_the_carried_code_imports_itself_only_relatively():
    named = {
        (path, getattr(node, "module", None) or node.names[0].name)
        for path, source in scoring_sources().items()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
    }
    assert ("models/model.py", "numpy") in named
    assert not [each for each in named if each[1].startswith("calibrant")]
