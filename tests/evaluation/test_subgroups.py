import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta
from sklearn import metrics as oracle

from calibrant.errors import InputError
from calibrant.evaluation.subgroups import in_words
from samples import audited, compared, loans, public_file

RNG = np.random.default_rng(0)
SCORED = loans(3000).assign(p=expit(RNG.normal(-1, 1, 3000)), w=RNG.uniform(1, 4, 3000))
SCORED["y"] = RNG.random(3000) < SCORED["p"]


def test_subgroups_need_not_be_features_and_small_ones_are_not_judged():
    frame = loans(4000)
    frame.loc[:9, "region"] = "tiny"
    found = compared(frame, {"evaluation.subgroups": ["region", "age"], "data.drop": "region"})
    groups = found.subgroups.set_index("group")
    assert [in_words(groups.loc[name]) for name in ("south", "tiny")] == ["too low", "too few rows"]
    assert groups["gap_low"]["south"] > 0
    assert groups["verdict"][groups["column"] == "age"].tolist() == ["inconclusive"] * 4
    assert any(warning.startswith("Where region is south") for warning in found.warnings)


def test_subgroups_take_cut_points_and_crossings():
    named = [{"age": [30, 60]}, ["owner", {"age": 40}]]
    table = audited(SCORED, {"evaluation.subgroups": named}).subgroups
    rows = table.set_index(["column", "group"])["rows"]
    assert list(rows["age"].index) == ["up to 30", "over 30 to 60", "over 60"]
    assert rows["age"]["over 30 to 60"] == SCORED["age"].between(31, 60).sum()
    assert rows["owner and age"]["yes and over 40"] == len(
        SCORED.query("owner == 'yes' & age > 40")
    )


def test_a_groups_auc_and_error_rates_are_scikit_learns():
    costs = {"false_positive": 1, "false_negative": 3}
    settings = {"evaluation.subgroups": "region", "evaluation.costs": costs, "data.weight": "w"}
    found = audited(SCORED, settings).subgroups.set_index("group").loc["east"]
    y, p, w = SCORED.query("region == 'east'")[["y", "p", "w"]].to_numpy(float).T
    errors = oracle.confusion_matrix(y, p >= 0.25, sample_weight=w, normalize="true")
    assert found[
        ["roc_auc", "acted_on", "false_positive_rate", "false_negative_rate"]
    ].tolist() == pytest.approx(
        [
            oracle.roc_auc_score(y, p, sample_weight=w),
            np.average(p >= 0.25, weights=w),
            errors[0, 1],
            errors[1, 0],
        ]
    )


def test_a_small_group_at_twice_its_risk_is_inconclusive():
    small = pd.DataFrame({"region": "isles", "p": 0.024, "y": np.arange(158) < 9})
    frame = pd.concat([SCORED[small.columns], small], ignore_index=True)
    found = audited(frame, {"evaluation.subgroups": "region"}).subgroups.set_index("group")
    assert found["verdict"]["isles"] == "inconclusive" and found["events_needed"]["isles"] > 100


def test_a_group_that_is_right_on_average_is_told_of_by_its_slope():
    frame = SCORED.assign(p=expit(RNG.normal(0, 1.5, 3000)))
    frame["y"] = RNG.random(3000) < frame["p"].mask(frame["region"] == "east", 0.5)
    found = audited(frame, {"evaluation.subgroups": "region"})
    assert any(re.match("Where region is east .* over-confident", each) for each in found.warnings)


def test_melioras_grades_have_their_published_jeffreys_tests():
    frame = pd.read_csv(public_file("../forecasts/meliora_grades.csv"))
    settings = {"data.target": "default_flag", "evaluation.grades": "ratings"}
    grades = audited(frame, settings, ["predicted_pd"]).summary().document()["grades"]
    assert {g["grade"]: (g["rows"], g["events"], round(g["jeffreys_p"], 8)) for g in grades} == {
        "A": (406, 55, 0.01995857),
        "B": (480, 41, 0.84955196),
        "C": (114, 10, 0.59864873),
    }


def test_cut_points_grade_the_probabilities():
    table = audited(SCORED, {"evaluation.grades": [0.1, 0.5]}).grades
    assert table["grade"].tolist() == ["up to 10%", "over 10% to 50%", "over 50%"]
    top = SCORED[SCORED["p"] > 0.5]
    events = top["y"].sum()
    expected = [len(top), events, beta.cdf(top["p"].mean(), events + 0.5, len(top) - events + 0.5)]
    assert table.iloc[-1][["rows", "events", "jeffreys_p"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"evaluation.grades": [5, 10]}, "cut points are probabilities"),
        ({"evaluation.grades": [0.2, 0.1]}, "rising order"),
        ({"evaluation.grades": "income"}, "'income' has over 100 values"),
        ({"evaluation.grades": "ratng"}, "no column 'ratng'"),
        ({"evaluation.subgroups": [{"region": [1]}]}, "'region' does not hold numbers"),
        ({"evaluation.subgroups": "id"}, "'id' differs in nearly every row"),
        (
            {"evaluation.subgroups": [[{"age": [*range(20, 70)]}, "region"]]},
            "over the limit of 100",
        ),
    ],
)
def test_groups_and_grades_that_make_no_sense_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        audited(SCORED, settings)


def test_groups_that_share_the_overall_error_are_not_warned_of_beside_a_worse_one():
    rng = np.random.default_rng(0)
    p, region = rng.uniform(0.02, 0.12, 20_000), rng.choice([*"abcd"], 20_000)
    outcomes = rng.random(20_000) < p * np.where(region == "a", 6, 2)
    settings = {"evaluation.subgroups": "region", "evaluation.segments": False}
    found = audited(pd.DataFrame({"p": p, "region": region, "y": outcomes}), settings)
    assert set(map(in_words, found.subgroups.itertuples())) == {"too low"}
    assert [each[:17] for each in found.warnings[1:]] == ["Where region is a"]
