"""The checks that need outcomes, and which outcomes they may judge."""

import numpy as np
import pytest
from scipy.special import expit, logit

from calibrant import Model
from calibrant.config import MonitorConfig
from calibrant.errors import InputError
from calibrant.evaluation.predictions import Forecast
from calibrant.monitoring.checks.discrimination import Fall
from calibrant.monitoring.checks.results import Strength
from calibrant.monitoring.checks.sequential import Band, cusum, limit_of
from samples import graded, loans, model


def redrawn(rows, champion, change):
    """The rows with outcomes that follow a change of the champion's log odds."""
    chance = expit(change(logit(Model(champion).predict_proba(rows)[:, 1])))
    happens = np.random.default_rng(len(rows)).random(len(rows)) < chance
    return rows.assign(default=np.where(happens, "yes", "no"))


def test_a_calibrated_model_gathers_no_evidence_in_five_years():
    rng, settings = np.random.default_rng(0), MonitorConfig()
    p = rng.beta(2, 6, (5 * 365, 200))
    band, weights = Band.of(p[:20].ravel(), 10**6, settings), np.ones(200)
    ratios = [band.ratios(Forecast(rng.random(200) < each, each, weights)) for each in p]
    limit = limit_of(settings)
    assert not any(cusum(ratios[:end], limit).is_off for end in range(73, len(p), 73))


def test_doubled_odds_call_for_recalibration(nights):
    night = nights(loans(1000, seed=1, odds=2))
    assert list(night.alerts) == ["calibration"]
    assert night.advice[0].startswith("Recalibrate")


def test_evidence_adds_up_over_nights_and_dates_the_change(nights):
    assert {nights(loans(200, seed)).status for seed in range(1, 6)} == {"ok"}
    found = [nights(loans(200, seed, odds=1.6), challenger="none") for seed in range(6, 18)]
    assert (found[0].status, found[-1].status) == ("ok", "alert")
    assert "2025-03-06" <= found[-1].miscalibrated_since <= "2025-03-10"
    assert f"too low since {found[-1].miscalibrated_since}" in found[-1].alerts["calibration"]


def test_a_wrong_slope_is_found_though_the_average_is_right(nights, champion):
    rows = redrawn(loans(4000, seed=1), champion, lambda odds: 1.6 * (odds + 0.3) - 0.3)
    assert "too timid" in nights(rows).alerts["calibration"]


def test_groups_that_err_in_opposite_ways_are_named(nights, champion):
    nights.settings["evaluation.subgroups"] = "sex"
    rows = loans(4000, seed=1).assign(sex=["m", "f"] * 2000)
    night = nights(redrawn(rows, champion, lambda odds: odds + np.tile([0.7, -0.7], 2000)))
    assert list(night.alerts) == ["subgroups"]
    assert (
        "Where sex is 'm', the probabilities of 'yes' have been too low"
        in night.alerts["subgroups"]
    )
    assert (
        "Where sex is 'f', the probabilities of 'yes' have been too high"
        in night.alerts["subgroups"]
    )


def test_outcomes_that_no_longer_follow_the_columns_call_for_retraining(nights):
    night = nights(loans(1000, seed=1).assign(default=loans(1000, seed=2)["default"]))
    assert "discrimination" in night.alerts
    assert night.advice[0].startswith("Retrain")


@pytest.mark.parametrize(("events", "strength"), [(5, Strength.HINT), (200, Strength.FOUND)])
def test_a_fall_in_auc_on_a_handful_of_events_opens_no_alert(events, strength):
    assert Fall(0.8, 0.3, 0.125, 0, events).strength(MonitorConfig()) is strength


def test_the_positive_class_comes_from_training_though_it_is_now_the_commoner(nights):
    rows = loans(1000, seed=1, odds=20)
    assert nights(rows).metrics["outcome_rate"] == (rows["default"] == "yes").mean() > 0.5


def test_many_classes_are_watched_too(nights):
    nights.watch(model(table=graded))
    assert nights(graded(600, seed=1)).status == "ok"
    night = nights(graded(1000, seed=2).replace({"default": {"a": "b", "b": "a"}}))
    assert {"calibration", "discrimination"} <= night.alerts.keys()


def test_only_mature_rows_are_judged_and_no_outcome_by_then_can_mean_no(nights):
    nights.settings |= {"monitor.outcome_delay": "30d", "monitor.missing_outcome": "no"}
    rows = loans(1000, seed=1)
    bad = rows[rows["default"] == "yes"]
    early = nights(rows.drop(columns="default"), outcomes=bad[["id", "default"]])
    assert (early.status, "brier" in early.metrics) == ("ok", False)
    assert "brier" not in nights(days=29).metrics
    mature = nights(days=1)
    assert (list(mature.alerts), mature.metrics["outcome_rate"]) == (["new_data"], len(bad) / 1000)


def test_a_missing_outcome_that_is_no_class_is_refused(nights):
    with pytest.raises(InputError, match="missing_outcome is 'repaid'"):
        nights(loans(300, seed=1), outcome_delay="0d", missing_outcome="repaid")


def test_bad_outcomes_that_are_known_sooner_are_not_judged(nights):
    for seed in range(1, 4):
        rows = loans(2000, seed)
        chance = np.where(rows["default"] == "yes", 0.8, 0.25)
        known = np.random.default_rng(seed + 9).random(2000) < chance
        night = nights(rows.assign(default=rows["default"].where(known)), promotion="automatic")
        assert (night.alerts, night.challenger) == ({}, None)
    assert "cannot be judged" in night.headline
    assert any("of 6,000 rows have an outcome, and those differ" in note for note in night.notes)


@pytest.mark.parametrize(("stated", "promoted"), [("unknown", False), ("fair", True)])
def test_partial_outcomes_promote_nothing_unless_they_are_stated_to_be_fair(
    nights, stated, promoted
):
    for seed in (1, 2):
        rows = loans(3000, seed, odds=4)
        half = rows.assign(default=rows["default"].where(rows.index % 2 == 0))
        night = nights(half, promotion="automatic", partial_outcomes=stated)
    assert "calibration" in night.alerts
    assert (night.challenger.clearly_better, night.challenger.promoted) == (True, promoted)
