"""A cell means one thing, whatever stands beside it and however it comes in."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import samples
from calibrant import CalibratedSearchCV, Model, audit, predict
from calibrant.config import DataConfig
from calibrant.data.dataset import load_dataset
from calibrant.data.profile import survey
from calibrant.data.reader import read_batches, read_table
from calibrant.errors import InputError
from calibrant.models.storage import load_model, save_model
from calibrant.pyfunc import _load_pyfunc
from calibrant.training.pipeline import prepare, run_pipeline

ONE_MODEL = {"models": "logistic", "calibrators": "raw", "split.folds": 2}


def table(cells, separator=",", **options):
    pd.DataFrame({"n": np.arange(len(cells)) % 3, "x": cells}).to_csv(
        "t.csv", sep=separator, index=False
    )
    return read_table(DataConfig(path="t.csv", **options))


def schema_of(cells, separator=",", **options):
    return survey(table(cells, separator, **options), DataConfig(**options)).schema


def texts(schema, cells, separator=",", **options):
    values = schema.read(table(cells, separator, **options)).checked("t.csv").values
    return [schema.texts_of(row)[-1] for row in values]


POINTS, COMMAS = ["1.5", "80.25", "3"], ["1,5", "80,25", "3"]


def test_one_odd_number_does_not_change_its_neighbour():
    schema = schema_of(POINTS)
    assert texts(schema, ["80.000"]) == ["80"]
    with pytest.raises(InputError, match=r"'x' has '68,5' in row 2, and '80\.000' in row 1"):
        texts(schema, ["80.000", "68,5"])
    with pytest.raises(InputError, match="row 2: column 'x' has '68,5', which does not have its"):
        texts(schema, ["80.000", "68,5"], decimal=".")


def test_a_whole_file_may_prove_another_mark_and_a_setting_wins():
    assert texts(schema_of(POINTS), ["80.000", "68,5", "1,25", "7,1"], ";")[:2] == ["80000", "68.5"]
    assert texts(schema_of(COMMAS, ";"), ["80.000"], ";") == ["80000"]
    assert texts(schema_of(COMMAS, ";"), ["80.000"], ";", decimal=".") == ["80"]


def test_a_search_obeys_the_settings_for_reading():
    rows = samples.loans(300)
    X = pd.DataFrame({"debt": np.resize(["1.500", "2.250", "-999"], 300), "age": rows["age"]})
    X["signed"] = np.resize(["01/02/2024", "03/04/2024"], 300)
    data = {"data.missing": ["-999"], "data.day_first": True, "data.decimal": ","}
    search = CalibratedSearchCV(config=samples.config_for(ONE_MODEL | data | {"data.id": None}))
    schema = search.fit(X, rows["default"]).best_model_._model.schema
    read = [schema.texts_of(row)[::2] for row in schema.values_of(X[:3])]
    assert read == [["1500", "2024-02-01"], ["2250", "2024-04-03"], ["missing", "2024-02-01"]]


def test_series_are_paired_by_their_index():
    rng = np.random.default_rng(0)
    forecast = pd.Series(rng.random(2000), np.arange(2000) * 2)
    outcomes = forecast > rng.random(2000)
    with pytest.warns(UserWarning, match="paired by their index"):
        shuffled = audit(outcomes, forecast.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.leaderboard, audit(outcomes, forecast).leaderboard)
    with pytest.raises(InputError, match=r"index of .+ differs"):
        audit(outcomes, forecast.set_axis(forecast.index + 1))


def test_times_must_name_their_zone_as_in_training():
    zoned, bare = ([f"2024-03-0{day} 10:00{zone}" for day in (1, 2)] for zone in ("+09:00", ""))
    assert texts(schema_of(zoned), ["2024-03-01T01:00Z", zoned[0]]) == ["2024-03-01 01:00"] * 2
    with pytest.raises(InputError, match="row 1: column 'x' has '2024-03-01 10:00', with no zone"):
        texts(schema_of(zoned), bare)
    with pytest.raises(InputError, match="with an offset, and in training its times had no zone"):
        texts(schema_of(bare), zoned)
    with pytest.raises(InputError, match="an offset from UTC in row 1, and no zone in row 3"):
        schema_of(zoned + bare)
    schema = schema_of(zoned)
    values = schema.read(table(zoned)).values
    np.testing.assert_array_equal(schema.values_of(schema.frame_of(values)), values)


def test_two_stray_quotes_are_refused_by_their_line():
    lines = [f"{row},{row % 7},shop,no" for row in range(50)]
    lines[10], lines[30] = '10,3,",no', '30,2,",no'
    Path("t.csv").write_text("\n".join(["id,age,place,default", *lines]))
    with pytest.raises(InputError, match="line 12 opens a quote that runs to line 32"):
        read_table(DataConfig(path="t.csv"))
    assert len(table(["Dear all,\nwell, fine,\nAnn", "a", "b"])) == 3


def workbook(rows, **options):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["K40"], book.active["Z900"] = "Notes", "see", "also"
    sheet = book.create_sheet("Loans")
    for row in [["age", "ratio"], *rows]:
        sheet.append(row)
    book.save("t.xlsx")
    return read_table(DataConfig(path="t.xlsx", **options))


def test_the_sheet_with_the_table_is_read_and_its_errors_are_counted():
    found = workbook([[30, 1.234], [40, "#DIV/0!"], [50, "#DIV/0!"]])
    assert "Column 'ratio' has 2 errors such as #DIV/0!, read as blank." in found.notes
    values = survey(found, DataConfig()).values
    np.testing.assert_array_equal(values, [[30, 1.234], [40, np.nan], [50, np.nan]])


def test_a_formula_with_no_saved_value_is_refused_unless_it_is_dropped():
    rows = [[30, 0.5], [40, "=A3/2"]]
    with pytest.raises(InputError, match="cell B3: column 'ratio' has a formula with no saved"):
        workbook(rows)
    assert len(workbook(rows, drop=["ratio"])) == 2


def test_odd_spellings_are_read_as_what_they_say_or_refused():
    with pytest.raises(InputError, match="'12345', which is not a date"):
        texts(schema_of(["2024-01-02", "2024-02-03"]), ["12345"])
    assert texts(schema_of(["0.5", "0.25", "0.125"]), ["1e-3%"]) == ["1e-05"]
    assert texts(schema_of(["Mar-2018", "Apr-2019"]), ["Mar-2018"]) == ["2018-03-01"]


def test_a_year_of_two_digits_keeps_the_century_of_training():
    schema = schema_of([f"13/01/{year}" for year in range(40, 99, 5)])
    assert texts(schema, ["13/01/45", "13/01/03"]) == ["1945-01-13", "2003-01-13"]


def test_a_first_row_of_words_is_no_row_of_units():
    Path("t.csv").write_text("age,debt,place\nunknown,unknown,\n30,1.5,a\n40,2.5,b\n50,3,a\n")
    assert read_table(DataConfig(path="t.csv"))["age"].tolist() == ["unknown", "30", "40", "50"]
    Path("t.csv").write_text(Path("t.csv").read_text().replace("unknown,unknown", "-,$"))
    assert read_table(DataConfig(path="t.csv"))["age"].tolist() == ["30", "40", "50"]


@pytest.mark.filterwarnings("ignore:The default 'epoch' date format")
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_each_layout_of_pandas_json_is_read_with_its_dates(orient):
    frame = pd.DataFrame({"n": [0, 1, 2], "x": pd.date_range("2024-01-30", periods=3)})
    frame.to_json("t.json", orient=orient)
    schema = schema_of(["2024-01-02", "2024-02-03"])
    values = schema.read(read_table(DataConfig(path="t.json"))).checked("t.json").values
    np.testing.assert_array_equal(values, schema.values_of(frame))


def served(model):
    save_model(model, Path("model"))
    return _load_pyfunc("model")


def test_an_unseen_cell_is_flagged_when_served_and_warned_of_in_python():
    whole = {"income": 41, "age": 30, "region": "south", "owner": "no"}
    server, lacking = served(samples.model()), {k: v for k, v in whole.items() if k != "age"}
    assert "unusual" not in server.predict(pd.DataFrame([whole]))
    answers = server.predict(pd.DataFrame([whole, lacking, whole | {"region": "Sth"}]))
    assert answers["unusual"].tolist() == [
        [],
        ["age is missing, as it was in no training row."],
        ["region is 'Sth', which the model does not know."],
    ]
    for score in (samples.served().predict_proba, lambda rows: predict(samples.served(), rows)):
        with pytest.warns(UserWarning, match="does not know in 1 row: 'Sth'"):
            score(pd.DataFrame([whole | {"region": "Sth"}]))
        with pytest.warns(UserWarning, match="Row 2 lacks 'age'"):
            score([whole, lacking])


SPELLINGS = {
    "debt": ["7", "", "NA", "80.000", "1,200", "68,5", "68.5", "1.200,5", "12%", "(30)", "inf"],
    "signed": [
        *("2024-03-01", "", "01/02/2024", "13/02/2024", "02/13/2024", "1.2.2024", "05/05/24"),
        *("Mar-2024", "2024-03-01 10:00+09:00", "2024-03-01T10:00Z", "45400", "1709251200000"),
    ],
    "region": ["south", " SOUTH", "Sth", "", "NA", "?"],
    "note": ["paid late again", "", "none", "1,5", "請求書", 'a "b",\nc'],
}
RECORDS = st.fixed_dictionaries(
    {name: st.just(cells[0]) | st.sampled_from(cells) for name, cells in SPELLINGS.items()}
)


@cache
def trained_in(mark, dates):
    rows, rng = samples.loans(400), np.random.default_rng(0)
    late = np.where((rows["default"] == "yes") ^ (rng.random(400) < 0.2), "late", "early")
    rows = rows[["id", "region", "default"]].assign(
        debt=rows["income"].round(1),
        signed=pd.date_range("2023-09-01", periods=400, freq="17h").strftime(dates),
        note=[f"paid {word} on day {row}" for row, word in enumerate(late)],
    )
    rows.to_csv("rows.csv", index=False, decimal=mark)
    config = samples.config_for(ONE_MODEL | {"data.path": "rows.csv"})
    save_model(run_pipeline(prepare(load_dataset(config), config)).winner.model, Path("model"))
    return load_model(Path("model")), _load_pyfunc("model")


def answers_of(model, server, records):
    """Score the records on each way in, and give the answers of those that do not refuse them."""

    def from_file(name):
        batches = read_batches(DataConfig(path=name), model.schema.names)
        values = [model.schema.read(each).checked(name).values for each in batches]
        return model.probabilities(np.concatenate(values))[:, 1]

    (frame := pd.DataFrame(records)).to_csv("new.csv", index=False)
    Path("new.jsonl").write_text("\n".join(map(json.dumps, records)))
    ways = {
        "csv": lambda: from_file("new.csv"),
        "json": lambda: from_file("new.jsonl"),
        "frame": lambda: Model(model).predict_proba(frame)[:, 1],
        "served": lambda: server.predict(frame)["probability_yes"].to_numpy(),
    }
    for way, score in ways.items():
        try:
            yield way, score()
        except InputError:
            event(f"refused from {way}")


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize(
    "notation", [(".", "%m/%d/%Y"), (",", "%d/%m/%Y"), (".", "%Y-%m-%d %H:%M")], ids=str
)
@settings(max_examples=settings().max_examples // 2)
@given(records=st.lists(RECORDS, min_size=2, max_size=3))
def test_a_rows_answer_is_the_same_alone_in_any_batch_and_on_every_way_in(notation, records):
    """Three rows are too few to prove another notation while one of them is in doubt."""
    model, server = trained_in(*notation)
    together = dict(answers_of(model, server, records))
    event(f"batch answered on {len(together)} ways")
    for at, record in enumerate(records):
        alone = [scores[0] for _, scores in answers_of(model, server, [record])]
        found = alone + [scores[at] for scores in together.values()]
        assert not found or np.ptp(found) < 1e-6, (record, alone, together)


def test_a_percent_sign_that_comes_or_goes_is_refused():
    signed, plain = schema_of(["26.8%", "3%", "71%"]), schema_of(["26.8", "3", "71"])
    assert texts(signed, ["12%", "0.12", "1500%"]) == ["0.12", "0.12", "15"]
    assert texts(schema_of(["0.2", "0.9", "0.4"]), ["12%"]) == ["0.12"]
    with pytest.raises(InputError, match="which lacks the % sign"):
        texts(signed, ["26.8"])
    with pytest.raises(InputError, match="lacks the % sign"):
        texts(schema_of(["7%", "9%", "12%", "33.5%"]), ["6.3"])
    with pytest.raises(InputError, match="has a % sign"):
        texts(schema_of(["0.6", "0.4", "1.3"]), ["0.6%"])
    with pytest.raises(InputError, match="lacks the % sign"):
        signed.values_of([{"n": 1, "x": 26.8}])
    with pytest.raises(InputError, match="has a % sign, and training had none"):
        texts(plain, ["26.8%"])


def test_euros_with_three_digits_after_a_point_are_not_guessed():
    with pytest.raises(InputError, match="or 4200"):
        schema_of(["4.200 €", "12.500 €", "900 €"])
