"""A scorecard is a table of whole points, and that table is the model that is served."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import samples
from calibrant import Model, load, predict
from calibrant.errors import InputError
from calibrant.explanation.whitebox import whitebox_tables
from calibrant.serving.onnx.export import export_model
from samples import graded, loans, trained

SETTINGS = {"models": ["scorecard", "logistic"], "calibrators": ["raw", "smooth"]}
NEW = loans(200, seed=1).assign(region=lambda rows: rows["region"].mask(rows.index < 9, "moon"))


@cache
def candidates():
    return trained(loans(3000), SETTINGS)


def points_by_hand(table, row):
    """Read a row's points from the table, as a clerk would."""

    def holds(words, cell):
        if pd.isna(cell) or words == "(blank)":
            return pd.isna(cell) and words == "(blank)"
        if isinstance(cell, str):
            return (cell if cell != "moon" else "(other)") in words.split(", ")
        ends = dict(each.split() for each in words.split(", "))
        return float(ends.get("from", "-inf")) <= cell < float(ends.get("below", "inf"))

    own = [column == "(base)" or holds(words, row[column]) for column, words, _ in table.to_numpy()]
    assert sum(own) == table["column"].nunique()
    return table[own].set_index("column")["points"]


@pytest.mark.parametrize("method", ["raw", "smooth"])
def test_the_tables_give_the_served_probability(method):
    model = candidates()[f"scorecard+{method}"].model
    table, scale = whitebox_tables(model).values()
    scores = [points_by_hand(table, row).sum() for _, row in NEW.iterrows()]
    served = predict(Model(model), NEW)
    assert served["points"].tolist() == scores
    by_hand = scale.set_index("points").loc[scores, "probability_yes"]
    np.testing.assert_allclose(by_hand, served["probability_yes"], atol=1e-12)
    if method == "raw":
        np.testing.assert_allclose(by_hand, 1 / (1 + 2 ** ((np.array(scores) - 500) / 20)))


def test_it_is_nearly_as_good_as_the_true_shape_and_follows_the_datas_directions():
    found = candidates()
    losses = [found[f"{name}+raw"].assessment["log_loss"] for name in ("scorecard", "logistic")]
    assert losses[0] < 1.03 * losses[1]
    table = whitebox_tables(found["scorecard+raw"].model)["scorecard"]
    income = table.query("column == 'income' and bin != '(blank)'")["points"]
    assert income.is_monotonic_increasing and 3 <= len(income) <= 7


def test_a_bend_is_kept_unless_a_direction_is_set():
    frame = loans(3000).assign(age=np.resize(np.arange(20, 80), 3000))
    frame.loc[(frame["age"] - 50).abs() > 22, "default"] = "yes"

    def rises(settings):
        model = trained(frame, {"models": "scorecard"} | settings)["scorecard+platt"].model
        return np.diff(
            Model(model).predict_proba(frame.iloc[[0] * 3].assign(age=[22, 50, 78]))[:, 1]
        )

    assert np.sign(rises({})).tolist() == [-1, 1]
    assert rises({"monotone.age": "increasing"}).min() >= 0


def test_no_more_than_fifteen_columns_get_points():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 25))).add_prefix("x")
    frame["default"] = frame.sum(axis=1) + rng.logistic(size=1500) > 0
    model = trained(frame, {"models": "scorecard", "data.id": None})["scorecard+platt"].model
    assert len(model.scorer.positions) == 15


def test_adverse_reasons_are_the_points_lost():
    model = candidates()["scorecard+smooth"].model
    table = whitebox_tables(model)["scorecard"]
    reasons = predict(Model(model), NEW[:20], reasons="adverse")["reason_1"]
    for (_, row), reason in zip(NEW[:20].iterrows(), reasons, strict=True):
        lost = table.groupby("column")["points"].max() - points_by_hand(table, row)
        assert reason.endswith(f"which costs {lost.max()} points")
        assert lost[reason.split()[0]] == lost.max()


def test_more_points_are_safer_whichever_class_is_adverse():
    model = trained(loans(), {"models": "scorecard", "explain.adverse_class": "no"})
    served = predict(Model(model["scorecard+platt"].model), NEW)
    assert served["points"].corr(served["probability_no"]) < -0.9


def test_it_is_stored_and_exported(tmp_path):
    model = candidates()["scorecard+smooth"].model
    again = load(Model(model).save(tmp_path / "card"))
    pd.testing.assert_frame_equal(predict(again, NEW), predict(Model(model), NEW))
    assert export_model(model, tmp_path / "card.onnx").largest_difference < 1e-9


def test_it_needs_two_classes():
    with pytest.raises(InputError, match="needs two classes"):
        samples.compared(graded(300), {"models": "scorecard"})
