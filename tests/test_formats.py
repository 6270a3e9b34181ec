"""What format 1 stored must open for good. Never regenerate these fixtures."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

from calibrant import explain_lime, explain_shap, load
from calibrant.config import make_config
from calibrant.tracking.store import open_store
from samples import ROOT

STORED = ROOT / "tests/fixtures/format-1"
ROWS = pd.read_csv(STORED / "rows.csv")
EXPECTED = pd.read_csv(STORED / "probabilities.csv")


@pytest.mark.parametrize("name", EXPECTED["model"].unique())
def test_a_stored_model_gives_its_probabilities_and_can_be_explained(name):
    model = load(STORED / "models" / name)
    expected = EXPECTED[EXPECTED["model"] == name].dropna(axis=1).iloc[:, 1:]
    assert np.allclose(model.predict_proba(ROWS), expected, rtol=0, atol=1e-7)
    assert np.isfinite(explain_shap(model, ROWS[:1]).values).all()
    assert explain_lime(model, ROWS[:1], max_samples=64, samples=64, width=1).as_list()


def test_a_pickled_model_opens():
    model = pickle.loads((STORED / "model.pickle").read_bytes())
    expected = load(STORED / "models/tree").predict_proba(ROWS)
    assert np.array_equal(model.predict_proba(ROWS), expected)


def test_a_stored_config_with_every_setting_opens():
    config = make_config(STORED / "config.yaml")
    assert (config.name, config.evaluation.costs.threshold) == ("loans", 0.25)
    assert config.models["forest"].model_extra == {"n_estimators": 3}


def test_a_stored_history_goes_on(calibrant, project):
    client, experiment = open_store().client, open_store().experiment("loans")
    for night in sorted((STORED / "nights").iterdir()):
        run = client.create_run(
            experiment, tags={"calibrant.watched": "be9aa7494d82bfe5"}
        ).info.run_id
        client.log_artifacts(run, night, "history")
        client.set_terminated(run)
    shutil.copy(STORED / "rows.csv", "rows.csv")
    found = calibrant("monitor", "rows.csv", "--model", "loans", "--json").json
    assert (found["metrics"]["rows"], found["metrics"]["outcomes"]) == (0, 4)
