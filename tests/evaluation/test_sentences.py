import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from benchmarks.simulation import at_rate
from calibrant import audit
from calibrant.evaluation.sentences import describe_models
from calibrant.formatting import factor, percent
from calibrant.reporting.text import leaderboard_key
from samples import audited, compared, loans, public_file

RNG = np.random.default_rng(0)
MAIN, REST = RNG.normal(size=(2, 5000))
TRUTH = expit(MAIN + REST)
OUTCOMES = (RNG.random(5000) < TRUTH).astype(int)


@pytest.mark.parametrize(
    ("p", "words"),
    [
        (expit(2 * (MAIN + REST)), "over-confident (slope 0."),
        (expit((MAIN + REST) / 2), "under-confident (slope "),
        (expit(MAIN + REST + 0.5), "too high overall"),
        (np.full(5000, 0.5), "No candidate is clearly better than the base rate"),
        (1 - TRUTH, "name it as the positive"),
    ],
)
def test_the_verdict_says_what_is_wrong(p, words):
    assert words in repr(audit(OUTCOMES, p))


def test_the_report_says_where_calibration_helped():
    found = compared(loans(), {"models": ["tree", "logistic"], "calibrators": ["raw", "platt"]})
    reason = describe_models(found.ranked)
    assert "Calibration helped tree." in reason
    assert "no clear gain in Brier score for logistic." in reason


def test_a_model_trained_on_thinned_rows_is_told_from_one_that_knows_nothing():
    rng = np.random.default_rng(1)
    truth = at_rate(1.1 * rng.normal(size=20_000), 0.05)
    frame = pd.DataFrame({"y": rng.random(20_000) < truth, "p": expit(logit(truth) + 2.5)})
    frame["region"] = rng.choice([*"abcdef"], 20_000)
    found = audited(frame, {"evaluation.subgroups": "region"})
    assert "times too high" in found.reason and "It ranks well (AUC 0.7" in found.reason
    promised = float(re.search(r"to about ([\d.]+),", found.reason)[1])
    assert promised == pytest.approx(np.mean((frame["y"] - truth) ** 2), rel=0.01)
    assert (found.subgroups["gap_high"] < 0).all()
    (warning,) = found.warnings
    assert re.fullmatch(r"p has its odds off by a factor of at least 11\.\d\. Do not .*", warning)


def test_what_is_said_of_calibration_agrees_with_the_verdicts_of_four_classes():
    frame = pd.read_csv(public_file("hpc_data.csv")).rename(columns={"class": "default"})
    found = compared(frame, {"data.id": None, "calibrators": ["raw", "platt"]})
    assert found.leaderboard()["verdict"].tolist() == ["inconclusive", "inconclusive"]
    assert "mended" not in describe_models(found.ranked)
    assert re.search(
        r"the odds of '(\w+)' may be off .* rows of '\1' would settle it", found.reason
    )


@pytest.mark.parametrize(
    ("penalty", "words"), [(1e4, "mended"), (1, "gave no clear gain in Brier")]
)
def test_calibration_is_said_to_mend_only_what_the_table_shows_mended(penalty, words):
    models = {"mine": {"estimator": "logistic", "C": 1 / penalty}}
    found = compared(loans(6000), {"models": models, "calibrators": ["raw", "platt"]})
    verdicts = found.leaderboard().set_index("name")["verdict"]
    assert verdicts["mine+platt"] == "calibrated"
    assert (verdicts["mine+raw"] == "miscalibrated") == (words == "mended")
    assert f"Calibration {words}" in describe_models(found.ranked)


FORECASTS = st.tuples(
    st.sampled_from([0, 0, 0.15, -0.7, 2]), st.sampled_from([1, 1, 0, 0.5, 1.6, -1])
)


@given(
    rows=st.sampled_from([40, 300, 3000, 12_000]),
    rate=st.sampled_from([0.02, 0.3, 0.9]),
    forecasts=st.lists(FORECASTS, min_size=1, max_size=3),
    weighted=st.booleans(),
    seed=st.integers(0, 999),
)
def test_no_sentence_contradicts_the_table_beside_it(rows, rate, forecasts, weighted, seed):
    rng = np.random.default_rng(seed)
    signal = rng.normal(0, 1.2, rows)
    outcomes = np.append([True, False], (rng.random(rows) < at_rate(signal, rate))[2:])
    frame = pd.DataFrame(
        {
            f"p{at}": expit(logit(at_rate(slope * signal, rate)) + shift)
            for at, (shift, slope) in enumerate(forecasts)
        }
    )
    table = frame.assign(y=outcomes, w=rng.lognormal(0, 0.5 * weighted, rows), side=signal > 0)
    settings = {"data.weight": "w", "evaluation.subgroups": "side"}
    summary = audited(table, settings, list(frame)).summary()
    check_the_leaderboard(summary)
    check_the_reason(summary)
    check_the_warnings(summary)


def check_the_leaderboard(summary):
    lines = summary.candidates
    for each in lines:
        low, high = each["odds_error_low"], each["odds_error_high"]
        verdict = (
            "miscalibrated" if low >= 1.25 else "calibrated" if high <= 1.25 else "inconclusive"
        )
        assert each.verdict == verdict
    scores = [each[summary.ranked_by] for each in lines]
    key = leaderboard_key(summary)
    assert ("log loss" in key) == (summary.ranked_by == "log_loss" and len(lines) > 1)
    assert (scores == sorted(scores)) == ("except for the winner" not in key)
    assert summary.tied == [each.name for each in lines[1:] if each.name in summary.tied]


def check_the_reason(summary):
    winner, reason = summary.candidates[0], summary.reason
    assert re.match(rf"{winner.name}( wins, \w+)? is {winner.verdict}: ", reason)
    claims = {
        "too low": winner["observed_expected_low"] > 1,
        "too high": winner["observed_expected_high"] < 1,
        "over-confident": winner["calibration_slope_high"] < 1,
        "under-confident": winner["calibration_slope_low"] > 1,
        "would settle it": winner.verdict == "inconclusive",
        "tied with it": bool(summary.tied),
        "It ranks": winner.verdict == "miscalibrated" and winner["roc_auc"] > 0.5,
    }
    assert [words for words, holds in claims.items() if words in reason and not holds] == []
    ratio = winner["observed_expected"]
    figures = {
        r"a factor of ([\d.]*\d)": factor(winner["odds_error_high"]),
        r"risks are ([\d.,]+) times": factor(max(ratio, 1 / ratio)),
        r"slope (-?[\d.]+)": f"{winner['calibration_slope']:.2f}",
    }
    for pattern, figure in figures.items():
        assert set(re.findall(pattern, reason)) <= {figure}


def check_the_warnings(summary):
    winner, said = summary.candidates[0], " ".join(summary.warnings)
    assert ("at face value" in said) == (winner.verdict == "miscalibrated")
    if "No candidate is calibrated" in said:
        assert all(each.verdict == "miscalibrated" for each in summary.candidates)
    if "No candidate is clearly better" in said:
        assert not any(each["roc_auc_low"] > 0.5 for each in summary.candidates)
    ruled = [each.rule for each in summary.segments]
    for group in summary.subgroups:
        if f"Where side is {group.group} (" in said:
            assert group.verdict == "miscalibrated" or f"side is {group.group}" in ruled
            assert f"says {percent(group.predicted)} and {percent(group.observed)} happens" in said
