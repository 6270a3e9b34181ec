import numpy as np
import pandas as pd
import pytest

from benchmarks import false_alarms
from calibrant.evaluation.backtest import warn_of_periods
from calibrant.evaluation.summary import Period
from samples import compared, loans, public_file


def test_a_test_set_that_disagrees_is_reported_and_does_not_choose():
    found = compared(loans(), test=loans(seed=1, odds=3))
    assert found.winner.assessment.passes
    assert any("The test set finds an error" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    ("frame", "settings", "words"),
    [
        (
            loans().assign(letter=lambda f: f["default"] == "yes"),
            {},
            "'letter' gives the outcome away",
        ),
        (loans(300), {"calibrators": "isotonic"}, "too few for isotonic"),
        (loans().assign(default=loans(seed=9)["default"]), {}, "better than the base rate"),
    ],
)
def test_what_would_mislead_is_warned_of(frame, settings, words):
    assert any(words in warning for warning in compared(frame, settings).warnings)


def test_a_sound_table_gets_no_warning():
    assert compared(loans(2000)).warnings == []


@pytest.mark.parametrize("case", ["300 rows", "weights", "down-sampled", "groups"])
def test_an_audit_of_true_probabilities_seldom_warns(case):
    assert max(false_alarms.rates(case, trials=10).values()) <= 10


def test_a_single_group_in_the_test_set_does_not_dispute_the_choice():
    frame = loans(900).assign(site=np.arange(900) % 4)
    found = compared(frame, {"data.group": "site", "models": ["logistic", "tree"]})
    assert not any("disagrees" in warning for warning in found.warnings)
    assert np.ptp(found.winner.test.estimates["brier"]) > 0.02


def test_four_hospitals_are_too_few_to_judge_and_each_gets_its_result():
    frame = pd.read_csv(public_file("heart_4sites.csv"), na_values="?")
    frame["default"] = frame.pop("num") > 0
    found = compared(
        frame, {"data.id": None, "data.group": "site", "calibrators": ["raw", "platt"]}
    )
    assert set(found.leaderboard()["verdict"]) == {"inconclusive"}
    assert "3 groups are too few to judge" in found.reason and "points" not in found.reason
    sites = found.subgroups.set_index("group")
    assert sites["rows"].to_dict() == frame["site"].value_counts().to_dict()
    assert (
        sites["verdict"]["switzerland"] == "miscalibrated" and sites["gap_low"]["switzerland"] > 0
    )


def test_a_period_is_warned_of_for_its_rate_and_not_for_the_luck_of_a_small_fit():
    def warnings(*gaps):
        common = {"period": "May", "rows": 300, "event": "yes", "predicted": 0.3, "roc_auc": 0.7}
        periods = [
            Period(
                **common,
                observed=0.3 + gap,
                gap=gap,
                gap_low=gap - 0.06,
                gap_high=gap + 0.06,
                verdict="miscalibrated" if gap else "inconclusive",
            )
            for gap in gaps
        ]
        return list(warn_of_periods(periods, "it"))

    assert not warnings(0, 0.01, 0, 0.07, 0)
    assert "it said 30% and 45% happened" in warnings(0, 0.15, 0, 0.01, 0)[0]
    assert "in 3 of 5 periods" in warnings(0, 0.01, 0.01, 0.01, 0)[0]
