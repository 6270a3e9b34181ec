import bz2
import gzip
import lzma
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st

import samples
import services
from benchmarks.harness import TABLES, config_of
from calibrant.columns import table as tables
from calibrant.config import make_config
from calibrant.data.dataset import load_dataset
from calibrant.data.reader import read_batches, read_table
from calibrant.errors import InputError

FRAME = samples.loans(120)
TEXT = FRAME.to_csv(index=False)


def read(content, name="t.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(make_config(None, {"data": {"path": name} | options}).data)


def digest(path, **options):
    settings = {f"data.{key}": value for key, value in options.items()}
    return load_dataset(samples.config_for({"data.path": path} | settings)).digest


@pytest.fixture
def clean():
    Path("clean.csv").write_text(TEXT)
    return digest("clean.csv")


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("loans.csv", TEXT)


def with_title_sheet(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Loans"]}).to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Loans of last year"


SAVED = {
    "t.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "spaces.txt": lambda path: path.write_text(FRAME.to_string(index=False, na_rep="?")),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "t.csv.bz2": lambda path: path.write_bytes(bz2.compress(TEXT.encode())),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(TEXT.encode())),
    "t.zip": zipped,
    "t.xlsx": with_title_sheet,
    "t.parquet": lambda path: FRAME.astype({"region": "category"}).to_parquet(path),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
    "utf16.csv": lambda path: path.write_text(TEXT, "utf-16"),
    "mac.csv": lambda path: path.write_bytes(TEXT.replace("\n", "\r").encode()),
    "declared.csv": lambda path: path.write_text("sep=|\n" + TEXT.replace(",", "|")),
    "footer.csv": lambda path: path.write_text(f"Loans\n\n{TEXT}\n,,,,,\nTotal,5000,,,,\n"),
    "ruled.csv": lambda path: path.write_text(TEXT.replace("\n", "\n,-,--,,,\n", 1)),
    "index.csv": lambda path: FRAME.to_csv(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_format_gives_the_same_data_set(name, clean):
    SAVED[name](Path(name))
    assert digest(name) == clean


@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    blank=st.sampled_from(["", " ", "NA", "N/A", "null", "?", "#N/A"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([0, 1]),
    money=st.sampled_from(["{:.2f}", "{:,.2f}", "${:,.2f}", "{:,.2f} €"]),
    date=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
    truths=st.sampled_from([("no", "yes"), ("N", "Y"), ("FALSE", "TRUE"), ("0", "1")]),
    title=st.sampled_from(["", "Loans of the year\n\n"]),
    padding=st.sampled_from(["", " "]),
)
def test_a_table_in_any_dialect_reads_back(
    separator, decimal, blank, encoding, ending, quoting, money, date, truths, title, padding
):
    amounts = (FRAME["income"] * 123.45).round(2)
    days = pd.Series(pd.date_range("2024-01-01", periods=len(FRAME), freq="3D"))
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    written = FRAME.assign(
        income=[blank if np.isnan(a) else money.format(a).translate(marks) for a in amounts],
        region=padding + FRAME["region"].replace("south", "süd") + padding,
        owner=np.where(FRAME["owner"] == "yes", truths[1], truths[0]),
        signed=days.dt.strftime(date),
    )
    text = title + written.to_csv(index=False, sep=separator, quoting=quoting, lineterminator="\n")
    Path("t.csv").write_bytes(text.replace("\n", ending).encode(encoding))

    dataset = load_dataset(samples.config_for({"data.path": "t.csv"}))

    found = dataset.schema.frame_of(dataset.values)
    np.testing.assert_array_equal(found["income"], amounts)
    assert found["region"].tolist() == FRAME["region"].replace("south", "süd").tolist()
    assert dataset.values[:, 3].tolist() == (FRAME["owner"] == "yes").tolist()
    assert found["signed"].tolist() == days.tolist()


def test_a_file_without_a_header_keeps_its_first_row():
    table = read(FRAME.to_csv(index=False, header=False))
    assert (len(table), table.frame.columns[0]) == (len(FRAME), "column_1")


def test_a_query_on_sqlite_gives_the_same_data_set(clean):
    FRAME.to_sql("loans", sqlite3.connect("bank.db"), index=False)
    query = "SELECT * FROM loans WHERE id LIKE 'L%' AND id != ':x'"
    assert digest("sqlite:///bank.db", query=query) == digest("bank.db", query=query) == clean


def test_a_query_on_postgresql_takes_its_password_from_the_environment(
    postgres, clean, monkeypatch
):
    url = f"postgresql+psycopg://postgres@127.0.0.1:{postgres}/postgres"
    engine = sqlalchemy.create_engine(sqlalchemy.make_url(url).set(password=services.PASSWORD))
    FRAME.to_sql("loans", engine, index=False)
    query = "SELECT * FROM loans WHERE id LIKE 'L%'"

    monkeypatch.setenv("CALIBRANT_DB_PASSWORD", "not-the-one")
    with pytest.raises(InputError, match="password authentication failed") as refused:
        digest(url, query=query)
    assert "not-the-one" not in str(refused.value)

    monkeypatch.setenv("CALIBRANT_DB_PASSWORD", services.PASSWORD)
    assert digest(url, query=query) == clean
    assert digest(url.replace("+psycopg", ""), query=query) == clean


def test_a_query_changes_nothing():
    FRAME.to_sql("loans", connection := sqlite3.connect("bank.db"), index=False)
    with pytest.raises(InputError):
        digest("bank.db", query="DELETE FROM loans")
    assert connection.execute("SELECT count(*) FROM loans").fetchone() == (len(FRAME),)


def test_a_big_file_is_read_in_bounded_batches():
    rows = tables.BATCH_CELLS // 50 + 10
    Path("t.csv").write_text(
        "\n".join([",".join(f"c{n}" for n in range(50))] + ["1.234," * 49 + "1.234"] * rows)
    )
    batches = list(read_batches(make_config(None, {"data.path": "t.csv"}).data))
    assert [len(batch) for batch in batches] == [rows - 9, 9]
    assert batches[1].frame.index[-1] == rows - 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "has no rows"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,b,c\n" + "1,2,3\n" * 5 + "1,2\n1,2,3\n", "line 7 has 2 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3 cannot be read: a quote is opened"),
        ('{"a": 1}\n{"a": \n', "line 2 is not valid JSON"),
        (gzip.compress(TEXT.encode())[:300], "damaged or cut short"),
        (b"PAR1 and nothing more", "damaged Parquet"),
        (bytes(range(256)) * 20, "not a table"),
        (",".join(f"c{n}" for n in range(5001)) + "\n" + "1," * 5000 + "1", "limit of 5,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_compressed_file_that_expands_too_far_is_refused():
    with pytest.raises(InputError, match="expands to over"):
        read(gzip.compress(b"a,b\n" + (b"1," + b"1" * 10_000 + b"\n") * 10_000))


def test_a_misspelt_file_gets_a_suggestion(clean):
    with pytest.raises(InputError, match=r"Did you mean 'clean\.csv'"):
        digest("claen.csv")


@pytest.mark.parametrize(
    ("name", "rows", "features", "classes"),
    [
        ("telco", 7043, 19, 2),
        ("adult", 32_561 + 16_281, 14, 2),
        ("bank", 41_188, 19, 2),
        ("german", 1000, 20, 2),
        ("taiwan", 30_000, 23, 2),
        ("hpc", 4331, 7, 4),
        ("ecoli", 336, 7, 6),
        ("mammography", 11_183, 6, 2),
        ("elec", 45_312, 6, 2),
        ("pbcseq", 1945, 16, 2),
        ("heart", 920, 14, 2),
    ],
)
def test_each_public_table_is_read_without_cleaning(name, rows, features, classes):
    samples.public_file(TABLES[name][0])
    dataset = load_dataset(config_of(name))
    assert (*dataset.values.shape, len(dataset.target.classes)) == (rows, features, classes)


def test_a_stray_line_above_json_lines_is_named():
    Path("t.jsonl").write_text('// exported\n{"a": 1, "b": 2}\n')
    with pytest.raises(InputError, match="line 1 is not valid JSON"):
        read_table(make_config(None, {"data.path": "t.jsonl"}).data)
