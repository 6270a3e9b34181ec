import json
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import samples
import user_models
from benchmarks.serving import onnx_inputs
from calibrant import Model, load
from calibrant.columns.table import Table
from calibrant.data.dataset import load_dataset
from calibrant.errors import InputError
from calibrant.models.calibrators import METHODS
from calibrant.models.storage import save_model
from calibrant.serving import formulas
from calibrant.serving.onnx.export import export_model
from calibrant.tracking.model_sources import open_configured
from calibrant.training.pipeline import prepare, run_pipeline
from calibrant.training.recipes import RECIPES
from samples import SMALL, awkward, graded, loans, varied

FORMAT_1 = samples.ROOT / "tests/fixtures/format-1"
MODELS = {name: SMALL.get(name, {}) for name in [*RECIPES, "blend"] if name != "scorecard"}


def run(path, frame):
    session = onnxruntime.InferenceSession(path)
    return session.run(["probabilities"], onnx_inputs(session, frame))[0]


def assert_exported(model, frame):
    done = export_model(model, Path("model.onnx"))
    onnx.checker.check_model("model.onnx", full_check=True)
    expected = model.probabilities(model.schema.read(Table(frame)).values)
    if "debt" in model.schema.names:  # Training had no such infinity, so `predict` refuses it.
        expected[np.isneginf(frame["debt"])] = np.nan
    np.testing.assert_allclose(run("model.onnx", frame), expected, 0, 1e-7, err_msg=model.name)
    return done


@cache
def candidates(source):
    return samples.every_model_and_calibrator(varied(source, 700, 0), MODELS)


def adopted(settings, frame, more=None):
    frame.to_csv("rows.csv", index=False)
    own = {"data.path": "rows.csv", "models": {"old": settings}, "split.folds": 2}
    config = samples.config_for(own | (more or {}))
    return run_pipeline(
        prepare(load_dataset(config), config, given=open_configured(config))
    ).winner.model


@pytest.mark.parametrize("source", [loans, graded])
@pytest.mark.parametrize("base", MODELS)
def test_every_model_and_calibrator_gives_the_probabilities_of_predict(base, source):
    own = [each.model for each in candidates(source).values() if each.base == base]
    assert len(own) >= 2
    for model in own:
        assert_exported(model, awkward(source))


def test_every_calibrator_was_among_them():
    assert {each.method for each in candidates(graded).values()} == set(METHODS)


def test_calibration_by_group_is_exported():
    found = samples.trained(loans(), {"models": "tree", "calibrate_by": ["region", "age"]})
    assert_exported(found["tree+platt"].model, awkward(loans))


@pytest.mark.parametrize("source", [loans, graded])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "forest"])
def test_a_teams_own_trees_are_exported_with_their_splits_by_level(name, source):
    joblib.dump(user_models.fitted(name, source), "old.joblib")
    model = adopted({"trained": "old.joblib"}, user_models.table(400, source=source))
    assert_exported(model, awkward(source).assign(grade=[10, 20, 30, 40, None] * 60))


def test_a_calibrant_model_inside_another_reads_its_own_levels():
    past = loans().assign(children=np.arange(1200) % 4)
    old = samples.trained(past, {"data.kinds": {"children": "category"}})["logistic+platt"].model
    Path("old.pickle").write_bytes(pickle.dumps(Model(old)))
    new = loans(500, 4).assign(children=np.arange(500) % 6).replace("east", "abroad")
    model = adopted({"trained": "old.pickle"}, new[new.columns[::-1]])
    assert_exported(model, awkward(loans).assign(children=[0, 3, 5, 9, None] * 60))


def test_rows_that_predict_refuses_get_no_probability():
    new = varied(loans, 600, 3)
    new["p"] = samples.served().predict_proba(new)[:, 1]
    assert_exported(adopted({"scores": "p"}, new), new)
    days = [0.0, 0, 0, 1.7e9, np.nan]  # The fourth is in seconds.
    found = run("model.onnx", new[:5].assign(p=[73, -0.1, None, 0.5, 1], opened=days))
    assert np.isnan(found).all(axis=1).tolist() == [True, True, True, True, False]


def test_usual_spellings_and_the_tables_own_blanks_are_read_as_predict_reads_them():
    frame = loans().assign(code=np.resize(["007", "012", "100"], 1200))
    frame.loc[::9, "age"] = -999
    settings = {"data.missing": ["-999", "n/a"], "data.kinds": {"code": "category"}}
    model = samples.trained(frame, settings)["logistic+platt"].model
    rows = frame[:6].assign(
        region=["SOUTH", " south ", "South", "N/A", "  ", "null"],
        owner=["Yes", "TRUE", "1", "n", "0.0", "perhaps"],
        code=["7", "12.0", "007", "-999", "", "8"],
    )
    assert_exported(model, rows)
    assert_exported(model, rows.assign(region="", owner="", code=""))
    assert run("model.onnx", rows[:0]).shape == (0, 2)


def test_columns_keep_their_names_whatever_they_are():
    names = {"income": "_0.0", "age": "Âge / år", "region": "__constant0"}
    frame = loans().rename(columns=names)
    done = assert_exported(samples.trained(frame)["tree+platt"].model, frame)
    assert [each.name for each in done.inputs] == [*names.values(), "owner"]
    clashing = samples.trained(loans().rename(columns={"age": "probabilities"}))["tree+platt"]
    with pytest.raises(InputError, match="'probabilities' has the name of the graph's output"):
        export_model(clashing.model, Path("model.onnx"))


@pytest.mark.parametrize("kept", [["age"], ["region"]])
def test_a_model_of_one_column_whose_tree_is_one_leaf_is_exported(kept):
    frame = loans()[["id", "default", *kept]]
    found = samples.trained(frame, {"models": {"tree": {"min_samples_leaf": 900}}})
    assert_exported(found["tree+platt"].model, awkward(loans))


def test_no_model_puts_training_rows_in_the_file():
    debts = varied(loans, 700, 0)["debt"].to_numpy()
    for name in ("forest+isotonic", "logistic+platt", "svm+platt"):
        model = candidates(loans)[name].model
        done, content = export_model(model, Path("model.onnx")), Path("model.onnx").read_bytes()
        assert sum(each.tobytes() in content for each in debts[np.isfinite(debts)]) <= 2
        assert not done.training_rows and b"support vectors" not in content


def test_a_graph_that_differs_from_its_model_is_not_written(monkeypatch):
    Path("model.onnx").write_text("the last export")
    wrong = replace(samples.model("tree", "isotonic"), name="wrong")
    monkeypatch.setitem(formulas.MAPS, "isotonic", formulas.MAPS["raw"])
    with pytest.raises(InputError, match="graph of wrong differs from the model by"):
        export_model(wrong, Path("model.onnx"))
    assert [each.read_text() for each in Path().iterdir()] == ["the last export"]


@pytest.mark.parametrize("name", ["boosting", "forest", "logistic", "svm", "tree"])
def test_the_command_exports_a_model_of_format_1(name, calibrant):
    folder, rows = FORMAT_1 / "models" / name, pd.read_csv(FORMAT_1 / "rows.csv")
    done = calibrant("export", folder, "--output", "old.onnx", "--json").json
    assert done["largest_difference"] < 1e-7 and done["checked_rows"] > 1000
    found = run("old.onnx", rows.assign(signed=pd.to_datetime(rows["signed"])))
    np.testing.assert_allclose(found, load(folder).predict_proba(rows), rtol=0, atol=1e-7)
    facts = {each.key: json.loads(each.value) for each in onnx.load("old.onnx").metadata_props}
    assert facts["classes"] == done["classes"] and "west" in facts["levels"]["region"]


def test_the_command_refuses_by_name_what_it_cannot_export(calibrant):
    lda = {"estimator": "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"}
    models = {"lda": lda, "naive_bayes": {}, "blend": {}}
    save_model(samples.trained(loans(), {"models": models})["blend+platt"].model, Path("blend"))
    refusal = calibrant("export", "blend", "--output", "model.onnx").refusal
    assert "holds a LinearDiscriminantAnalysis, which runs in Python" in refusal
    tree = FORMAT_1 / "models/tree"
    assert "ends in .onnx" in calibrant("export", tree, "--output", "loans.csv").refusal
    assert "a folder that exists" in calibrant("export", tree, "--output", "no/a.onnx").refusal
    assert [each.name for each in Path().iterdir()] == ["blend"]


def test_without_the_extra_the_command_says_what_to_install():
    script = "import sys, calibrant.cli; sys.modules['onnx'] = None; calibrant.cli.main()"
    command = [sys.executable, "-c", script, "export", "loans", "--output", "loans.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "pip install onnx onnxruntime" in done.stderr


def test_the_manuals_javascript_gives_the_models_probability():
    npm = shutil.which("npm") or pytest.skip("npm is not installed")
    install = [npm, "install", "--prefix=.", "--ignore-scripts", "--no-audit", "onnxruntime-web"]
    if subprocess.run(install, capture_output=True).returncode:
        pytest.skip("onnxruntime-web cannot be installed here")
    export_model(samples.model(), Path("loans.onnx"))
    (code,) = re.findall(r"```js\n(.*?)```", (samples.ROOT / "docs/serving.md").read_text(), re.S)
    Path("score.mjs").write_text(f"{code}console.log(probabilities.data[1]);")
    row = pd.DataFrame([{"income": np.nan, "age": 30, "region": "south", "owner": "no"}])
    expected = samples.served().predict_proba(row)[0, 1]
    assert float(subprocess.check_output(["node", "score.mjs"])) == pytest.approx(expected)
