import pickle
from dataclasses import replace

import numpy as np
import pytest

import samples
from calibrant import Model, audit
from calibrant.errors import InputError
from samples import BUILT_IN, loans

ROWS = loans(40, seed=1)


def test_a_model_offers_these_names_and_no_more():
    offered = [name for name in dir(samples.served()) if not name.startswith("_")]
    assert (
        " ".join(offered) == "as_estimator classes_ fit predict predict_proba register save score"
    )


def test_a_pickle_names_no_private_class():
    model = samples.served("forest")
    pickled = pickle.dumps(model)
    assert b"calibrant.models" not in pickled
    np.testing.assert_array_equal(
        pickle.loads(pickled).predict_proba(ROWS), model.predict_proba(ROWS)
    )


def test_probabilities_are_named_after_their_class():
    model = samples.model()
    table = model.prediction_table(model.schema.values_of(ROWS))
    assert table["probability_yes"].tolist() == Model(model).predict_proba(ROWS)[:, 1].tolist()
    assert (table["prediction"] == "yes").equals(table["probability_yes"] > 0.5)
    assert model.decisions(np.array([[0.98, 0.02], [0.36, 0.64]])).tolist() == ["no", "yes"]


def test_a_threshold_decides_the_prediction():
    model = Model(replace(samples.model(), threshold=0.2))
    assert ((model.predict(ROWS) == "yes") == (model.predict_proba(ROWS)[:, 1] >= 0.2)).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(region=rows["region"].str.upper()),
        lambda rows: rows.rename(columns=str.title)[::-1].iloc[::-1, ::-1],
        lambda rows: rows.astype({"region": "category", "age": float}),
        lambda rows: rows.astype("str").assign(owner=rows["owner"] == "yes"),
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.to_dict("records"),
    ],
)
@pytest.mark.parametrize("rows", [ROWS, ROWS[:1]], ids=["many", "one"])
def test_the_form_of_the_rows_does_not_move_their_probabilities(change, rows):
    model = samples.served("forest")
    np.testing.assert_array_equal(model.predict_proba(change(rows)), model.predict_proba(rows))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("cells", [{"region": None}, {"region": "mars"}, {"income": 1e300}])
def test_one_odd_row_is_scored(name, cells):
    assert 0 < samples.served(name).predict_proba(ROWS[:1].assign(**cells))[0, 1] < 1


def test_no_rows_give_no_probabilities():
    assert samples.served("forest").predict_proba(ROWS[:0]).shape == (0, 2)


def test_a_missing_column_is_named():
    with pytest.raises(InputError, match="lacks columns that the model needs: 'age'"):
        samples.served().predict_proba(ROWS.drop(columns="age"))


def test_an_audit_scores_classes_that_do_not_occur():
    probabilities = np.tile([0.5, 0.25, 0.25], (40, 1))
    found = audit(["a", "b"] * 20, probabilities, classes=["a", "b", "c"])
    assert found.metrics["log_loss"] == pytest.approx(-np.log([0.5, 0.25]).mean())
