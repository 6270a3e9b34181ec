"""Versions are compared on the same rows, before one is promoted."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from calibrant import Model
from calibrant.config import make_config
from calibrant.evaluation.audit import held_out_contender
from calibrant.own_models.estimators import as_classifier
from calibrant.own_models.validation import validate_model, validate_models
from calibrant.reporting.text import describe_moves
from samples import loans, trained

NEW = loans(2500, seed=7)


@cache
def model(seed=0, dropped=()):
    return trained(loans(1500, seed), {"models": "logistic", "data.drop": [*dropped]})[
        "logistic+platt"
    ].model


def settings(rows):
    rows.to_csv("new.csv", index=False)
    return partial(make_config, None, {"data.path": "new.csv", "evaluation.resamples": 100})


def change(old, new, rows=NEW):
    configured = settings(rows)
    return validate_models({"old": (old, configured), "new": (new, configured)}).comparison


def test_the_better_version_is_named_with_the_decisions_and_the_column_that_move():
    blind, whole = model(1, ("income",)), model()
    (found,) = change(blind, whole).changes
    before, after = (Model(each).predict_proba(NEW)[:, 1] for each in (blind, whole))
    y = NEW["default"] == "yes"
    assert found.better == "new" and found.gain_low > 0
    assert found.gain == pytest.approx(np.mean((y - before) ** 2 - (y - after) ** 2))
    assert {each.id for each in found.changed_rows} == set(
        NEW["id"][(before > 0.5) != (after > 0.5)]
    )
    assert found.columns["income"] > 0.8 and {each.column for each in found.groups} >= {"income"}
    assert change(whole, blind).changes[0].better == "old"


def test_like_versions_are_not_told_apart():
    assert change(model(), model(1)).changes[0].better is None


def test_rows_that_a_version_was_trained_on_are_no_evidence():
    found = change(model(), model(1), pd.concat([loans(1500), NEW[:500]]))
    assert 490 <= found.changes[0].rows <= 500
    assert "cannot be compared" in change(model(), model(1), loans(1500)).changes[0].reason


def test_a_column_that_moved_has_the_largest_psi():
    cohort = validate_model(
        model(), settings(NEW.assign(income=NEW["income"] + 15))
    ).comparison.cohort
    assert (cohort[0].column, cohort[0].shift) == ("income", "large")
    assert cohort[0].psi == pytest.approx(1, rel=0.25)  # The square of a shift of one deviation.
    assert {each.shift for each in cohort[1:]} == {"small"}


def test_a_run_compares_its_challenger_and_validate_names_the_versions(calibrant, project):
    quick = "--target=default", "--id=id", "--name=loans", "--set=explain.candidates=none"
    quick += "--set=models=tree", "--set=calibrators=platt"
    again = calibrant("run", "loans.csv", *quick, "--json").json
    assert again["champion"]["better"] is None and "no rows" in again["champion"]["reason"]
    NEW.to_csv("new.csv", index=False)
    said = " ".join(calibrant("run", "new.csv", *quick).out.split())
    assert "Keep the champion." in said and "Promote anyway" in said

    loans(1500, seed=8).to_csv("later.csv", index=False)
    both = "--model", "loans", "--model", "loans@challenger"
    found = calibrant("validate", "later.csv", *both, "--json").json
    assert [each["name"] for each in found["candidates"]] == ["loans", "loans@challenger"]
    assert "validate --model=loans/1 --model=loans/3" in Path(found["report"]).read_text()


def test_a_model_as_an_estimator_is_still_matched_by_its_columns_names():
    estimator = as_classifier(FrozenEstimator(Model(model()).as_estimator()), "it")
    found = validate_model(estimator, settings(NEW[NEW.columns[::-1]])).comparison.winner
    assert found.predictions.probabilities == pytest.approx(Model(model()).predict_proba(NEW))


@pytest.mark.parametrize("as_blank", [True, False])
def test_the_word_none_reaches_a_pipeline_as_it_did_in_training(as_blank):
    rows = NEW.replace({"region": {"south": "None"}})[["region", "default"]]
    configured = settings(rows)
    read = pd.read_csv("new.csv", keep_default_na=as_blank)
    own = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    own.fit(read[["region"]], read["default"])
    given = {"data.target": "default", "models": {"own": {"trained": "own.pkl"}}}
    found = validate_model(own, lambda defaults: make_config(configured(defaults), given))
    expected = own.predict_proba(read[["region"]])
    assert found.comparison.winner.predictions.probabilities == pytest.approx(expected)


def test_the_figures_from_training_are_those_that_the_run_gave():
    rows = loans(1500).assign(size=np.random.default_rng(0).lognormal(0, 1, 1500))
    found = trained(rows, {"models": "logistic", "data.weight": "size"})["logistic+platt"]
    kept = held_out_contender(found.model, make_config(None)).assessment
    assert (kept.rows, kept.verdict, kept.estimates) == (
        300,
        found.test.verdict,
        found.test.estimates,
    )


def test_a_threshold_that_differs_is_named():
    assert "threshold" not in describe_moves(change(model(), model(1)).changes[0])
    moved = change(model(), replace(model(), threshold=0.2)).changes[0]
    assert "The threshold goes from 50% to 20%" in describe_moves(moved)
