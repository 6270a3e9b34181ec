"""What each format stored must open for good. Never regenerate these fixtures."""

import pickle
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant import explain_lime, explain_shap, load, predict
from calibrant.config import make_config
from calibrant.models.scorers import SCORERS
from calibrant.models.storage import load_model
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.replay import Simulation
from calibrant.monitoring.watch import Version
from calibrant.tracking.store import open_store
from samples import ROOT, config_for

FIRST, SECOND, THIRD = FORMATS = [ROOT / f"tests/fixtures/format-{each}" for each in (1, 2, 3)]
MODELS = [model for stored in FORMATS for model in sorted((stored / "models").iterdir())]


def rows_of(stored):
    return pd.read_csv(stored / "rows.csv")


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_stored_model_gives_its_probabilities_and_can_be_explained(folder):
    model, rows = load(folder), rows_of(stored := folder.parents[1])
    expected = pd.read_csv(stored / "probabilities.csv", index_col="model").loc[folder.name]
    assert np.allclose(model.predict_proba(rows), expected.dropna(axis=1), rtol=0, atol=1e-7)
    assert np.isfinite(explain_shap(model, rows[:1]).values).all()
    assert explain_lime(model, rows[:1], max_samples=64, samples=64, width=1).as_list()


def test_every_kind_of_scorer_is_among_the_stored_models():
    assert {type(load_model(folder).scorer) for folder in MODELS} == set(SCORERS.values())


@pytest.mark.parametrize(
    ("stored", "name"), [(FIRST, "tree"), (SECOND, "matrix"), (THIRD, "scorecard")], ids=[*"123"]
)
def test_a_pickled_model_opens(stored, name):
    model, rows = pickle.loads((stored / "model.pickle").read_bytes()), rows_of(stored)
    expected = load(stored / "models" / name).predict_proba(rows)
    assert np.array_equal(model.predict_proba(rows), expected)


@pytest.mark.filterwarnings("ignore:The range of 20 refits")
def test_a_stored_model_keeps_its_reason_codes_held_out_scores_and_refits():
    model, expected = load(SECOND / "models/decisions"), pd.read_csv(SECOND / "answers.csv")
    found = predict(model, rows_of(SECOND), reasons="adverse", coverage=0.9, interval=True)
    found.to_csv("found.csv", index=False)
    kept = expected.filter(regex="probability|prediction|reason_code_1").columns
    pd.testing.assert_frame_equal(pd.read_csv("found.csv")[kept], expected[kept])


def test_a_stored_scorecard_keeps_its_points_and_its_sets():
    model, expected = load(THIRD / "models/scorecard"), pd.read_csv(THIRD / "answers.csv")
    predict(model, rows_of(THIRD), coverage=0.9).to_csv("found.csv", index=False)
    kept = ["points", "prediction", "prediction_set"]
    pd.testing.assert_frame_equal(pd.read_csv("found.csv")[kept], expected[kept])


def test_a_config_of_format_1_with_every_setting_opens():
    config = make_config(FIRST / "config.yaml")
    assert (config.name, config.evaluation.costs.threshold) == ("loans", 0.25)
    assert config.models["forest"].model_extra == {"n_estimators": 3}


def test_a_config_of_format_2_opens():
    config = make_config(SECOND / "config.yaml")
    assert (config.data.base_rate, config.monotone) == (0.2, {"age": "decreasing"})
    assert (config.monitor.missing_outcome, config.explain.bootstrap) == ("no", 20)


def test_a_config_of_format_3_opens():
    config = make_config(THIRD / "config.yaml")
    assert (config.evaluation.margin, config.evaluation.capacity) == (1.2, 500)
    assert (config.data.min_cases, config.data.kinds) == (5, {"note": "text"})
    assert (config.monitor.repeated_ids, config.score.table) == ("revise", "scores")


def test_a_history_of_format_1_goes_on(calibrant, project):
    client, experiment = open_store().client, open_store().experiment("loans")
    for night in sorted((FIRST / "nights").iterdir()):
        run = client.create_run(
            experiment, tags={"calibrant.watched": "be9aa7494d82bfe5"}
        ).info.run_id
        client.log_artifacts(run, night, "history")
        client.set_terminated(run)
    shutil.copy(FIRST / "rows.csv", "rows.csv")
    found = calibrant("monitor", "rows.csv", "--model", "loans", "--json").json
    assert (found["metrics"]["rows"], found["metrics"]["outcomes"]) == (0, 4)


def test_a_history_of_format_2_keeps_its_rows_its_waiting_outcome_and_its_alert():
    shutil.copytree(SECOND / "history", "history")
    Path("incoming").mkdir()
    shutil.copy(SECOND / "seen.csv", "incoming")
    rows_of(SECOND).drop(columns="default").to_csv("incoming/new.csv", index=False)
    champion = Version("1", load_model(SECOND / "models/decisions"))
    night = Simulation("loans", champion, Storage(Path("history").resolve())).night(
        config_for({"monitor.path": "incoming"}), datetime(2026, 12, 3, 2, tzinfo=UTC)
    )
    metrics, since = night.summary.metrics, {e.name: e.since for e in night.summary.open_alerts}
    assert (metrics["rows"], metrics["rows_repeated"], metrics["outcomes"]) == (12, 20, 1)
    assert since["calibration"] == datetime(2026, 12, 1, 2, tzinfo=UTC)
    assert (night.watch.state.rows, len(night.watch.state.timeline)) == (312, 3)


def test_a_history_of_format_3_keeps_its_held_row_its_erasure_and_its_alert():
    shutil.copytree(THIRD / "history", "history")
    Path("incoming").mkdir()
    shutil.copy(THIRD / "seen.csv", "incoming")  # The first of its 20 rows was forgotten.
    rows_of(THIRD).drop(columns="default").to_csv("incoming/new.csv", index=False)
    champion = Version("1", load_model(THIRD / "models/scorecard"))
    night = Simulation("loans", champion, Storage(Path("history").resolve())).night(
        config_for({"monitor.path": "incoming", "monitor.repeated_ids": "revise"}),
        datetime(2027, 1, 1, 2, tzinfo=UTC),
    )
    metrics, since = night.summary.metrics, {e.name: e.since for e in night.summary.open_alerts}
    assert (metrics["rows"], metrics["rows_repeated"], metrics["rows_revised"]) == (12, 19, 1)
    assert since["calibration"] == datetime(2026, 12, 30, 2, tzinfo=UTC)
    assert metrics["outcomes"] == 1
