"""A frame of any library is read by name, and comes back in the user's own values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import samples
from calibrant import CalibratedSearchCV, Model, audit, explain_lime, explain_shap

FRAME = samples.loans(300)
X, Y = FRAME.drop(columns=["id", "default"]), FRAME["default"]
LIBRARIES = [pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.table]


def searched(X, y):
    return CalibratedSearchCV(["logistic"], ["platt"], cv=3).fit(X, y)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_another_librarys_frame_is_fitted_scored_and_explained_as_pandas(convert):
    search, expected = searched(convert(X), pl.from_pandas(Y)), searched(X, Y)
    np.testing.assert_array_equal(search.predict_proba(convert(X)), expected.predict_proba(X))
    model, rows = search.best_model_, X[:20]
    turned = convert(rows.iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict_proba(turned), expected.predict_proba(rows))
    found, wanted = explain_shap(model, turned, turned), explain_shap(model, rows, rows)
    np.testing.assert_array_equal(found.values, wanted.values)
    assert pd.DataFrame(found.data).equals(pd.DataFrame(wanted.data))
    rules = explain_lime(model, convert(rows.iloc[:1, ::-1]), max_samples=64, samples=64).as_list()
    assert rules == explain_lime(model, rows[:1], max_samples=64, samples=64).as_list()
    with pytest.raises(ValueError, match="same order"):  # As any scikit-learn estimator does.
        search.predict_proba(turned)


@pytest.mark.parametrize("convert", [pd.DataFrame, *LIBRARIES])
def test_an_audit_finds_each_class_by_its_columns_name(convert):
    chances = pd.DataFrame({"c": [0.1, 0.2, 0.7], "b": [0.1, 0.6, 0.2], "a": [0.8, 0.2, 0.1]})
    outcomes = pl.Series([*"abc"])
    expected = audit([*"abc"], chances.to_numpy()[:, ::-1]).metrics["brier"]
    assert audit(outcomes, convert(chances)).metrics["brier"] == expected
    two = convert(pd.DataFrame({"yes": [0.9, 0.2], "no": [0.1, 0.8]}))
    assert audit(["yes", "no"], {"m": two}).metrics["brier"] == pytest.approx(0.025)


def test_an_audit_tells_a_column_for_each_class_from_a_column_for_each_model():
    table = pd.DataFrame({"probability_yes": [0.9, 0.2], "probability_no": [0.1, 0.8]})
    found = audit(["yes", "no"], table)
    assert len(found.leaderboard) == 1 and found.metrics["brier"] == pytest.approx(0.025)
    models = pd.DataFrame({"model_0": [0.6, 0.5], "model_1": [0.9, 0.2]})
    assert set(audit([1, 0], models).leaderboard["name"]) == {"model_0", "model_1"}
    unnamed = pd.DataFrame(np.eye(3) / 2 + 1 / 6)
    assert audit([2, 0, 1], unnamed, classes=[2, 0, 1]).metrics["accuracy"] == 1


def test_an_explanation_holds_the_rows_own_cells():
    frame = X.assign(
        grade=pd.Categorical(np.resize([10, 20, 30], len(X))),
        signed=pd.date_range("2024-01-01", periods=len(X)),
    )
    rows = frame[:2].assign(income=[1234567.891, 7], region=["Mars", None], owner="YES")
    found = explain_shap(searched(frame, Y).best_model_, rows)
    for cells in (found.data, found.display_data):
        assert cells.tolist() == [
            [1234567.891, X["age"][0], "Mars", "YES", 10, "2024-01-01"],
            [7, X["age"][1], "missing", "YES", 20, "2024-01-02"],
        ]


def test_an_explanation_of_numbers_alone_has_a_float_matrix():
    rows = X[["income", "age"]]
    found = explain_shap(searched(rows, Y).best_model_, rows[:5])
    np.testing.assert_array_equal(found.data, rows[:5].to_numpy(), strict=True)


@pytest.mark.parametrize("labels", [("0", "1"), (0, 1), ("False", "True"), (False, True)])
def test_classes_come_back_in_the_type_that_they_had(labels):
    model = searched(X, Y.map({"no": labels[0], "yes": labels[1]})).best_model_
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, labels))


@pytest.mark.parametrize("name", ["logistic", "forest"])
def test_an_infinite_ratio_gets_its_own_risk_beside_a_blank(name):
    rng = np.random.default_rng(0)
    ratio = np.concatenate([rng.random(1400), [np.inf] * 300, [np.nan] * 300])
    risk = np.select([np.isinf(ratio), np.isnan(ratio)], [0.78, 0.1], 0.4 - 0.2 * ratio)
    frame = pd.DataFrame({"ratio": ratio, "default": rng.random(2000) < risk}).reset_index(
        names="id"
    )
    settings = {"models": {name: samples.SMALL[name]}, "calibrators": "raw"}
    model = Model(samples.trained(frame, settings)[f"{name}+raw"].model)
    found = model.predict_proba(pd.DataFrame({"ratio": [np.inf, np.nan]}))[:, 1]
    assert found == pytest.approx([0.78, 0.1], abs=0.09)
