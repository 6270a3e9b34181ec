"""The three verdicts hold at any base rate. benchmarks/verdicts.py has more trials of the same."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.special import expit, logit

from benchmarks.simulation import DISTORTIONS, at_rate
from benchmarks.verdicts import CLASSES, RATES, drawn, verdict_shares
from calibrant import audit
from calibrant.config import EvaluationConfig, make_config
from calibrant.errors import InputError
from calibrant.evaluation.assessment import assess
from calibrant.evaluation.curves import reliability_curves
from calibrant.evaluation.gaps import draw_calibrated
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.sentences import describe_error
from calibrant.evaluation.verdict import forecasts_of, judge, luck_of_training
from calibrant.models.calibrators import fit_calibrator
from samples import compared, loans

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
    enough = 200 if kind.startswith("odds") else 1000
    assert verdict_shares(kind, rate, enough, 20)["miscalibrated"] >= 95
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
    rows = drawn(p + 0.09 * np.cos(25 * (p - 0.5)), p, np.random.default_rng(2))
    assert judge(forecasts_of(rows, CLASSES), 1.25).verdict == "miscalibrated"


@pytest.mark.parametrize(("off", "settled"), [(1.15, "calibrated"), (1.35, "miscalibrated")])
def test_more_rows_settle_a_verdict_and_never_reverse_it(off, settled):
    p = expit(np.random.default_rng(1).normal(0, 1, 200_000))
    rows = drawn(expit(logit(p) + np.log(off)), p, np.random.default_rng(2))
    found = [
        judge(forecasts_of(rows.take(np.arange(count)), CLASSES), 1.25)
        for count in (200, 1000, 5000, 25_000, 200_000)
    ]
    assert {each.verdict for each in found} == {"inconclusive", settled}
    assert found[-1].verdict == settled and found[-1].error.low > 0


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


def test_the_margin_is_where_the_verdicts_part():
    verdicts = [assessed(FRAUD / 2, margin=margin).verdict for margin in (1.5, 2, 3)]
    assert verdicts == ["miscalibrated", "inconclusive", "calibrated"]


@pytest.mark.parametrize("section", [STORED_BY_THE_RELEASE, {"tolerance": None}])
def test_a_tolerance_that_a_release_stored_as_its_default_is_dropped(section, recwarn):
    Path("config.yaml").write_text(yaml.dump({"evaluation": section}))
    assert make_config("config.yaml").evaluation == EvaluationConfig() and not recwarn


def test_a_users_own_tolerance_is_never_dropped_in_silence():
    Path("config.yaml").write_text("evaluation: {tolerance: 0.02, bins: 7}")
    with pytest.warns(UserWarning, match=r"evaluation\.margin"):
        assert make_config("config.yaml").evaluation.bins == 7
    with pytest.raises(InputError, match=r"evaluation\.margin"):
        make_config(None, {"evaluation.tolerance": 0.02})


@pytest.mark.parametrize("curve", ["binned", "isotonic"])
def test_a_true_forecast_keeps_its_whole_curve_in_the_band(curve):
    rng, inside = np.random.default_rng(3), 0
    for _ in range(60):
        p = rng.beta(2, 5, 600)
        forecast = drawn(p, p, rng).headline()
        curves = reliability_curves(forecast, *draw_calibrated(forecast, EvaluationConfig(), rng))
        table = getattr(curves, curve).round(8)
        inside += table["observed"].between(table["band_low"], table["band_high"]).all()
    assert inside >= 54


def test_a_rare_outcomes_curve_has_like_numbers_of_events_at_each_point():
    curve = assessed(FRAUD).headline_curves.binned
    events = curve["rows"] * curve["observed"]
    assert len(curve) == 10 and events.max() < 2 * events.min()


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
        faulted.append([judge(forecasts, 1.25, luck=o).error.low > 0 for o in (None, {})])
    naive, allowed_for = np.sum(faulted, axis=0)
    assert allowed_for <= 2 < 5 < naive


def test_the_luck_of_a_calibrator_is_its_error_in_new_rows():
    """The scores are true log odds, so whatever a calibrator adds to them is luck."""
    errors, lucks = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        scores, fold = rng.normal(size=(1500, 1)), np.arange(1500) % 5
        y = (rng.random(1500) < expit(scores[:, 0])).astype(int)
        held_out = np.zeros((1500, 2))
        for part in (fold == number for number in range(5)):
            fitted = fit_calibrator("platt", "margin", scores[~part], y[~part])
            held_out[part] = fitted.probabilities(scores[part])
        shipped = fit_calibrator("platt", "margin", scores, y).probabilities(scores)
        errors.append(np.average((logit(shipped[:, 1]) - scores[:, 0]) ** 2, 0, shipped.prod(1)))
        lucks.append(luck_of_training(Predictions(y, held_out), shipped, "01", 0.8, trains=False))
    assert np.mean([each["1"] for each in lucks]) == pytest.approx(np.mean(errors), rel=0.3)


def test_isotonic_steps_get_a_wider_bound_than_platts_two_numbers():
    found = compared(loans(3000), {"calibrators": ["platt", "isotonic"]}).leaderboard()
    highs = found.set_index("name")["odds_error_high"]
    assert highs["logistic+isotonic"] > highs["logistic+platt"] + 0.03
