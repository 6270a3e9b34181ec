import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samples
from calibrant import CalibratedSearchCV, load
from calibrant.api.model import Model
from calibrant.errors import InputError
from calibrant.models.contents import holdings
from calibrant.models.storage import load_model
from calibrant.serving.onnx.export import export_model

NUMBERS = [987654.3125, -4321.8125, 51.123046875]
NAMES = [f"Zebulon{letter}quist" for letter in "abcdefghi"]
FIXTURES = samples.ROOT / "tests/fixtures"


def planted():
    """Each of 200 customers has three rows, and some have values that are theirs alone."""
    rng, frame = np.random.default_rng(0), samples.loans(600)
    frame["customer"] = np.arange(600) // 3
    frame["balance"] = np.repeat(rng.normal(5000, 900, 200), 3)
    frame["born"] = pd.Timestamp("1970-01-01") + pd.to_timedelta(rng.random(600) * 9e3, "D")
    frame["note"] = [" ".join(rng.choice([*"abcdefgh"], 4) + "ish") for _ in range(600)]
    frame.loc[:8, "income"] = np.repeat(NUMBERS, 3)
    frame.loc[9, "income"] = np.inf
    frame.loc[:26, "region"] = NAMES[0]  # That is nine customers.
    frame.loc[30:37, "region"] = NAMES[1:]
    frame.loc[40:48, "note"] += " " + pd.Series(NAMES, range(40, 49))
    return frame


def unpacked(content):
    """Give a file's bytes, and those of all the files inside it."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return [content]
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return [part for name in archive.namelist() for part in unpacked(archive.read(name))]


def found_in(files, frame):
    content = b"\n".join(part for each in files for part in unpacked(each))
    texts = content.replace(b"\0", b"").lower()
    written = {float(each) for each in re.findall(rb"-?\d+\.\d{3,}", content)}
    numbers = [*NUMBERS, *frame["balance"].unique()]
    return [
        *(word for word in ("zebulon", "quist") if word.encode() in texts),
        *(each for each in numbers if each in written or np.float64(each).tobytes() in content),
        *(each for each in NUMBERS if np.float32(each).tobytes() in content),
    ]


@pytest.mark.parametrize("text", [True, False], ids=["text", "exported"])
def test_nothing_that_was_planted_in_the_training_rows_ships(text):
    frame = planted() if text else planted().drop(columns="note")
    models = {name: samples.SMALL.get(name) for name in ("logistic", "spline", "svm", "boosting")}
    settings = {"models": models | {"blend": None}, "calibrators": "platt", "split.folds": 2}
    for name, each in samples.trained(frame, settings | {"data.group": "customer"}).items():
        model = Model(each.model)
        files = list(model.__getstate__().values())
        if name == "blend+platt":
            folder = model.save("model")
            files += [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
        if not text:
            files.append(Path(export_model(each.model, Path("m.onnx")).output).read_bytes())
        assert not found_in(files, frame), name
    assert found_in([pickle.dumps(frame)], frame)[:2] == ["zebulon", "quist"]


def test_a_customer_with_many_rows_supplies_no_median_or_knot():
    balances = np.random.default_rng(0).lognormal(8, 1, 40)
    frame = samples.loans(960).assign(customer=np.arange(960) // 24, balance=balances.repeat(24))
    models = dict.fromkeys(("logistic", "spline", "scorecard"))
    settings = {"models": models, "calibrators": "platt", "split.folds": 2}
    for name, each in samples.trained(frame, settings | {"data.group": "customer"}).items():
        assert not found_in(Model(each.model).__getstate__().values(), frame), name


def test_the_setting_lets_a_model_name_rarer_levels():
    frame = planted().drop(columns="note")
    levels = [
        samples.dataset_of(frame, settings).schema.columns[2].levels
        for settings in (
            {"data.group": "customer"},
            {"data.group": "customer", "data.min_cases": 9},
        )
    ]
    assert set(levels[1]) - set(levels[0]) == {NAMES[0]}


def test_a_column_of_customer_ids_is_left_out():
    frame = samples.loans(600).assign(who=[f"c{at // 6}" for at in range(600)])
    dataset = samples.dataset_of(frame)
    assert "who" not in dataset.schema.names
    assert any("'who' is left out" in note and "data.min_cases" in note for note in dataset.notes)
    with pytest.raises(InputError, match="no usable feature"):
        samples.dataset_of(frame[["id", "who", "default"]])


def test_a_model_says_what_its_small_leaves_hold():
    tree, logistic = (" ".join(holdings(samples.model(base))) for base in ("tree", "logistic"))
    assert "leaves with fewer than 10 rows" in tree and "leaves" not in logistic


@pytest.mark.parametrize("name", ["format-1/models/svm", "format-2/models/decisions"])
def test_an_older_model_is_stored_anew_without_its_rows(name):
    old, rows = load(FIXTURES / name), pd.read_csv(FIXTURES / name.split("/")[0] / "rows.csv")
    with pytest.warns(UserWarning, match="had to stay") as said:
        folder = old.save("new")
    new, was = load_model(folder / "data/calibrant"), old._model
    assert np.array_equal(Model(new).predict_proba(rows), old.predict_proba(rows))
    assert was.seen_rows(was.reference.values).all()
    assert was.seen_rows(np.vstack([new.background.sample, new.reference.values])).mean() < 0.05
    holds = " ".join(json.loads((folder / "data/calibrant/model.json").read_text())["holds"])
    assert ("support vectors" in holds) == ("svm" in name) == ("vectors" in str(said[0].message))


def test_customers_that_only_a_frames_index_names_count_once():
    frame = samples.loans(960).drop(columns="id")
    frame["balance"] = np.random.default_rng(0).lognormal(8, 1, 80).repeat(12)
    frame.index = pd.Index(np.arange(960) // 12, name="customer_id")
    search = CalibratedSearchCV("logistic", "platt").fit(
        frame.drop(columns="default"), frame["default"]
    )
    assert not found_in(search.best_model_.__getstate__().values(), frame)
