"""A model that exists is judged on new rows, and calibrated anew, however few they are."""

import shlex
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.svm import LinearSVC

import samples
import user_models
from calibrant import Model, load
from calibrant.cli.options import config_from
from calibrant.errors import InputError
from calibrant.models.storage import save_model
from calibrant.own_models.recalibration import recalibration, seen_in_training
from calibrant.own_models.validation import validate_model
from calibrant.training.pipeline import prepare, run_pipeline
from samples import graded, loans

QUICK = ["--set", "evaluation.resamples=100"]


def configured(frame, settings=None, own=None):
    frame.to_csv("rows.csv", index=False)
    flags = {"data.path": "rows.csv", "models": {"original": own or {"trained": "old"}}}
    return partial(config_from, None, QUICK[1:], flags | (settings or {}))


def recalibrated(trained, frame, settings=None, own=None):
    config, dataset = recalibration(trained, configured(frame, settings, own))
    return run_pipeline(prepare(dataset, config, given={"original": trained}))


def methods(comparison):
    return {each.method for each in comparison.ranked}


def with_events(frame, events):
    return frame.drop(frame.index[frame["default"] == "yes"][events:])


def scored(rows, seed, odds=1):
    frame = loans(rows, seed, odds)
    return frame.assign(p_prod=samples.served().predict_proba(frame)[:, 1])


def test_a_small_file_gets_an_intercept_alone():
    new = loans(120, 5, odds=25)
    found = recalibrated(samples.model(), new)
    assert methods(found) == {"raw", "intercept"} and "only an intercept" in " ".join(found.notes)
    models = (samples.served(), Model(found.winner.model))
    before, after = (each.predict_proba(new)[:, 1] for each in models)
    assert np.ptp(logit(after) - logit(before)) < 0.5 < np.ptp(logit(before))
    assert after.mean() == pytest.approx((new["default"] == "yes").mean(), abs=0.005)


@pytest.mark.parametrize(
    ("events", "expected"), [(2, set()), (25, {"platt"}), (200, {"platt", "isotonic"})]
)
def test_the_calibrators_follow_the_rarest_class(events, expected):
    found = recalibrated(samples.model(), with_events(loans(700, 5), events))
    assert methods(found) == {"raw", "intercept", *expected}
    assert (found.winner.test is not None) == (events == 200)


def test_a_class_with_one_row_cannot_be_recalibrated_but_can_be_validated():
    with pytest.raises(InputError, match=r"Class 'yes' has 1 row in rows\.csv"):
        recalibrated(samples.model(), with_events(loans(60, 5), 1))
    for events in (0, 1):
        new = with_events(loans(60, 5), events)
        found = validate_model(samples.model(), configured(new)).comparison.summary()
        assert found.candidates[0]["observed_expected"] < 0.2


def test_the_classes_and_columns_are_the_models_whatever_this_table_suggests():
    past = graded().assign(grade=lambda rows: (rows["age"] % 3).map({0: "1", 1: "2", 2: "x"}))
    old = samples.trained(past, {"data.positive": ["a", "b"]})["logistic+platt"].model
    new = graded(300, 3).query("default != 'b'").assign(grade=1, note=lambda rows: rows["age"] % 2)
    found = recalibrated(old, new.iloc[:, ::-1], {"calibrators": "raw"}).winner.model
    assert found.target.classes == old.target.classes and "note" not in found.schema.names
    np.testing.assert_allclose(Model(found).predict_proba(past), Model(old).predict_proba(past))
    with pytest.raises(InputError, match=r"data\.positive cannot change them"):
        recalibrated(old, new, {"data.positive": "c"})


def test_several_classes_are_validated_and_recalibrated():
    old, new = samples.model("logistic", "platt", graded), graded(600, 3)
    new = new.drop(new.index[new["default"] == "a"][30:])
    assert not validate_model(old, configured(new)).comparison.winner.assessment.passes
    found = recalibrated(old, new)
    assert "matrix" in methods(found) and found.winner.assessment.passes


def test_margins_get_a_slope_even_from_few_rows_and_cannot_be_validated():
    past, new = loans(300, 1), with_events(loans(100, 2), 10)
    old, settings = LinearSVC().fit(past[["age"]], past["default"]), {"data.target": "default"}
    assert methods(recalibrated(old, new, settings)) == {"platt"}
    with pytest.raises(InputError, match="gives margins"):
        validate_model(old, configured(new, settings))


def test_a_file_of_nothing_but_scores_and_outcomes_is_recalibrated():
    new = scored(400, 2, odds=4)[["p_prod", "default"]]
    found = recalibrated(None, new, {"data.target": "default"}, {"scores": "p_prod"})
    mean = Model(found.winner.model).predict_proba(new[["p_prod"]])[:, 1].mean()
    assert mean == pytest.approx((new["default"] == "yes").mean(), abs=0.01)


def test_rows_from_training_are_told_from_rows_that_merely_look_alike():
    model = samples.model()
    assert "in the model's training" in seen_in_training(model, model.schema.values_of(loans()))[0]
    assert not seen_in_training(model, model.schema.values_of(loans(5000, 9)))
    coarse = samples.trained(loans().drop(columns="income"))["logistic+platt"].model
    assert not seen_in_training(coarse, coarse.schema.values_of(loans(5000, 9)))


def test_validate_sets_new_rows_beside_training_and_changes_nothing(calibrant):
    candidate = samples.trained(loans(), {"data.group": "age"})["logistic+platt"]
    save_model(candidate.model, Path("old"))
    new = loans(150, 5, odds=8).rename(columns={"default": "late"})
    new.to_csv("new.csv", index=False)
    assert "--target" in calibrant("validate", "new.csv", "--model", "old").refusal
    found = calibrant("validate", "new.csv", "--model=old", "--target=late", *QUICK, "--json").json
    (now,), then = found["candidates"], found["training"]["metrics"]
    p = Model(candidate.model).predict_proba(new)[:, 1]
    assert now["metrics"]["brier"] == pytest.approx(np.mean((p - (new["late"] == "yes")) ** 2))
    assert now["verdict"] == "miscalibrated"
    for metric in ("brier", "roc_auc"):
        assert then[metric] == pytest.approx(candidate.test[metric], rel=0.01)
    assert (
        "Held out when trained" in Path(found["report"]).read_text() and not Path("mlruns").exists()
    )


def test_validate_takes_a_boosters_own_file_and_offers_the_remedy(calibrant):
    joblib.dump(user_models.fitted("lightgbm"), "old.pkl")
    with_events(user_models.table(500), 30).to_csv("new.csv", index=False)
    done = calibrant("validate", "new.csv", "--model", "old.pkl", "--target", "default", *QUICK)
    assert "calibrant recalibrate new.csv --model old.pkl --target default" in done.out, done.err


def test_audit_offers_no_remedy_where_none_is_needed(calibrant):
    scored(600, 2).to_csv("scored.csv", index=False)
    done = calibrant("audit", "scored.csv", "--target=default", "--probability=p_prod", *QUICK)
    assert "p_prod" in done.out and "recalibrate" not in done.out


def test_production_is_watched_as_it_is_by_the_command_that_audit_prints(calibrant, prefect):
    past = scored(1500, 2).assign(p_prod=lambda rows: rows["p_prod"] ** 0.5, p_other=0.9)
    past.to_csv("my scores.csv", index=False)
    flags = ["--target=default", "--probability=p_other", "--probability=p_prod", "--name=prod"]
    printed = calibrant("audit", "my scores.csv", *flags, *QUICK).out.splitlines()[-1]
    command = shlex.split(printed)[2:]
    found = calibrant(*command, "--id=id", "--set=calibrators=[raw]", "--json").json
    assert (found["name"], found["winner"], found["alias"]) == ("prod", "logged+raw", None)
    assert calibrant("promote", "prod", "1").code == 0  # It is miscalibrated, so that takes a word.
    np.testing.assert_allclose(load("prod").predict_proba(past)[:, 1], past["p_prod"])

    night = past[:600].drop(columns=["default", "p_other"])
    night.assign(id="new" + night["id"], age=night["age"] + 25).to_csv("night.csv", index=False)
    watched = calibrant("monitor", "night.csv", "--model", "prod", "--json").json
    assert [each["column"] for each in watched["drift"] if each["drifted"]] == ["age"]


def test_a_registered_model_is_recalibrated_under_a_new_name(calibrant, project):
    (new := loans(120, 5, odds=25)).to_csv("site.csv", index=False)
    flags = ["--model=loans", "--name=loans-site", "--set=explain.candidates=none", *QUICK]
    found = calibrant("recalibrate", "site.csv", *flags, "--json").json
    assert (found["winner"], found["model_version"]) == ("original+intercept", "1")
    assert {each["column"] for each in found["subgroups"]} == {"region"}
    model = load("loans-site/1")
    assert model.predict_proba(new)[:, 1].mean() > 0.8
    assert pd.Series(model.predict(new) == "yes").equals(
        pd.Series(model.predict_proba(new)[:, 1] >= 0.25)
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "either --model or --probability"),
        (["--probability=p_prod"], "--target"),
        (["--probability=p_prd", "--target=default"], "'p_prd'"),
        (["--probability=age", "--target=default"], "a probability from 0 to 1"),
        (["--model=absent.txt", "--target=default"], "absent.txt"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flags, cause, calibrant):
    scored(100, 2).to_csv("scored.csv", index=False)
    assert cause in calibrant("recalibrate", "scored.csv", *flags).refusal
    assert not Path("mlruns").exists()
