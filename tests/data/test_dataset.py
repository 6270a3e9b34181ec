import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.columns.table import Table
from calibrant.config import SplitConfig
from calibrant.data.dataset import make_dataset
from calibrant.data.splits import split_rows
from calibrant.errors import InputError
from samples import config_for, dataset_of, loans

FIVE_FOLDS = {"split.folds": 5}


def with_outcomes(**counts):
    outcomes = np.repeat(list(counts), list(counts.values()))
    return loans(len(outcomes)).assign(default=outcomes)


@pytest.mark.parametrize(
    ("counts", "classes"),
    [({"yes": 80, "no": 20}, ("no", "yes")), ({"bad": 20, "good": 80}, ("good", "bad"))],
)
def test_the_positive_class_is_yes_or_else_the_rarer(counts, classes):
    assert dataset_of(with_outcomes(**counts)).target.classes == classes


def test_several_values_can_be_the_positive_class():
    dataset = dataset_of(with_outcomes(a=30, b=20, c=10), {"data.positive": ["b", "C"]})
    assert dataset.target.classes == ("a", "b or c")
    assert dataset.outcomes.sum() == 30


def test_a_class_with_fewer_rows_than_folds_is_named_with_its_count():
    with pytest.raises(InputError, match="Class 'imL' has 2 rows, and 5 folds need 7"):
        dataset_of(with_outcomes(cp=50, im=50, imL=2), FIVE_FOLDS)


@pytest.mark.parametrize(("action", "sizes"), [("merge", [50, 50, 8]), ("drop", [50, 50])])
def test_small_classes_can_be_merged_or_dropped(action, sizes):
    frame = with_outcomes(a=50, b=50, c=4, d=4)
    dataset = dataset_of(frame, FIVE_FOLDS | {"data.small_classes": action})
    assert np.bincount(dataset.outcomes).tolist() == sizes


def test_rows_without_an_outcome_are_set_aside_and_counted():
    dataset = dataset_of(with_outcomes(**{"yes": 30, "no": 30, "": 4, "n/a": 1}))
    assert len(dataset) == 60
    assert "Set aside 5 rows without an outcome." in dataset.notes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.target": "defualt"}, "no column 'defualt'. Did you mean 'default'"),
        ({"data.target": "income"}, "over the limit of 50 classes"),
        ({"data.positive": "yess"}, "no value 'yess'. Did you mean 'yes'"),
        ({"data.weight": "income"}, "has a blank, but must hold a weight"),
        ({"data.time": "region"}, "must hold a date or a number"),
        ({"data.group": "default"}, "is the target"),
        ({"data.drop": ["income", "age", "region", "owner"]}, "no usable feature"),
    ],
)
def test_a_wrong_role_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        dataset_of(loans(300), settings)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_no_patient_is_on_both_sides_of_any_split(seed, folds):
    frame = loans(400).assign(patient=np.random.default_rng(seed).integers(90, size=400))
    dataset = dataset_of(frame, {"data.group": "patient"})
    split = split_rows(dataset, SplitConfig(folds=folds), seed)
    for one, other in [(split.train, split.test), *split.folds]:
        assert not set(frame["patient"][one]) & set(frame["patient"][other])
    # Calibrators are cross-fitted by these same folds.
    fold = pd.Series(split.fold_of(split.scored))
    assert fold.groupby(dataset.groups[split.scored]).nunique().max() == 1
    assert sorted(split.scored) == sorted(split.train)


def test_in_time_every_split_trains_on_the_past():
    days = pd.Timestamp("2024") + pd.to_timedelta(np.arange(600) * 7 % 150, "D")
    dataset = dataset_of(loans(600).assign(day=days), {"data.time": "day"})
    split = split_rows(dataset, SplitConfig(), 0)
    for past, future in [(split.train, split.test), *split.folds]:
        assert days[past].max() < days[future].min()


def test_rare_positives_are_spread_over_the_folds():
    dataset = dataset_of(with_outcomes(no=990, yes=10))
    split = split_rows(dataset, SplitConfig(folds=4), 0)
    assert [dataset.outcomes[scored].sum() for _, scored in split.folds] == [2] * 4


def test_a_test_file_is_the_test_set_and_is_read_by_the_training_schema():
    test = loans(100, seed=1)
    shouted = test.assign(region=test["region"].str.upper(), default=test["default"] + ".")
    dataset = make_dataset(Table(loans(300)), config_for(), Table(shouted))
    split = split_rows(dataset, SplitConfig(), 0)
    assert dataset.ids[split.test].tolist() == test["id"].tolist()
    np.testing.assert_array_equal(dataset.values[split.test], dataset.schema.values_of(test))


def test_the_digest_changes_with_a_single_cell():
    frame = loans(100)
    changed = frame.assign(age=frame["age"].mask(frame.index == 5, 99))
    assert dataset_of(frame).digest == dataset_of(frame.copy()).digest != dataset_of(changed).digest
