import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from calibrant.arrays import is_shared
from calibrant.columns.schema import Column, Schema
from calibrant.models.made_up import Cases, blurred, made_up_rows, made_up_scores, outer_range

DRAWS = {
    "normal": lambda rng, rows: rng.normal(size=rows),
    "skewed": lambda rng, rows: rng.lognormal(sigma=2, size=rows),
    "ages": lambda rng, rows: rng.normal(45, 12, rows).round(),
    "mostly zero": lambda rng, rows: rng.exponential(size=rows) * (rng.random(rows) < 0.2),
}


def each_alone(rows):
    return Cases.of(np.arange(rows), None)


@pytest.mark.parametrize("rows", [3, 25, 200, 5000])
@pytest.mark.parametrize("kind", DRAWS)
def test_numbers_keep_their_distribution_and_none_that_is_rare_is_kept(kind, rows):
    rng = np.random.default_rng(rows)
    real = DRAWS[kind](rng, rows)
    made = blurred(real, each_alone(rows), rng)
    assert ks_2samp(real, made, method="asymp").statistic <= 10 / rows
    assert made.min() >= 0 or real.min() < 0
    if kind != "ages":
        assert not np.isin(real[real != 0], made).any()
    elif rows >= 200:
        assert np.array_equal(made, made.round())


def test_a_number_that_one_customer_has_in_many_rows_is_not_shared():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 12)
    real, cases = rng.normal(size=60)[groups], Cases.of(np.arange(720), groups)
    assert not np.isin(real, [*blurred(real, cases, rng), *outer_range(real, cases)]).any()
    assert is_shared(groups // 10, groups, 10).all()
    assert not is_shared(groups // 9, groups, 10).any()


def test_a_range_is_round_unless_enough_cases_are_at_its_end():
    numbers = np.array([18.0] * 10 + [33, 47, 91.5])
    assert outer_range(numbers, each_alone(13)) == (18, 100)
    assert outer_range(np.array([0.03, 0.97])) == (0, 1)


def test_rows_keep_their_blanks_weekdays_and_the_values_that_go_together():
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2015-01-01", periods=2000).to_numpy("datetime64[D]").astype(float)
    owner = rng.integers(2, size=2000)
    rent = np.where(owner, np.nan, rng.normal(900, 100, 2000))
    columns = (
        Column("day", "date"),
        Column("owner", "boolean", ("no", "yes")),
        Column("r", "number"),
    )
    made = made_up_rows(Schema(columns), np.column_stack([days, owner, rent]), each_alone(2000))
    assert np.is_busday(made[:, 0].astype("datetime64[D]")).all()
    assert np.array_equal(np.isnan(made[:, 2]), made[:, 1] == 1)
    assert made[:, 1].sum() == owner.sum()


def test_scores_keep_their_auc_and_no_score_leads_to_its_outcome():
    rng = np.random.default_rng(0)
    scores = rng.beta(2, 4, (3000, 1))
    outcomes = (rng.random(3000) < scores[:, 0]).astype(int)
    made, theirs = made_up_scores(scores, outcomes, each_alone(3000))
    auc = roc_auc_score(outcomes, scores)
    assert roc_auc_score(theirs, made) == pytest.approx(auc, abs=0.002)
    assert theirs.sum() == outcomes.sum()
    nearest = np.abs(scores - made.T).argmin(axis=1)
    assert roc_auc_score(outcomes, theirs[nearest]) < auc
