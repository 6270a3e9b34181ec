"""Customers over time: what is found, what is asked, and that the reported figure holds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.model_selection import GroupKFold, StratifiedKFold

from benchmarks.customers import KINDS, Book, independent_rows, observed_on_gbsg, outcome_of
from benchmarks.harness import config_of
from calibrant import CalibratedSearchCV
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.data.dataset import load_dataset, make_dataset
from calibrant.data.horizon import censoring_weights
from calibrant.data.splits import split_rows
from calibrant.errors import InputError
from calibrant.own_models.validation import validate_model
from samples import QUICK, audited, compared, loans, public_file

FOREST = QUICK | {"models": {"forest": {"n_estimators": 15}}, "evaluation.segments": False}
LOGISTIC = QUICK | {"models": "logistic"}
ID, TIME = {"data.id": "customer_id"}, {"data.time": "snapshot_date"}
HORIZON = TIME | {"data.horizon": "180d"}
LEFT = {"data.target": "left", "data.id": None}


def read(frame, given=None, test=None):
    config = make_config(None, {"data.target": "left"} | (given or {}))
    return make_dataset(Table(frame), config, None if test is None else Table(test))


def validated(model, frame, given=None):
    frame.to_csv("new.csv", index=False)
    own = {"data.path": "new.csv", "evaluation.resamples": 100} | (given or {})
    return validate_model(model, lambda defaults: make_config(None, own, defaults)).comparison


@pytest.mark.parametrize(
    ("book", "roles"),
    [
        (Book(6, time="absent", horizon=0, customers=800), {}),
        (Book(6, customers=800), ID | HORIZON),
        (Book(6, customers=800), {"data.group": "customer_id"} | HORIZON),
        (Book(2, "absent", "absent", 0), {}),
    ],
)
def test_the_reported_auc_is_that_of_new_cases(book, roles):
    found = outcome_of(book, roles, 0, FOREST)
    # The model that ships has more rows than the folds' models, so the report may be modest.
    assert -0.09 < found["reported"] - found["on new cases"] < 0.03


@pytest.mark.parametrize(
    ("style", "name"), [("named", "customer_id"), ("unnamed", "ref"), ("a plain number", "nr")]
)
def test_a_column_that_behaves_like_an_id_is_a_group_and_no_feature(style, name):
    dataset = read(frame := Book(4, style, "absent", 0, customers=300).table(0))
    assert dataset.groups.max() + 1 == frame[name].nunique() and name not in dataset.schema.names
    assert dataset.roles.id == dataset.roles.group == name and repr(name) in dataset.notes[0]


def test_rows_that_are_there_twice_stay_together():
    dataset = read(pd.concat([independent_rows("plain", 0, 600)] * 2, ignore_index=True))
    assert (dataset.groups[:600] == dataset.groups[600:]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_independent_rows_stay_as_they_are(kind):
    frame = independent_rows(kind, 0, 2000)
    dataset = read(frame)
    assert dataset.groups is None and len(dataset.schema.names) == frame.shape[1] - 1


@pytest.mark.parametrize("table", ["hpc", "mammography", "telco"])
def test_public_tables_with_common_values_are_not_grouped(table):
    public_file("hpc_data.csv")
    assert load_dataset(config_of(table)).groups is None


@pytest.mark.parametrize(
    ("file", "target", "dropped", "customers"),
    [
        ("wagepan", "union", [], 545),
        ("pbcseq", "status", [], 312),
        ("pbcseq", "status", ["id"], 308),
    ],
)
def test_public_panels_are_grouped_with_only_the_target(file, target, dropped, customers):
    frame = pd.read_csv(public_file(f"{file}.csv"))
    frame = frame.drop(columns=[*dropped, "futime"], errors="ignore")
    assert read(frame, {"data.target": target}).groups.max() + 1 == customers


def test_a_column_that_may_be_a_customer_or_a_kind_is_asked_about():
    frame = independent_rows("plain", 0, 2000)
    rng = np.random.default_rng(1)
    codes = rng.integers(300, size=2000)
    frame["code"] = [f"K{code}" for code in codes]
    frame["left"] = rng.random(2000) < expit(rng.normal(0, 2.5, 300)[codes])
    with pytest.raises(InputError, match=r"'code'.*data\.id=code.*data\.kinds"):
        read(frame)
    assert "code" in read(frame, {"data.kinds": {"code": "category"}}).schema.names
    assert read(frame, {"data.id": "code"}).groups is not None


@pytest.mark.parametrize("roles", [{}, ID, ID | TIME])
def test_outcomes_that_are_still_open_stop_the_run_and_name_the_horizon(roles):
    with pytest.raises(InputError, match=r"data\.horizon"):
        read(Book(1, customers=4000).table(0), roles)


def test_rows_too_young_are_counted_from_the_latest_time_or_a_later_day():
    frame = Book(1, customers=1000).table(0)
    for more, last in (({}, "2023-06-30"), ({"data.as_of": "2024-03-31"}, "2023-09-30")):
        dataset = read(frame, HORIZON | more)
        assert len(dataset) == (frame["snapshot_date"] <= last).sum()
    with pytest.raises(InputError, match=r"data\.as_of"):
        read(frame, HORIZON | {"data.as_of": "2020-01-01"})


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([1, 4, 24]), st.booleans(), st.sampled_from([0, 90]))
def test_every_split_in_time_obeys_the_rule(seed, rows_each, as_group, days):
    frame = Book(rows_each, horizon=0, customers=900 // rows_each + 60).table(seed)
    roles = {"data.group" if as_group else "data.id": "customer_id", "data.horizon": f"{days}d"}
    dataset = read(frame, TIME | roles)
    split = split_rows(dataset, make_config().split, seed)
    for fitted, scored in (*split.folds, (split.train, split.test)):
        assert dataset.times[fitted].max() + max(days, 1) <= dataset.times[scored].min()
        if as_group or not days:
            assert not set(dataset.ids.iloc[fitted]) & set(dataset.ids.iloc[scored])


def test_customers_return_after_a_horizon_unless_the_outcome_is_theirs_for_good():
    frame = Book(24, customers=300).table(0)
    assert read(frame, HORIZON).groups_may_return
    frame["left"] = frame.groupby("customer_id")["left"].transform("max")
    assert not read(frame, HORIZON).groups_may_return


def test_a_test_files_customers_do_not_train():
    frame = Book(2, time="absent", horizon=0, customers=400).table(0)
    frame = frame[frame.duplicated("customer_id", keep=False)]
    dataset = read(frame.iloc[:501], ID, test=frame.iloc[501:])
    split = split_rows(dataset, make_config().split, 0)
    assert split.between.tolist() == [500] and len(split.train) == 500


def test_a_rising_rate_shows_in_the_backtest_and_no_calibrator_sees_the_future():
    years = [loans(700, seed, odds=1.8**seed).assign(year=2015 + seed) for seed in range(6)]
    found = compared(pd.concat(years, ignore_index=True), {"data.time": "year"})
    assert all(each.predicted < each.observed for each in found.backtest)
    assert found.winner.assessment.verdict == "miscalibrated" and found.objection
    periods = found.summary().document()["backtest"]
    assert {"period", "rows", "predicted", "observed", "roc_auc", "verdict"} <= periods[0].keys()


@given(st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=1, max_size=30))
def test_the_weighted_rate_of_events_is_kaplan_and_meiers(rows):
    days, events = map(np.array, zip(*rows, (12, False), strict=True))
    survival = np.prod(
        [1 - (events & (days == day)).sum() / (days >= day).sum() for day in range(11)]
    )
    hits = events & (days <= 10)
    weights = censoring_weights(days.astype(float), hits, 10, np.ones(len(days)))
    assert np.average(hits, weights=weights) == pytest.approx(1 - survival)


def test_those_who_left_early_are_weighted_for():
    book = Book(1, "absent", "absent", censoring=True, customers=4000)
    assert outcome_of(book, book.roles, 0, LOGISTIC)["risk over truth"] == pytest.approx(1, abs=0.1)


def test_a_new_cohort_is_validated_from_its_raw_times():
    public_file("gbsg.csv")
    assert observed_on_gbsg(LOGISTIC) == pytest.approx(0.508, abs=0.0005)


@pytest.mark.parametrize(("role", "more"), [("weight", {}), ("follow_up", {"data.horizon": "10d"})])
def test_validation_stops_without_a_column_that_the_outcomes_rest_on(role, more):
    frame = loans(600).assign(w=np.arange(600) % 30 + 1)
    model = compared(frame, {f"data.{role}": "w"} | more).winner.model
    with pytest.raises(InputError, match=rf"data\.{role}.*no column 'w'"):
        validated(model, loans(300, 1))
    assert len(validated(model, loans(300, 1), {f"data.{role}": None}).winner.predictions) == 300


def test_validation_and_audits_count_a_customers_rows_as_one():
    book = Book(12, time="absent", horizon=0, customers=300)
    model = compared(book.table(0), LEFT).winner.model
    found = validated(model, new := book.table(1))
    customers = new["customer_id"].nunique()
    assert found.winner.predictions.groups.max() + 1 == customers and not found.segments
    new["p"] = found.winner.predictions.probabilities[:, 1]
    assert audited(new, {"data.target": "left"}).winner.predictions.groups.max() + 1 == customers


def test_a_search_keeps_customers_together_or_refuses_a_splitter_that_does_not():
    frame = Book(6, time="absent", customers=600).table(0)
    X, y = frame.drop(columns="left"), frame["left"]
    search = CalibratedSearchCV(config=FOREST)
    for rows in (X, X[["age", "income", "fee", "usage"]].to_numpy()):
        assert search.fit(rows, y).leaderboard_["roc_auc"][0] < 0.72
    with pytest.raises(InputError, match="same customers"):
        search.set_params(cv=StratifiedKFold(3, shuffle=True, random_state=0)).fit(X, y)
    search.set_params(cv=GroupKFold(3)).fit(X, y, groups=X["customer_id"])
    assert search.leaderboard_["roc_auc"][0] < 0.72


def test_a_column_that_carries_the_model_is_named_long_before_it_is_perfect():
    frame = loans(2000)
    charged = (frame["default"] == "yes") & (np.random.default_rng(0).random(2000) < 0.85)
    warnings = compared(frame.assign(fee=charged * 25)).warnings
    assert any("'fee' carries nearly all of the model" in each for each in warnings)


def test_a_follow_up_that_is_left_among_the_features_is_named():
    frame = pd.read_csv(public_file("rotterdam.csv")).drop(columns=["death", "dtime"])
    found = compared(frame, {"data.target": "recur", "data.id": "pid"})
    assert any("'rtime'" in each and "data.follow_up" in each for each in found.warnings)


def coin_flips():
    """200 customers of 12 like rows, whose outcome is each customer's own coin."""
    rng, who = np.random.default_rng(0), np.arange(200).repeat(12)
    a, b, c = rng.normal(size=(3, 200))[:, who]
    left = np.where(rng.random(200)[who] < 0.5, "yes", "no")
    ids, usage = [f"C{each}" for each in who], rng.normal(size=2400)
    return pd.DataFrame({"id": ids, "a": a, "b": b, "c": c, "usage": usage, "default": left})


def test_a_column_that_only_marks_the_customer_is_not_called_a_leak():
    assert not [each for each in compared(coin_flips()).warnings if "alone it has" in each]


def test_rows_whose_id_is_blank_stay_with_their_customer():
    frame = coin_flips()
    found = compared(frame.assign(id=frame["id"].mask(frame.index % 3 == 0)), {"models": "tree"})
    assert found.winner.assessment["roc_auc"] < 0.6
    assert "200 values in 2,400 rows, of which 800 have none" in " ".join(found.notes)
