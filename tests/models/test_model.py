import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import samples
from calibrant.errors import InputError
from calibrant.models.model import prediction_table
from calibrant.models.storage import load_model, save_model
from samples import BUILT_IN, loans

ROWS = loans(40, seed=1)


def test_probabilities_are_named_after_their_class():
    table = prediction_table(samples.model(), np.array([[0.98, 0.02], [0.36, 0.64]]))
    assert table["probability_yes"].tolist() == [0.02, 0.64]
    assert table["prediction"].tolist() == ["no", "yes"]


def test_a_threshold_decides_the_prediction():
    model = replace(samples.model(), threshold=0.2)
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
    model = samples.model("forest")
    np.testing.assert_array_equal(model.predict_proba(change(rows)), model.predict_proba(rows))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("cells", [{"region": None}, {"region": "mars"}, {"income": 1e300}])
def test_one_odd_row_is_scored(name, cells):
    assert 0 < samples.model(name).predict_proba(ROWS[:1].assign(**cells))[0, 1] < 1


def test_no_rows_give_no_probabilities():
    assert samples.model("forest").predict_proba(ROWS[:0]).shape == (0, 2)


def test_a_missing_column_is_named():
    with pytest.raises(InputError, match="lacks columns that the model needs: 'age'"):
        samples.model().predict_proba(ROWS.drop(columns="age"))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("table", [samples.loans, samples.graded])
def test_a_stored_model_gives_the_same_probabilities_without_pickle(name, table):
    model = samples.model(name, "isotonic", table)
    save_model(model, Path("m"))
    assert sorted(file.name for file in Path("m").iterdir()) == ["arrays.npz", "model.json"]
    np.testing.assert_array_equal(
        load_model(Path("m")).predict_proba(ROWS), model.predict_proba(ROWS)
    )


def test_a_users_estimator_is_stored_with_pinned_versions():
    settings = {"models": {"own": {"estimator": "lightgbm.LGBMClassifier", "n_estimators": 5}}}
    model = samples.trained(loans(300), settings)["own+platt"].model
    requirements = save_model(model, Path("m"))
    assert {"lightgbm", "scikit-learn"} <= {each.split("==")[0] for each in requirements}
    np.testing.assert_array_equal(
        load_model(Path("m")).predict_proba(ROWS), model.predict_proba(ROWS)
    )


def edit_manifest(**changes):
    manifest = Path("m/model.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("m/arrays.npz").write_bytes(b"PK"), "arrays.npz is not the file"),
        (lambda: Path("m/arrays.npz").unlink(), "damaged"),
        (lambda: Path("m/model.json").write_text("{"), "damaged"),
        (lambda: edit_manifest(scorer_settings={"link": "margin"}), "no longer gives"),
        (lambda: edit_manifest(format=99), "Upgrade Calibrant"),
    ],
)
def test_a_damaged_model_is_refused(damage, message):
    save_model(samples.model(), Path("m"))
    damage()
    with pytest.raises(InputError, match=message):
        load_model(Path("m"))
