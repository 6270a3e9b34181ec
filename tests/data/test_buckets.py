"""Tables in a bucket, on an S3 server that runs on this machine."""

import sqlite3
from pathlib import Path

import pandas as pd
import pytest

import samples
from calibrant.config import DataConfig
from calibrant.data.files import find_files, path_at
from calibrant.data.reader import read_table
from calibrant.data.writer import Destination
from calibrant.errors import InputError

FRAME = samples.loans(40)
WRITERS = {
    "a b%20#ü.csv": lambda name: FRAME.to_csv(name, index=False),
    "t.csv.gz": lambda name: FRAME.to_csv(name, index=False),
    "t.zip": lambda name: FRAME.to_csv(name, index=False),
    "t.xlsx": lambda name: FRAME.to_excel(name, index=False),
    "t.jsonl": lambda name: FRAME.to_json(name, orient="records", lines=True),
    "book": lambda name: FRAME.to_parquet(name, partition_cols=["region"]),
}


def read(location):
    return read_table(DataConfig(path=location)).frame


def upload(bucket):
    for file in filter(Path.is_file, Path().rglob("*")):
        path_at(f"{bucket}/{file}").upload(file)


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_in_a_bucket_reads_like_its_local_copy(bucket, name):
    WRITERS[name](name)
    upload(bucket)
    pd.testing.assert_frame_equal(read(f"{bucket}/{name}"), read(name))


@pytest.mark.parametrize("place", ["in", "in/", "in/*.csv", "in/**/*.csv", "i?/old/*", "none/*"])
def test_folders_and_patterns_find_the_same_files_as_on_disk(bucket, place):
    for name in ("a.csv", "b.txt", "_SUCCESS", "day=1/c.csv", "old/d.csv"):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text("x")
    upload(bucket)
    found = [str(file) for file in find_files(f"{bucket}/{place}")]
    assert found == [f"{bucket}/{file}" for file in find_files(place)]


def test_a_file_written_to_a_bucket_is_whole_or_absent(bucket):
    def failing():
        yield FRAME
        raise InputError("a bad row")

    with pytest.raises(InputError, match="a bad row"):
        Destination(f"{bucket}/out.parquet").write(failing(), [])
    assert not find_files(bucket)
    Destination(f"{bucket}/out.parquet").write([FRAME[:10], FRAME[10:]], [])
    assert read(f"{bucket}/out.parquet")["id"].tolist() == FRAME["id"].tolist()


def test_what_cannot_be_read_from_a_bucket_is_named(bucket):
    FRAME.to_csv("loans.csv")
    FRAME.to_sql("loans", sqlite3.connect("bank.db"))
    upload(bucket)
    with pytest.raises(InputError, match=r"no file s3://\w+/loan\.csv\. Did you mean 'loans\.csv'"):
        read(f"{bucket}/loan.csv")
    with pytest.raises(InputError, match="Download it first"):
        read(f"{bucket}/bank.db")
    with pytest.raises(InputError, match=r"Cannot reach s3://\w+-typo/out\.csv"):
        Destination(f"{bucket}-typo/out.csv").write([FRAME], [])
