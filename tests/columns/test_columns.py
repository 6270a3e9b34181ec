from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samples
from calibrant.config import make_config
from calibrant.data.kinds import MAX_LEVELS
from calibrant.data.profile import survey
from calibrant.data.reader import read_table
from calibrant.errors import InputError


def surveyed(cells, name="x", separator=",", **options):
    """A file with that column beside a plain one."""
    frame = pd.DataFrame({"n": np.arange(len(cells)) % 3, name: cells})
    frame.to_csv("t.csv", sep=separator, index=False)
    data = make_config(None, {"data": {"path": "t.csv"} | options}).data
    return survey(read_table(data), data)


def scored(schema, text):
    Path("new.csv").write_text(text)
    return schema.read(read_table(make_config(None, {"data.path": "new.csv"}).data))


def texts(found):
    return [found.schema.texts_of(row)[-1] for row in found.values]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,200.50", "$30", "(4.5)", "−2"], [1200.5, 30, -4.5, -2]),
        (["1.200,50", "3,5", "1 000", "2 €"], [1200.5, 3.5, 1000, 2]),
        (["12.3%", "5 %", "100%"], [0.123, 0.05, 1]),
        (["1e3", "inf", "NULL", " ", "2"], [1000, np.inf, np.nan, np.nan, 2]),
        (["Yes", "NO", "y", "false", "1"], [1, 0, 1, 0, 1]),
        (["1970-01-02", "3 Jan 1970", "1970-01-04T12:00:00"], [1, 2, 3.5]),
        (["1970-01-02T00:00Z", "1970-01-04T12:00:00+12:00"], [1, 3]),
    ],
)
def test_values_are_read_however_they_are_spelled(cells, numbers):
    found = surveyed(cells)
    np.testing.assert_array_equal(found.schema.columns[-1].numbers(found.values[:, -1]), numbers)


@pytest.mark.parametrize(
    ("cells", "setting", "value", "first"),
    [
        (["1.234", "2.500", "3.100"], "decimal", ",", "1234"),
        (["01/02/2024", "03/04/2024", "05/06/2024"], "day_first", True, "2024-02-01"),
    ],
)
def test_what_is_truly_ambiguous_names_the_setting_that_decides(cells, setting, value, first):
    with pytest.raises(InputError, match=f"data.{setting}"):
        surveyed(cells, separator=";")
    assert texts(surveyed(cells, separator=";", **{setting: value}))[0] == first


def test_a_slip_among_numbers_is_named_with_its_row():
    with pytest.raises(InputError, match=r"row 31: column 'x' has '12\.o', which is not a number"):
        surveyed([*(np.arange(30) + 0.5), "12.o"])


def test_codes_keep_their_leading_zeros():
    assert texts(surveyed(["01234", "1234", "01234", "99999"])) == [
        "01234",
        "1234",
        "01234",
        "99999",
    ]
    frame = samples.loans(50).assign(id=[f"{n:05}" for n in range(50)])
    assert samples.dataset_of(frame).ids[7] == "00007"


def test_na_is_a_region_and_elsewhere_a_blank():
    assert texts(surveyed(["NA", "EU", "APAC", "NA"]))[0] == "NA"
    assert texts(surveyed(["NA", "Europe", "Asia", "NA"], name="region"))[0] == "NA"
    assert texts(surveyed(["NA", "married", "single", "NA"]))[0] == "missing"
    assert texts(surveyed(["NA", "married", "single", "NA"], missing=[]))[0] == "NA"


def test_spellings_of_one_category_are_one():
    assert texts(surveyed(["North", " north ", "North", "NORTH", "south"]))[:4] == ["North"] * 4


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([f"K-{n * 37}" for n in range(40)], "it looks like an id"),
        (["same"] * 40, "it never varies"),
        ([""] * 40, "it is empty"),
    ],
)
def test_a_useless_column_is_left_out_with_a_note(cells, reason):
    found = surveyed(cells)
    assert found.schema.names == ["n"]
    assert f"Column 'x' is left out: {reason}." in found.notes


def test_a_kind_can_be_overridden():
    assert surveyed([1, 2, 3, 2], kinds={"X": "category"}).schema.columns[-1].levels == (*"123",)


def test_the_rarest_of_very_many_levels_count_as_one():
    found = surveyed([f"v{n % 3000}" for n in range(9000)])
    assert len(found.schema.columns[-1].levels) == MAX_LEVELS
    assert texts(found).count("(other)") == 9000 - 3 * MAX_LEVELS


def test_rows_to_score_are_read_by_the_training_schema():
    schema = surveyed(["01", "02", "x", "02"], name="Zip Code").schema
    reading = scored(schema, "zip_code,extra,N\n2,a,1\n77,b,2\n")
    assert [schema.texts_of(row) for row in reading.values] == [["1", "02"], ["2", "(other)"]]
    assert "in 1 row: '77'" in reading.notes[0]


def test_a_spreadsheets_day_numbers_are_pointed_out_and_can_be_read_as_dates():
    days = ["45658", "45700", "45658"]
    found = surveyed(days)
    assert "may hold a spreadsheet's dates" in found.notes[-1]
    assert texts(surveyed(days, kinds={found.schema.names[-1]: "date"}))[0] == "2025-01-01"


def test_a_word_for_no_is_neither_the_number_0_nor_the_level_f():
    with pytest.raises(InputError, match="'N', which is not a number"):
        scored(surveyed([1.5, 2.5, 3.5]).schema, "n,x\n1,N\n").checked("new.csv")
    assert scored(surveyed([*"FMFM"]).schema, "n,x\n1,no\n").unknown
    assert scored(surveyed([0, 1, 1]).schema, "n,x\n1,yes\n").values.tolist() == [[1, 1]]


def test_a_rare_third_value_makes_yes_and_no_a_category():
    column = surveyed(["yes", "no"] * 5000 + ["2"]).schema.columns[-1]
    assert (column.kind, column.levels) == ("category", ("2", "no", "yes"))


def test_a_number_that_training_would_have_read_otherwise_is_not_guessed_at():
    schema = surveyed(["35.000", "41.500", "7.250"], separator=";", decimal=",").schema
    with pytest.raises(InputError, match="may be 35 or 35000"):
        scored(schema, "n,x\n1,35.000\n")
    assert scored(schema, "n,x\n1,35.000\n2,35.5\n").values[:, 1].tolist() == [35, 35.5]
