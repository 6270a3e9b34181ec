import doctest

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import samples
from calibrant import audit
from calibrant.api import auditing
from calibrant.data.dataset import make_dataset
from calibrant.data.table import Table
from calibrant.errors import InputError
from calibrant.pipeline import prepare, run_pipeline
from samples import loans

RNG = np.random.default_rng(0)
MAIN, REST = RNG.normal(size=(2, 5000))
TRUTH = expit(MAIN + REST)
OUTCOMES = (RNG.random(5000) < TRUTH).astype(int)


def compared(frame, settings=None, test=None):
    config = samples.config_for({"models": "logistic"} | (settings or {}))
    dataset = make_dataset(Table(frame), config, None if test is None else Table(test))
    return run_pipeline(prepare(dataset, config))


def test_the_most_informative_of_the_calibrated_wins():
    forecasts = {
        "constant": np.full(5000, OUTCOMES.mean()),
        "bold": expit(1.6 * (MAIN + REST)),
        "partial": expit(0.83 * MAIN),
        "true": TRUTH,
    }
    found = audit(OUTCOMES, forecasts)
    assert found.leaderboard["name"].tolist() == ["true", "partial", "constant", "bold"]
    assert found.tied == [] and "no error was found" in found.reason


def test_calibration_comes_before_the_brier_score():
    found = audit(OUTCOMES, {"bold": expit(1.6 * (MAIN + REST)), "partial": expit(0.83 * MAIN)})
    assert found.winner == "partial"
    assert found.leaderboard["brier"].is_monotonic_decreasing


def test_forecasts_that_the_rows_cannot_tell_apart_are_tied():
    jitter = np.random.default_rng(1).normal(0, 0.02, 5000)
    found = audit(OUTCOMES, {"a": TRUTH, "b": expit(MAIN + REST + jitter)})
    assert {found.winner, *found.tied} == {"a", "b"}
    assert "is tied with it" in found.reason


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


def test_many_ties_are_counted_and_not_listed():
    p = expit(MAIN)
    found = audit(np.random.default_rng(1).random(len(p)) < p, dict.fromkeys("abcdefg", p))
    assert len(found.tied) == 6 and "b, c and 4 others are tied" in found.reason


def test_audit_takes_the_order_of_a_models_classes():
    p = expit(MAIN)
    outcomes = np.where(np.random.default_rng(1).random(len(p)) < p, "bad", "good")
    found = audit(outcomes, np.column_stack([1 - p, p]), classes=["good", "bad"])
    assert found.metrics == audit(outcomes, p, positive="bad").metrics
    assert audit([0.0, 1.0, 2.0], np.eye(3) / 2 + 1 / 6).metrics["accuracy"] == 1


def test_audit_takes_what_predict_proba_gives_and_any_labels():
    labels, expected = np.array(["bad", "good"])[OUTCOMES], audit(OUTCOMES, TRUTH).metrics
    assert audit(labels, np.c_[1 - TRUTH, TRUTH]).metrics == expected
    assert audit(pd.Series(OUTCOMES == 1), pd.Series(TRUTH)).metrics == expected
    assert audit(labels, 1 - TRUTH, positive="bad").metrics["brier"] == pytest.approx(
        expected["brier"]
    )


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([0.1, 0.2, 70], "row 3.*a probability from 0 to 1"),
        ([0.1, np.nan, 0.3], "row 2.*a blank"),
        ([0.1, 0.2], "3 outcomes"),
    ],
)
def test_audit_refuses_what_is_no_probability(p, message):
    with pytest.raises(InputError, match=message):
        audit([0, 1, 1], p)


def test_the_example_in_audits_docstring_holds():
    assert doctest.testmod(auditing, optionflags=doctest.ELLIPSIS) == (0, 1)


def test_the_reason_says_where_calibration_helped():
    reason = compared(
        loans(), {"models": ["tree", "logistic"], "calibrators": ["raw", "platt"]}
    ).reason
    assert "Calibration helped tree." in reason
    assert "no clear difference to the Brier score of logistic." in reason


def test_a_test_set_that_disagrees_is_reported_and_does_not_choose():
    found = compared(loans(), test=loans(seed=1, odds=3))
    assert found.winner.assessment.calibrated
    assert any("The test set finds an error" in warning for warning in found.warnings)


def test_subgroups_need_not_be_features_and_small_ones_are_not_judged():
    frame = loans(4000)
    frame.loc[:9, "region"] = "tiny"
    found = compared(frame, {"evaluation.subgroups": ["region", "age"], "data.drop": "region"})
    groups = found.subgroups.set_index("group")
    assert groups["status"][["south", "tiny"]].tolist() == ["too low", "too few rows"]
    assert groups["gap_low"]["south"] > 0
    assert groups["status"][groups["column"] == "age"].tolist() == ["inconclusive"] * 4
    assert any(warning.startswith("Where region is south") for warning in found.warnings)


@pytest.mark.parametrize(
    ("frame", "settings", "words"),
    [
        (
            loans().assign(letter=lambda f: f["default"] == "yes"),
            {},
            "'letter' gives the outcome away",
        ),
        (loans().assign(branch_id=np.arange(1200) % 300), {}, "'branch_id' looks like an id"),
        (pd.concat([loans(600)] * 2, ignore_index=True), {}, "duplicates of training rows"),
        (loans(300), {"calibrators": "isotonic"}, "too few for isotonic"),
        (loans().assign(default=loans(seed=9)["default"]), {}, "better than the base rate"),
    ],
)
def test_what_would_mislead_is_warned_of(frame, settings, words):
    assert any(words in warning for warning in compared(frame, settings).warnings)


def test_a_sound_table_gets_no_warning():
    assert compared(loans(2000)).warnings == []


def test_where_none_is_calibrated_the_nearest_to_it_wins_with_a_warning():
    found = audit(OUTCOMES, {"far": expit(MAIN + REST + 1.5), "near": expit(0.83 * MAIN + 0.25)})
    assert found.winner == "near"
    assert found.warnings[0].startswith("No candidate is calibrated")
