"""These settings change what is fitted to held-out scores, or on which rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import samples
from calibrant import Model
from calibrant.columns.table import Table
from calibrant.errors import InputError
from calibrant.evaluation.audit import audit_table
from calibrant.models.calibrators import fit_calibrator
from calibrant.models.storage import load_model, save_model
from calibrant.training.updates import retrain
from samples import graded, loans, trained


def risk(candidate, frame):
    return Model(candidate.model).predict_proba(frame)[:, 1]


@pytest.mark.parametrize("odds", [0.05, 0.003])
def test_a_down_sampled_table_gives_the_population_s_risks(odds):
    population = loans(150_000, odds=odds).drop(columns="id")
    bad = population["default"] == "yes"
    sample = pd.concat([population[bad][:400], population[~bad][:1000]]).reset_index(names="id")
    settings = {
        "models": ["logistic", "spline", "blend"],
        "calibrators": ["raw", "platt", "isotonic"],
    }
    found = trained(sample, settings | {"data.base_rate": bad.mean()})
    for name in ("logistic+platt", "logistic+isotonic", "blend+raw"):
        assert risk(found[name], population).mean() == pytest.approx(bad.mean(), rel=0.12)
        assert found[name].assessment["brier_uncertainty"] == pytest.approx(bad.var(), rel=0.01)
    assert not found["logistic+raw"].assessment.passes
    reference = found["logistic+platt"].model.reference
    assert reference.probabilities[:, 1].mean() == pytest.approx(bad.mean(), rel=0.3)


def test_several_classes_take_their_shares_by_name():
    frame = graded()
    found = trained(frame, {"models": "logistic", "data.base_rate": {"c": 0.7, "a": 0.1}})
    rows = found["logistic+platt"].predictions
    assert np.average(rows.probabilities, 0, rows.weights) == pytest.approx(
        [0.1, 0.2, 0.7], abs=0.02
    )


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (graded, {"data.base_rate": 0.1}, "a share for each"),
        (graded, {"data.base_rate": {"a": 0.1}}, "add up to 1"),
        (loans, {"data.base_rate": {"bad": 0.1}}, "names 'bad'"),
        (loans, {"calibrate_by": "regoin"}, "Did you mean 'region'"),
        (loans, {"calibrate_by": "age", "data.group": "age"}, "holds its groups out whole"),
        (loans, {"split.repeats": 2, "split.ordered": True}, "only one set of folds"),
        (loans, {"calibrators": "matrix"}, "more than two classes"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(table, settings, message):
    with pytest.raises(InputError, match=message):
        trained(table(200), settings)


def test_calibrating_by_a_column_mends_its_groups_though_the_model_never_sees_it(tmp_path):
    frame, fresh = loans(4000), loans(20_000, seed=1)
    south = fresh["region"] == "south"
    blind = {"models": "logistic", "data.drop": "region"}
    plain, mended = (
        trained(frame, each)["logistic+platt"]
        for each in (blind, blind | {"calibrate_by": "region"})
    )
    rate = (fresh["default"] == "yes")[south].mean()
    assert risk(plain, fresh[south]).mean() < rate - 0.08
    assert risk(mended, fresh[south]).mean() == pytest.approx(rate, abs=0.03)
    assert mended.assessment["log_loss"] < plain.assessment["log_loss"]
    assert (
        not mended.model.scorer.members[0]
        .linear[mended.model.scorer.members[0].encoder.columns == 2]
        .any()
    )

    save_model(mended.model, tmp_path / "model")
    again = retrain(load_model(tmp_path / "model"), samples.dataset_of(frame), samples.config_for())
    assert Model(again).predict_proba(fresh[south])[:, 1].mean() == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize("table", [loans, graded])
def test_groups_that_differ_only_by_chance_are_left_nearly_alone(table):
    frame = table(1500).assign(
        branch=np.random.default_rng(5).choice([*"abcdefghijklmnopqrst"], 1500)
    )
    blind = {"models": "logistic", "data.drop": "branch"}
    plain, by_group = (
        trained(frame, each)["logistic+platt"]
        for each in (blind, blind | {"calibrate_by": "branch"})
    )
    assert np.abs(risk(plain, frame) - risk(by_group, frame)).mean() < 0.02
    assert by_group.assessment["log_loss"] == pytest.approx(plain.assessment["log_loss"], abs=0.008)


def test_a_refit_ships_all_rows_and_reports_the_same_test_figures():
    frame, settings = loans(400), {"models": ["tree", "logistic", "blend"]}
    plain, refitted = (trained(frame, settings | {"split.refit": each}) for each in (False, True))
    for name in plain:
        assert (
            refitted[name].assessment.estimates["brier"]
            == plain[name].assessment.estimates["brier"]
        )
        assert refitted[name].test.metrics() == plain[name].test.metrics()
        assert refitted[name].model.provenance.training_rows == 400
    assert refitted["tree+platt"].model.scorer.sizes[0] == 400


def test_repeats_steady_the_score_that_chooses():
    frame = loans(200)

    def spread(repeats):
        settings = {"models": "tree", "split.repeats": repeats, "split.test_size": 0}
        runs = [trained(frame, settings | {"seed": seed})["tree+platt"] for seed in range(8)]
        return np.std([each.assessment["brier"] for each in runs])

    assert spread(6) < 0.7 * spread(1)


def test_an_audit_of_a_down_sampled_file_follows_the_base_rate():
    rng = np.random.default_rng(0)
    risks = expit(rng.normal(-3.5, 1, 60_000))
    happened = rng.random(len(risks)) < risks
    kept = pd.DataFrame({"p": risks, "default": happened})[
        happened | (rng.random(len(risks)) < 0.1)
    ]
    verdicts = [
        audit_table(
            Table(kept), ["p"], samples.config_for({"data.id": None, "data.base_rate": rate})
        )[0].winner.assessment.verdict
        for rate in (None, happened.mean())
    ]
    assert verdicts == ["miscalibrated", "calibrated"]


def test_matrix_scaling_mends_classes_that_are_confused_and_is_tried_only_on_several():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6000, 3)) * 1.5
    logits -= logits.mean(axis=1, keepdims=True)
    truth = softmax(logits, axis=1)
    outcomes = (rng.random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    scores = softmax(logits @ [[1, 0.6, 0], [0, 1, 0], [0, 0, 0.5]] + [0.5, 0, 0], axis=1)

    def error(method):
        fitted = fit_calibrator(method, "probability", scores, outcomes)
        return np.abs(fitted.probabilities(scores) - truth).mean()

    assert error("matrix") < 0.02 < 0.04 < min(error("temperature"), error("platt"))
    settings = {"models": "logistic", "calibrators": ["platt", "matrix"]}
    assert list(trained(graded(200), settings)) == ["logistic+platt", "logistic+matrix"]
    assert list(trained(loans(200), settings)) == ["logistic+platt"]


def test_boosting_on_all_rows_keeps_the_level_that_its_calibrator_learned():
    frame, new = loans(4000, odds=0.02), loans(5000, seed=1)
    found = trained(frame, {"models": "boosting", "split.folds": 5})["boosting+platt"]
    shipped = found.model.probabilities(found.model.schema.values_of(new))[:, 1]
    assert shipped.mean() == pytest.approx(found.predictions.probabilities[:, 1].mean(), rel=0.1)
