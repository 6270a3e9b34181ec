import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import samples
from calibrant import Model
from calibrant.training import pipeline, recipes
from samples import loans, trained


def with_outcome(logits, **columns):
    happened = np.random.default_rng(9).random(len(logits)) < expit(logits)
    return pd.DataFrame({"id": range(len(logits)), **columns, "default": happened})


def distance(candidate, frame, logits):
    return np.abs(Model(candidate.model).predict_proba(frame)[:, 1] - expit(logits)).mean()


@pytest.mark.parametrize("name", ["logistic", "svm"])
def test_a_skewed_number_is_taken_by_its_logarithm(name):
    logs = np.random.default_rng(0).normal(size=1500)
    frame = with_outcome(1.5 * logs, amount=np.exp(2 * logs).round(4))
    assert distance(trained(frame, {"models": name})[f"{name}+platt"], frame, 1.5 * logs) < 0.1


def test_a_spline_follows_a_curve():
    age = np.random.default_rng(0).uniform(20, 80, 3000).round(1)
    logits = ((age - 50) / 15) ** 2 - 2
    found = trained(frame := with_outcome(logits, age=age), {"models": ["logistic", "spline"]})
    assert distance(found["spline+platt"], frame, logits) < 0.04
    assert distance(found["logistic+platt"], frame, logits) > 0.15


def by_district(effect):
    rng = np.random.default_rng(0)
    district, noise = rng.integers(300, size=6000), rng.normal(size=6000).round(2)
    logits = effect * rng.normal(size=300)[district] + noise
    return with_outcome(logits, district=[f"d{each}" for each in district], x=noise), logits


def test_every_level_of_a_large_category_counts_and_an_unknown_one_is_average():
    frame, logits = by_district(effect=1.5)
    candidate = trained(frame, {"models": "logistic"})["logistic+platt"]
    assert distance(candidate, frame, logits) < 0.1  # With 50 indicators alone it is 0.2.
    unknown = Model(candidate.model).predict_proba(pd.DataFrame({"district": ["new"], "x": [0.0]}))
    assert unknown[0, 1] == pytest.approx(0.5, abs=0.08)


def test_a_large_category_that_means_nothing_does_no_harm():
    frame, logits = by_district(effect=0)
    assert distance(trained(frame, {"models": "logistic"})["logistic+platt"], frame, logits) < 0.04


@pytest.mark.parametrize("structure", [{}, {"data.group": "age"}, {"split.ordered": True}])
def test_boosting_stops_early_on_a_large_table(structure, monkeypatch):
    monkeypatch.setattr(recipes, "EARLY_STOPPING_ROWS", 1000)
    monkeypatch.setattr(recipes, "EARLY_STOPPING_EVENTS", 100)
    settings = {"models": "boosting"} | structure
    setup = pipeline.prepare(samples.dataset_of(loans(), settings), samples.config_for(settings))
    fit = pipeline.train(setup.plans[0], setup.parts[-1], setup)
    assert 5 < len(fit.scorer.roots) < 200
