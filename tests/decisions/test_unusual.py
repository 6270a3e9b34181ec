import numpy as np
import pytest

import samples
from calibrant import load, predict
from samples import ROOT, loans


@pytest.mark.parametrize("rows", [4, 40])
def test_values_outside_the_training_range_and_unknown_categories_are_flagged(rows):
    frame = loans(rows, seed=1).assign(income=50.0, age=40).set_axis(range(rows, 0, -1))
    frame.iloc[:3, 1:4] = [[np.nan, 79, "north"], [50, 80, "mars"], [50, 17, "North"]]
    flags = predict(samples.served(), frame, unusual=True)["unusual"]
    assert flags.index.equals(frame.index)
    assert flags.tolist() == [
        [],
        [
            "age is 80, outside the range of the training rows (about 18 to 79).",
            "region is 'mars', which the model does not know.",
        ],
        ["age is 17, outside the range of the training rows (about 18 to 79)."],
        *[[]] * (rows - 3),
    ]


def test_a_model_of_the_first_format_goes_by_its_stored_rows_and_says_so():
    model = load(ROOT / "tests/fixtures/format-1/models/logistic")
    row = model._model.schema.frame_of(model._model.background.sample[:1]).assign(age=200)
    ((flag,),) = predict(model, row, unusual=True)["unusual"]
    assert flag.startswith("age is 200, outside the range of the rows stored with the model")


def test_a_blank_is_flagged_where_training_had_none():
    frame = loans(3, seed=1).assign(income=[np.nan, 50, 50], age=[np.nan, 40, 40])
    frame = frame.assign(owner=["no", "no", "maybe"]).set_axis([7, 7, 7])
    assert predict(samples.served(), frame, unusual=True)["unusual"].tolist() == [
        ["age is missing, as it was in no training row."],
        [],
        ["owner is 'maybe', which the model does not know."],
    ]
