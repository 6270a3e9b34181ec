import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

from benchmarks.verdicts import segment_trial
from samples import audited, compared, loans


def customers(rows=12_000, seed=0, odds=2.5):
    """A forecast that is true, but for older customers in the south."""
    rng = np.random.default_rng(seed)
    frame = loans(rows, seed).drop(columns="default").assign(p=expit(rng.normal(-1.2, 0.9, rows)))
    inside = (frame["region"] == "south") & (frame["age"] > 60)
    return frame.assign(y=rng.random(rows) < expit(logit(frame["p"]) + np.log(odds) * inside))


def test_the_segment_is_named_in_the_users_words_with_its_own_figures():
    frame = customers()
    found = audited(frame)
    (segment,) = found.segments
    cut = int(re.fullmatch(r"age is over (\d+) and region is south", segment.rule)[1])
    rows = frame[(frame["region"] == "south") & (frame["age"] > cut)]
    assert abs(cut - 60) <= 3 and (segment.columns, segment.rows) == (["age", "region"], len(rows))
    assert [segment.predicted, segment.observed] == pytest.approx(rows[["p", "y"]].mean().tolist())
    rates = f"it says {rows['p'].mean():.0%} and {rows['y'].mean():.0%} happens."
    assert f"Where {segment.rule} ({len(rows):,} rows), {rates} Do not" in found.warnings[-1]


def test_a_tenth_with_doubled_odds_is_found_among_twenty_columns():
    assert sum(segment_trial(seed, 2, 1)["that one first"] for seed in range(10)) >= 9


@pytest.mark.parametrize("overall", [1, 2])
def test_neither_the_search_nor_an_overall_error_makes_a_segment(overall):
    assert sum(segment_trial(seed, 1, overall, 3000)["any segment"] for seed in range(20)) <= 1


def test_the_worst_comes_first_and_blanks_can_define_one():
    frame = customers(20_000)
    frame.loc[frame["income"].isna(), "y"] = True
    rules = [each.columns for each in audited(frame).segments]
    assert rules == [["income"], ["age", "region"]]


@pytest.mark.parametrize(
    "settings", [{"evaluation.segments": False}, {"data.drop": ["age", "region"]}]
)
def test_the_search_can_be_turned_off_and_leaves_dropped_columns_alone(settings):
    assert audited(customers(), settings).segments == []


def test_a_run_finds_what_its_model_cannot_express():
    frame = loans(12_000)
    flipped = (frame["region"] == "west") & (frame["owner"] == "yes")
    frame.loc[flipped, "default"] = loans(12_000, odds=12)["default"]
    rule = compared(frame).segments[0].rule
    assert "region is west" in rule and "owner is yes" in rule


def test_rows_that_are_off_for_several_classes_are_named_once():
    rng = np.random.default_rng(0)
    logits, frame = rng.normal(size=(9000, 3)), loans(9000).drop(columns="default")
    truth = softmax(logits + np.outer(frame["income"] > 65, [1.5, 0, 0]), axis=1)
    frame["y"] = np.array([*"abc"])[(rng.random((9000, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    frame[["p_a", "p_b", "p_c"]] = softmax(logits, axis=1)
    (segment,) = audited(frame, columns=["p_a", "p_b", "p_c"]).segments
    assert (segment.columns, segment.event) == (["income"], "a")


def test_an_error_of_nearly_all_rows_is_no_segment():
    rng = np.random.default_rng(0)
    p, debt = rng.uniform(0.2, 0.6, 10_000), rng.random(10_000) < 0.08
    outcomes = rng.random(10_000) < np.where(debt, p, 0.6 * p)
    found = audited(pd.DataFrame({"p": p, "debt": debt, "y": outcomes}))
    assert not found.winner.assessment.passes and found.segments == []
