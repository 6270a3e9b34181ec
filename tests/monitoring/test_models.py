"""Every kind of champion is watched, and mended, as what it is."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from calibrant import Model
from samples import loans, trained


def challenger_of(nights):
    return nights.simulation.challenger.model


def gap(model, rows):
    return Model(model).predict_proba(rows)[:, 1].mean() - (rows["default"] == "yes").mean()


@pytest.fixture
def logged(nights, champion):
    """Watch another system's scores as they are, and give the way to add them to rows."""

    def scored(rows):
        return rows.assign(score=Model(champion).predict_proba(rows)[:, 1].round(5))

    settings = {"models": {"production": {"scores": ["score"]}}, "calibrators": "raw"}
    (candidate,) = trained(scored(loans(4000, seed=50)), settings).values()
    nights.watch(candidate.model)
    return scored


def test_logged_scores_are_watched_and_recalibrated_but_never_retrained(nights, logged):
    assert nights(logged(loans(1000, seed=1))).status == "ok"
    night = nights(logged(loans(2000, seed=2, odds=3)), challenger="retrain")
    assert list(night.alerts) == ["calibration"]
    assert any("can only be recalibrated" in note for note in night.notes)
    assert nights(logged(loans(2000, seed=3, odds=3))).challenger.built
    assert abs(gap(challenger_of(nights), logged(loans(5000, seed=4, odds=3)))) < 0.03


def test_a_column_behind_logged_scores_is_not_called_harmless(nights, logged):
    rows = loans(1000, seed=1).drop(columns="default")
    night = nights(logged(rows).assign(age=rows["age"] + 15))
    assert re.match("The column age went .* an unknown effect", night.alerts["column_drift"])
    rows = loans(1000, seed=2)
    night = nights(logged(rows.assign(income=rows["income"] * 100)))
    assert "'income' is about 98 times" in night.alerts["implausible_values"]
    assert night.challenger is None


def test_scores_in_percent_are_a_fault_of_the_data(nights, logged):
    rows = logged(loans(1000, seed=1))
    night = nights(rows.assign(score=rows["score"] * 100))
    assert "'score'" in night.alerts["schema"] and night.challenger is None


@pytest.mark.parametrize("method", ["recalibrate", "retrain"])
def test_a_blend_stays_a_blend(nights, method):
    nights.watch(
        trained(loans(3000), {"models": ["tree", "logistic", "blend"]})["blend+platt"].model
    )
    nights(loans(3000, seed=1, odds=3), challenger=method)
    again = challenger_of(nights)
    assert (again.name, set(again.provenance.members)) == ("blend+platt", {"tree", "logistic"})
    assert abs(gap(again, loans(5000, seed=2, odds=3))) < 0.03


def test_a_model_from_a_thinned_table_is_judged_at_the_real_rate(nights):
    population = loans(60_000, odds=0.05)
    bad = population["default"] == "yes"
    thinned = pd.concat([population[bad][:500], population[~bad][:500]])
    settings = {"models": "logistic", "data.base_rate": float(bad.mean())}
    nights.watch(trained(thinned, settings)["logistic+platt"].model)
    nights.settings["data.base_rate"] = 0.5  # It is of the training table, and not of the nights.
    assert nights(loans(5000, seed=1, odds=0.05)).status == "ok"
    night = nights(loans(10_000, seed=2, odds=0.09), challenger="retrain")
    assert list(night.alerts) == ["calibration"]
    assert abs(gap(challenger_of(nights), loans(20_000, seed=3, odds=0.09))) < 0.01
    shuffled = loans(5000, seed=4, odds=0.05).assign(default=population["default"])
    assert "discrimination" in nights(shuffled, challenger="none").alerts


@pytest.mark.parametrize("method", ["recalibrate", "retrain"])
def test_calibration_by_group_is_kept(nights, champion, method):
    def rows(count, seed, shift):
        found = loans(count, seed).assign(channel=["web", "shop"] * (count // 2))
        odds = logit(Model(champion).predict_proba(found)[:, 1]) + np.tile([1, -1], count // 2)
        happens = np.random.default_rng([seed, 2]).random(count) < expit(odds + shift)
        return found.assign(default=np.where(happens, "yes", "no"))

    settings = {"models": "logistic", "calibrate_by": "channel", "data.drop": "channel"}
    nights.watch(trained(rows(6000, 0, 0), settings)["logistic+platt"].model)
    quiet = nights(rows(1000, 1, 0))
    assert {check.name: check.status for check in quiet.checks}["subgroups"] == "ok"
    nights(rows(4000, 2, 1), challenger=method, challenger_rows=2800)
    for _, part in rows(6000, 3, 1).groupby("channel"):
        assert abs(gap(challenger_of(nights), part)) < 0.04
