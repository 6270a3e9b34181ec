import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from calibrant import Model
from calibrant.config import Config
from calibrant.evaluation.predictions import Predictions
from calibrant.monitoring import checks
from calibrant.monitoring.checks import Check, Evidence, run_checks
from calibrant.monitoring.history import Version
from calibrant.monitoring.implied import CAVEAT, implied_performance
from samples import graded, loans, model


def alerts(night):
    return {check.name: check for check in night.alerts}


def test_a_quiet_night_passes_every_check(watch):
    night = watch.night(loans(1000, seed=1))
    assert {check.status for check in night.checks} == {"ok"}
    assert (night.status, night.advice, night.duel) == ("ok", [], None)


def test_a_perfectly_calibrated_model_raises_no_alarm_on_small_batches(champion):
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(1, 41):
        values = champion.schema.values_of(loans(200, seed))
        served = champion.probabilities(values)
        labelled = Predictions((rng.random(200) < served[:, 1]).astype(int), served)
        results = run_checks(Evidence(champion, Config().monitor, values, labelled))
        alarms += any(each.name == "calibration" and each.status != "ok" for each in results)
    assert alarms == 0


def test_doubled_odds_call_for_recalibration(watch):
    night = watch.night(loans(1000, seed=1, odds=2))
    assert list(alerts(night)) == ["calibration"]
    assert night.advice[0].startswith("Recalibrate")


def test_outcomes_that_no_longer_follow_the_columns_call_for_retraining(watch):
    night = watch.night(loans(1000, seed=1).assign(default=loans(1000, seed=2)["default"]))
    assert "discrimination" in alerts(night)
    assert night.advice[0].startswith("Retrain")


def test_rows_near_the_boundary_lower_the_confidence_without_any_outcome(watch, champion):
    rows = loans(3000, seed=1).drop(columns="default")
    night = watch.night(rows[Model(champion).predict_proba(rows).max(axis=1) < 0.8])
    assert "confidence" in alerts(night)
    assert "calibration_error" not in night.metrics
    assert CAVEAT in night.notes


def test_drift_is_ranked_by_its_effect_on_the_predictions(watch):
    rows = loans(2000, seed=1)
    drift = watch.night(rows.assign(income=rows["income"] - 12, age=rows["age"] + 20)).drift
    drifted = drift[drift["drifted"]].set_index("column")
    assert list(drifted.index) == ["income", "age"]
    assert drifted["impact"]["income"] > 1.2 * drifted["impact"]["age"]


def test_a_trifle_in_a_huge_batch_is_no_alert(watch):
    rows = loans(40_000, seed=1).drop(columns="default")
    night = watch.night(rows.assign(age=rows["age"] + 4))
    assert night.drift.set_index("column")["p_value"]["age"] < 1e-4
    assert night.status == "ok"


@pytest.mark.parametrize("column", ["income", "region"])
def test_a_wholly_blank_column_is_reported_and_every_other_check_runs(watch, column):
    night = watch.night(loans(1000, seed=1).assign(**{column: np.nan}))
    assert repr(column) in alerts(night)["new_blanks"].detail
    assert {check.status for check in night.checks} == {"ok", "alert"}
    assert checks.FIX_THE_DATA in night.advice
    assert night.duel is None


def test_a_new_category_is_reported(watch):
    night = watch.night(loans(1000, seed=1).replace("west", "abroad"))
    assert "'region'" in alerts(night)["new_categories"].detail
    assert any("'abroad'" in note for note in night.notes)


def test_a_check_that_cannot_run_does_not_stop_the_others(watch, monkeypatch):
    monkeypatch.setitem(checks.CHECKS, "broken", Check(lambda _: 1 / 0, "Mend it."))
    statuses = {each.name: each.status for each in watch.night(loans(1000, 1, odds=3)).checks}
    assert (statuses["broken"], statuses["calibration"]) == ("error", "alert")


def test_the_positive_class_comes_from_training_though_it_is_now_the_commoner(watch):
    rows = loans(1000, seed=1, odds=20)
    assert watch.night(rows).metrics["outcome_rate"] == (rows["default"] == "yes").mean() > 0.5


def test_many_classes_are_watched_too(watch):
    watch.champion = Version("1", model(table=graded))
    assert watch.night(graded(600, seed=1)).status == "ok"
    night = watch.night(graded(1000, seed=2).replace({"default": {"a": "b", "b": "a"}}))
    assert {"calibration", "discrimination"} <= alerts(night).keys()


def test_what_calibration_implies_is_what_happens():
    rng = np.random.default_rng(0)
    p = rng.beta(2, 4, 20_000)
    outcomes, implied = rng.random(len(p)) < p, implied_performance(np.column_stack([1 - p, p]))
    measured = {
        "accuracy": np.mean((p > 0.5) == outcomes),
        "brier": brier_score_loss(outcomes, p),
        "roc_auc": roc_auc_score(outcomes, p),
    }
    for name, value in measured.items():
        _, low, high = implied[f"estimated_{name}"]
        assert low < value < high < low + 0.02
