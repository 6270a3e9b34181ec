"""No cell, row or sheet of a file is changed or dropped without a word."""

import io
import re
import sqlite3
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from calibrant.config import make_config
from calibrant.data import delimited, files
from calibrant.data.files import find_files
from calibrant.data.profile import survey
from calibrant.data.reader import NoRows, read_batches, read_table
from calibrant.errors import InputError

FRAME = samples.loans(200)


def options(path="t.csv", **settings):
    return make_config(None, {"data": {"path": path} | settings}).data


def read(text, **settings):
    Path("t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(options(**settings))


def column(cells):
    return "n,x\n" + "".join(f"{row % 3},{cell}\n" for row, cell in enumerate(cells))


def schema_of(cells):
    return survey(read(column(cells)), options()).schema


def scored(schema, text):
    """Give the last column in words, and the notes, as scoring in batches finds them."""
    Path("new.csv").write_text(text)
    readings = [schema.read(table) for table in read_batches(options("new.csv"))]
    texts = [schema.texts_of(row)[-1] for reading in readings for row in reading.values]
    return texts, " ".join(note for reading in readings for note in reading.notes)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("calibrant.data.delimited.BATCH_CELLS", 6)


MONTH_FIRST = ["01/13/2024", "02/14/2024", "03/01/2024"]


def test_dates_that_prove_nothing_are_read_as_in_training():
    assert scored(schema_of(MONTH_FIRST), column(["01/12/2024"])) == (["2024-01-12"], "")


@pytest.mark.parametrize("first", ["01/12/2024", ""])
def test_the_last_rows_decide_the_order_of_all_dates_with_a_note(small_batches, first):
    cells = [*[first] * 4, *["01/12/2024"] * 4, *["13/03/2024"] * 3]
    texts, notes = scored(schema_of(MONTH_FIRST), column(cells))
    assert texts[4:] == [*["2024-12-01"] * 4, *["2024-03-13"] * 3]
    assert "'x' is read day first" in notes
    assert "In training it was month first" in notes


def test_a_frame_is_never_read_in_another_date_order():
    frame = pd.DataFrame({"n": 1, "x": ["01/12/2024", *["13/03/2024"] * 9]})
    with pytest.raises(InputError, match="'13/03/2024' in row 2, and '01/12/2024' in row 1"):
        schema_of(MONTH_FIRST).values_of(frame)


def test_a_date_that_contradicts_its_column_is_refused_across_batches(small_batches):
    Path("new.csv").write_text(column(["13/03/2024", *["01/12/2024"] * 8, "03/13/2024"]))
    with pytest.raises(InputError, match="row 1: column 'x' has '13/03/2024', which is not a date"):
        schema_of(MONTH_FIRST).read(next(read_batches(options("new.csv")))).checked("new.csv")


def test_columns_in_different_orders_decide_for_no_other():
    text = "n,a,b,x\n1,13/01/2024,01/13/2024,01/12/2024\n"
    with pytest.raises(InputError, match=r"set data\.day_first"):
        survey(read(text), options())


def test_the_century_that_short_years_are_given_is_noted():
    found = survey(read(column(["13/01/98", "14/01/05"])), options())
    assert "from 1998-01-13 to 2005-01-14" in found.notes[-1]


def test_infinities_keep_their_sign_and_are_no_blanks():
    found = survey(read(column(["0.5", "inf", "", "-Infinity", "2"])), options())
    assert np.isfinite(np.delete(found.values, 2, axis=0)).all()
    assert "has infinite values" in found.notes[-1]
    cells = ["inf", "-inf", "", "2"]
    assert scored(found.schema, column(cells)) == (["inf", "-inf", "missing", "2"], "")


def test_an_infinity_that_training_lacked_is_refused():
    with pytest.raises(InputError, match=r"row 2: .* has 'inf', which no training row had"):
        schema_of([0.5, 2, 3]).values_of(pd.DataFrame({"n": 1, "x": [2, np.inf]}))


def test_a_guessed_code_page_is_named_with_the_setting_that_decides():
    cities = ["Zürich", "Genève", "Málaga", "Besançon"] * 50
    content = FRAME.assign(region=cities).to_csv(index=False).encode("cp1252")
    (note,) = read(content).notes
    assert re.search("guessed to be (windows-|cp)125", note)
    assert "data.encoding" in note
    told = read(content, encoding="cp1252")
    assert (told["region"].tolist(), told.notes) == (cities, ())


def test_an_accent_after_the_first_megabyte_is_read_as_utf8():
    assert read(column(["Basel" * 20] * 11_000 + ["Zürich"]))["x"].iloc[-1] == "Zürich"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def test_a_hidden_sheet_is_read_only_by_name():
    book = workbook(Old=[["n", "x"], *[[1, 2]] * 9], New=[["n", "x"], [3, 4]])
    book["Old"].sheet_state, book.active = "hidden", 1
    book.save("t.xlsx")
    table = read_table(options("t.xlsx"))
    assert table.frame.to_numpy().tolist() == [["3", "4"]]
    assert table.notes == ("Read the sheet 'New', not 'Old' (data.sheet decides).",)
    assert len(read_table(options("t.xlsx", sheet="Old"))) == 9


def test_a_cell_that_is_merged_down_fills_its_rows():
    book = workbook(Data=[[], [None, "n", "x"], *[[None, n, x] for n, x in enumerate("a  b ")]])
    for cells in ("C3:C5", "C6:C7"):
        book["Data"].merge_cells(cells)
    book.save("t.xlsx")
    assert read_table(options("t.xlsx"))["x"].tolist() == [*"aaabb"]


def test_a_cell_that_is_merged_across_is_noted():
    book = workbook(Data=[["n", "x", "y"], [1, 2, 3], [4, 5]])
    book["Data"].merge_cells("B3:C3")
    book.save("t.xlsx")
    assert "1 merged cell, whose value" in read_table(options("t.xlsx")).notes[0]


def test_opendocuments_merged_cells_are_refused():
    def row(text, more=""):
        cell = f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p>'
        return f"<table:table-row>{cell}</table:table-cell></table:table-row>"

    rows = row("x") + row("a", 'table:number-rows-spanned="2"')
    with zipfile.ZipFile("t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    with pytest.raises(InputError, match="merged down"):
        read_table(options("t.ods"))


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("plan,age,city\nBasic,30,Bern\nPlus,4,Rome\nBasic,9,Bern\nTotal,43,Rome\nTotal,7,Oslo", 5),
        ("plan,age\nBasic,30\nPlus,40\nBasic,20\nTotal,50\nTotal,33", 5),
        ("plan,age,city\nTotal,30,Bern", 1),
        ("plan,age\nBasic,30\nPlus,40\nBasic,20\nTotal,90", 3),
        ("plan,age,city\nBasic,30,Bern\nSum,40,Rome\nGrand total:,35,\nPrinted today", 2),
        ("n,age\n1,30\n2,40\nTotal,35", 2),
    ],
)
@pytest.mark.parametrize("cells", [6, 1000])
def test_a_row_of_totals_is_told_from_the_category_total(ending, rows, cells, monkeypatch):
    monkeypatch.setattr("calibrant.data.delimited.BATCH_CELLS", cells)
    Path("t.csv").write_text(ending)
    batches = list(read_batches(options()))
    assert sum(map(len, batches)) == rows
    assert ("Skipped a footer" in " ".join(batches[-1].notes)) == (rows < ending.count("\n"))


@pytest.mark.parametrize("footer", ["(0 rows)", "Total,0,0", "Total,,"])
def test_a_footer_alone_is_no_row(footer):
    with pytest.raises(NoRows):
        read(f"plan,age,debt\n{footer}\n", header=True)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n"])
def test_a_line_has_its_own_number_in_any_batch(small_batches, ending):
    lines = ["n,x,y", *['1,"a",2'] * 70, "1,2", "1,b,3"]
    line = 143 if ending == "\n\n" else 72
    with pytest.raises(InputError, match=f"line {line} has 2 cells"):
        read(ending.join(lines))


def test_a_line_break_in_a_cell_may_cross_batches(small_batches):
    table = read(column([1, 2, '"' + (long := "a\n" * 40) + '"', 4, 5]))
    assert (table["x"].tolist(), table.notes) == (["1", "2", long, "4", "5"], ())


def test_empty_rows_and_repeated_headers_are_counted():
    table = read("n,x\n1,2\n,\nn,x\n3,4\n", header=True)
    assert table.notes == ("Skipped 1 empty row.", "Skipped 1 repeated header.")
    assert len(table) == 2


@given(
    rows=st.lists(st.lists(st.text('a ,;"\n', max_size=5), min_size=2, max_size=4), max_size=5),
    separator=st.sampled_from(",\t¦ "),
    padding=st.sampled_from(["", "  "]),
    size=st.sampled_from([1, 1000]),
)
def test_quoted_cells_come_back_with_their_line_numbers(rows, separator, padding, size):
    rows = [["x" + cell for cell in row] for row in rows]
    quoted = [['"' + cell.replace('"', '""') + '"' for cell in row] for row in rows]
    lines = [(separator + padding).join(row) + "\n" for row in quoted]
    text = io.StringIO("".join(lines))
    found = delimited.Dialect(separator).top(lambda _: text.read(size) + text.readline(), 1)
    starts = [1 + "".join(lines[:at]).count("\n") for at in range(len(rows))]
    assert list(found) == list(zip(starts, rows, strict=True))


@pytest.mark.parametrize("cells", [100_000, files.MAX_LINE])
def test_one_endless_line_is_refused_by_the_column_limit(cells):
    with pytest.raises(InputError, match="limit of 5,000"):
        read("1," * cells)


def test_sparks_timestamps_reach_the_year_9999():
    table = pa.table({"x": [datetime(9999, 12, 31), datetime(1500, 1, 2)]})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    found = survey(read_table(options("t.parquet")), options())
    assert found.profile[0].summary.startswith("1500-01-02 to 9999-12-31")
    assert found.schema.frame_of(found.values)["x"].tolist() == table["x"].to_pylist()


def test_a_partitioned_folder_has_its_rows_and_its_partition_columns():
    frame = FRAME.assign(region=FRAME["region"].replace({"north": "a/b", "east": None}))
    frame.to_parquet("parts", partition_cols=["region", "owner"])
    Path("parts/_SUCCESS").touch()
    nightly = pd.concat(read_table(options(str(path))).frame for path in find_files("parts"))
    for found in (read_table(options("parts")).frame, nightly):
        found = found.sort_values("id", ignore_index=True)[frame.columns]
        pd.testing.assert_frame_equal(found, frame.fillna({"region": ""}), check_dtype=False)


@pytest.mark.parametrize("other", ["2024/2.parquet", "_delta_log/0.json"])
def test_a_folder_whose_subfolder_would_be_passed_over_is_refused(other):
    Path("parts", other).parent.mkdir(parents=True)
    for name in ("1.parquet", other):
        FRAME.to_parquet(Path("parts", name))
    with pytest.raises(InputError, match="not of Parquet files alone"):
        read_table(options("parts"))


def test_parts_with_other_columns_are_refused():
    Path("parts").mkdir()
    FRAME.to_parquet("parts/1.parquet")
    FRAME.drop(columns="age").to_parquet("parts/2.parquet")
    with pytest.raises(InputError, match="differ in 'age'"):
        read_table(options("parts"))


@pytest.mark.parametrize("name", ["a%20b.db", "a b#.db"])
@pytest.mark.parametrize("scheme", ["", "sqlite:///"])
def test_an_sqlite_file_of_any_name_is_opened_read_only(name, scheme):
    FRAME.to_sql("loans", sqlite3.connect(name), index=False)
    with pytest.raises(InputError, match="readonly"):
        read_table(options(scheme + name, query="DROP TABLE loans"))
    assert len(read_table(options(scheme + name, query="SELECT * FROM loans"))) == len(FRAME)


def test_json_keeps_every_digit_beside_a_blank():
    table = read('{"id": 9007199254740993, "n": 1}\n{"n": 2}\n{"id": 1.5, "n": 3}\n')
    assert table["id"][0] == 9007199254740993


def test_two_columns_that_could_both_be_the_models_are_refused():
    with pytest.raises(InputError, match="'X', 'x_'"):
        scored(schema_of([1, 2, 3]), "n,X,x_\n1,2,3\n")
