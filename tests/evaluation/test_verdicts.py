"""The three verdicts hold at any base rate. benchmarks/verdicts.py has more trials of the same."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.special import expit, logit

from benchmarks.simulation import DISTORTIONS, at_rate
from benchmarks.verdicts import CLASSES, RATES, drawn, verdict_shares
from calibrant import audit
from calibrant.config import EvaluationConfig, config_text, make_config
from calibrant.evaluation.assessment import assess
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.sentences import describe_error
from calibrant.evaluation.verdict import forecasts_of, judge

RNG = np.random.default_rng(0)
FRAUD = at_rate(RNG.normal(0, 1.3, 200_000), 0.003)
FRAUDS = (RNG.random(200_000) < FRAUD).astype(int)
STORED_BY_THE_RELEASE = {
    "bins": 10,
    "binning": "quantile",
    "tolerance": 0.005,
    "resamples": 500,
    "subgroups": [],
    "costs": None,
}


def assessed(p, outcomes=FRAUDS, weights=None, groups=None, **settings):
    predictions = Predictions(outcomes, np.c_[1 - p, p], weights, groups)
    return assess(predictions, CLASSES, EvaluationConfig(resamples=100, **settings))


@pytest.mark.parametrize("rate", RATES)
def test_a_true_forecast_is_calibrated_once_there_are_events_enough(rate):
    few, many = verdict_shares("true", rate, 15, 60), verdict_shares("true", rate, 1000, 20)
    assert few["inconclusive"] >= 90 and many["calibrated"] >= 90
    assert few["calibrated"] == many["miscalibrated"] == 0


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("kind", list(DISTORTIONS)[1:])
def test_a_wrong_level_or_slope_is_caught_and_never_passed(kind, rate):
    assert verdict_shares(kind, rate, 200, 20)["miscalibrated"] >= 95
    assert verdict_shares(kind, rate, 15, 20)["calibrated"] == 0


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (0.25, "4.1 times too low ("),
        (0.5, "2.0 times too low ("),
        (2, "1.97 times too high ("),
    ],
)
def test_a_rare_outcomes_error_is_told_as_a_ratio(times, words):
    p = (FRAUD * times).clip(max=0.99)
    found = assessed(p)
    assert found["observed_expected"] == pytest.approx(FRAUDS.sum() / p.sum())
    assert describe_error(found).startswith(f"miscalibrated: risks are {words}")
    low, high = found.judgement.error.factors
    assert 0.8 * high < max(times, 1 / times) < 1.2 * low


@pytest.mark.parametrize(("slope", "word"), [("0.5", "under"), ("1.6", "over")])
def test_a_rare_outcomes_wrong_slope_is_named(slope, word):
    found = assessed(DISTORTIONS[f"logits times {slope}"](FRAUD))
    assert found.verdict == "miscalibrated" and f"{word}-confident" in describe_error(found)


def test_an_error_that_level_and_slope_both_miss_is_caught():
    p = np.random.default_rng(1).uniform(0.1, 0.9, 20_000)
    rows = drawn(p + 0.06 * np.cos(25 * (p - 0.5)), p, np.random.default_rng(2))
    assert judge(forecasts_of(rows, CLASSES)).verdict == "miscalibrated"


def test_a_trifle_is_calibrated_however_surely_it_is_shown():
    p = expit(np.random.default_rng(1).normal(0, 1, 400_000))
    found = judge(forecasts_of(drawn(expit(logit(p) + 0.05), p, np.random.default_rng(2)), CLASSES))
    assert found.verdict == "calibrated" and found.error.low > 0


def test_the_events_that_are_asked_for_settle_it():
    found = audit(FRAUDS[:10_000], FRAUD[:10_000])
    assert found.leaderboard["verdict"].tolist() == ["inconclusive"]
    needed = assessed(FRAUD[:10_000], FRAUDS[:10_000]).judgement.events_needed
    assert f"About {needed:,} events would settle it" in found.reason
    assert verdict_shares("true", 0.003, needed, 20)["calibrated"] >= 80
    assert verdict_shares("true", 0.003, needed // 3, 20)["calibrated"] <= 20


def test_weights_that_restore_the_base_rate_give_the_whole_tables_verdict():
    kept = (FRAUDS == 1) | (np.random.default_rng(1).random(len(FRAUDS)) < 0.05)
    outcomes, weights = FRAUDS[kept], np.where(FRAUDS[kept], 1, 20.0)
    true, low = (assessed(times * FRAUD[kept], outcomes, weights) for times in (1, 0.5))
    assert true.passes and true.judgement.error.factors[1] < 1.35
    assert low.verdict == "miscalibrated"
    assert low["observed_expected"] == pytest.approx(2, rel=0.1)
    assert not assessed(FRAUD[kept], outcomes).passes


def test_the_unit_of_the_weights_changes_nothing():
    weights = np.random.default_rng(1).lognormal(size=20_000)
    rows = FRAUD[:20_000], FRAUDS[:20_000]
    assert assessed(*rows, 1e6 * weights).metrics() == pytest.approx(
        assessed(*rows, weights).metrics(), rel=1e-6
    )


def test_copies_of_a_row_are_no_further_evidence():
    rng = np.random.default_rng(1)
    p, copies = expit(rng.normal(size=200)), np.arange(200).repeat(50)
    rows = p[copies], (rng.random(200) < p).astype(int)[copies]
    assert assessed(*rows).verdict == "miscalibrated"
    assert assessed(*rows, groups=copies).verdict == "inconclusive"


def test_a_users_tolerance_keeps_its_meaning():
    found = assessed(FRAUD / 4)
    above_the_floor = found["calibration_error"] - found.floor
    assert not assessed(FRAUD / 4, tolerance=0.9 * above_the_floor).passes
    assert assessed(FRAUD / 4, tolerance=1.1 * above_the_floor).passes
    assert assessed(FRAUD / 4, tolerance=0.005).verdict == "calibrated"


def test_the_tolerance_that_the_release_stored_as_a_default_is_unset():
    def tolerance(section, flags=None):
        Path("config.yaml").write_text(yaml.dump({"evaluation": section}))
        return make_config("config.yaml", flags).evaluation.tolerance

    assert tolerance(STORED_BY_THE_RELEASE) is None
    assert tolerance(STORED_BY_THE_RELEASE, {"evaluation.segments": False}) is None
    assert tolerance(STORED_BY_THE_RELEASE, {"evaluation.tolerance": 0.005}) == 0.005
    assert tolerance(STORED_BY_THE_RELEASE | {"tolerance": 0.01}) == 0.01
    assert tolerance({"tolerance": 0.005}) == 0.005


def test_a_tolerance_that_is_set_today_survives_storing():
    config = make_config(None, {"evaluation.tolerance": 0.005})
    Path("config.yaml").write_text(config_text(config, with_defaults=True))
    assert make_config("config.yaml").evaluation.tolerance == 0.005
    assert pickle.loads(pickle.dumps(config)).evaluation.tolerance == 0.005


def test_waves_that_only_cross_fitting_makes_are_no_miscalibration():
    """Each of four groups gets its mean outcome in the other folds, which is as good as true."""
    faulted = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        group, fold = rng.integers(4, size=2000), rng.integers(5, size=2000)
        y = (rng.random(2000) < 0.2 + 0.2 * group).astype(int)
        events, rows = (np.bincount(5 * group + fold, w).reshape(4, 5) for w in (y, None))
        others = (events.sum(1, keepdims=True) - events) / (rows.sum(1, keepdims=True) - rows)
        p = others[group, fold]
        forecasts = forecasts_of(Predictions(y, np.column_stack([1 - p, p])), "01")
        faulted.append([judge(forecasts, out_of_fold=o).error.low > 0 for o in (False, True)])
    naive, allowed_for = np.sum(faulted, axis=0)
    assert allowed_for <= 2 < 5 < naive
