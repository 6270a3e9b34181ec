"""Each dtype of pandas, polars and Parquet is used for what it means, or left out by name."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import samples
from calibrant.columns.schema import Column, Schema
from calibrant.columns.table import Table, to_pandas
from calibrant.config import make_config
from calibrant.data.dataset import load_dataset
from calibrant.data.profile import survey
from calibrant.data.reader import read_table
from calibrant.errors import InputError

OPTIONS = make_config(None, {"data.path": "t.parquet"}).data
WHOLE = [3, 7, None], ["3", "7"]
REAL = [1.125, 2.5, None], ["1.125", "2.5"]
DECIMALS = [Decimal("1.125"), Decimal("2.375"), None], ["1.125", "2.375"]
TRUTHS = [True, False, None], ["True", "False"]
WORDS = ["a", "é", None], ["a", "é"]
BYTES = [b"a", "é".encode(), None], ["a", "é"]
DATES = [date(2024, 1, 2), date(9999, 12, 31), None], ["2024-01-02", "9999-12-31"]
_MOMENTS = [datetime(2024, 1, 2, 3, 4, tzinfo=UTC), datetime(1960, 1, 1, tzinfo=UTC)]
MOMENTS = [*_MOMENTS, None], ["2024-01-02 03:04", "1960-01-01"]
SPANS = [timedelta(hours=36), timedelta(hours=-6), None], ["1.5 days", "-0.25 days"]
TIMES = [time(9, 30), time(18), None], ["9.5 hours", "18 hours"]
CODES = [2**60 + 1, 2**60 + 2, None], [str(2**60 + 1), str(2**60 + 2)]
UUIDS = [UUID(int=1), UUID(int=2), None], [str(UUID(int=1)), str(UUID(int=2))]
LISTS, RECORDS = ([[1, 2], [3], None], None), ([{"a": 1}, {"a": 2}, None], None)

ARROW = [
    *[(kind, WHOLE) for kind in (pa.int8(), pa.uint64(), pa.float16())],
    *[(kind, WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())],
    *[(kind, DATES) for kind in (pa.date32(), pa.date64())],
    *[(pa.timestamp(*how), MOMENTS) for how in (["s"], ["ns"], ["us", "Asia/Tokyo"])],
    *[(kind, TIMES) for kind in (pa.time32("s"), pa.time64("ns"))],
    (pa.float32(), REAL),
    (pa.decimal128(9, 3), DECIMALS),
    (pa.bool_(), TRUTHS),
    (pa.binary(), BYTES),
    (pa.dictionary(pa.int8(), pa.string()), WORDS),
    (pa.duration("ms"), SPANS),
    (pa.int64(), CODES),
    (pa.uuid(), UUIDS),
    (pa.list_(pa.int8()), LISTS),
    (pa.struct({"a": pa.int8()}), RECORDS),
    (pa.map_(pa.string(), pa.int8()), ([[("a", 1)], [("b", 2)], None], None)),
]
PANDAS = [
    *[(kind, WHOLE) for kind in ("Int8", "UInt64", "float16", "Sparse[float]", "category")],
    *[(kind, WORDS) for kind in ("str", "string[python]", "category", "Sparse[object]")],
    *[(object, case) for case in (WHOLE, REAL, DECIMALS, TRUTHS, WORDS, BYTES, DATES, MOMENTS)],
    *[(object, case) for case in (SPANS, TIMES, CODES, UUIDS, LISTS, RECORDS)],
    ("Float32", REAL),
    ("boolean", TRUTHS),
    ("datetime64[s]", DATES),
    ("datetime64[ns, Asia/Tokyo]", MOMENTS),
    ("timedelta64[ns]", SPANS),
    ("period[Q]", (["2024Q1", "2024Q3", None], ["2024-01-01", "2024-07-01"])),
    ("interval", ([pd.Interval(0.5, 1), pd.Interval(1, 2.5), None], ["(0.5, 1.0]", "(1.0, 2.5]"])),
    (complex, ([1j, 2j, np.nan], None)),
]
POLARS = [
    *[(kind, WHOLE) for kind in (pl.Int8, pl.UInt64, pl.Int128)],
    *[(kind, WORDS) for kind in (pl.String, pl.Categorical, pl.Enum(["a", "é"]), pl.Object)],
    (pl.Float32, REAL),
    (pl.Decimal(9, 3), DECIMALS),
    (pl.Boolean, TRUTHS),
    (pl.Binary, BYTES),
    (pl.Date, DATES),
    (pl.Datetime("ms", "Asia/Tokyo"), MOMENTS),
    (pl.Duration, SPANS),
    (pl.Time, TIMES),
    (pl.Int64, CODES),
    (pl.List(pl.Int8), LISTS),
    (pl.Array(pl.Int8, 1), ([[1], [2], None], None)),
    (pl.Struct({"a": pl.Int8}), RECORDS),
]


def check(table, rows, texts):
    found = survey(table, OPTIONS)
    if texts is None:
        assert found.notes[0].startswith("Column 'x' is left out: it holds")
        return
    assert [found.schema.texts_of(row)[0] for row in found.values] == [*texts, "missing"]
    np.testing.assert_array_equal(found.schema.values_of(rows), found.values)
    np.testing.assert_array_equal(found.schema.values_of(rows[:1]), found.values[:1])


def name(value):
    return "" if isinstance(value, tuple) else str(value)


@pytest.mark.parametrize(("kind", "case"), PANDAS, ids=name)
def test_pandas(kind, case):
    frame = pd.DataFrame({"x": pd.Series(case[0], dtype=kind)})
    check(Table.of(frame), frame, case[1])


@pytest.mark.parametrize(("kind", "case"), ARROW, ids=name)
def test_pandas_on_arrow(kind, case):
    frame = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(case[0], kind))})
    check(Table.of(frame), frame, case[1])


@pytest.mark.parametrize(("kind", "case"), POLARS, ids=name)
def test_polars(kind, case):
    frame = pl.DataFrame({"x": pl.Series(case[0], dtype=kind)})
    check(Table.of(to_pandas(frame.lazy())), frame, case[1])


@pytest.mark.parametrize(("kind", "case"), ARROW, ids=name)
def test_parquet(kind, case):
    pq.write_table(table := pa.table({"x": pa.array(case[0], kind)}), "t.parquet")
    check(read_table(OPTIONS), table, case[1])


@pytest.mark.parametrize(
    ("cells", "kind", "texts"),
    [
        (
            pd.PeriodIndex(["2024-01", "2024-03", None], freq="M"),
            "date",
            ["2024-01-01", "2024-03-01"],
        ),
        (pd.Categorical([10, 20, None]), "category", ["10", "20"]),
    ],
)
def test_pandas_own_types_keep_their_meaning_in_parquet(cells, kind, texts):
    (frame := pd.DataFrame({"x": cells})).to_parquet("t.parquet")
    check(table := read_table(OPTIONS), frame, texts)
    assert survey(table, OPTIONS).schema.columns[0].kind == kind


def test_a_type_that_pandas_cannot_hold_is_refused_by_name():
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    with pytest.raises(InputError, match="Column 'x' of type sparse_union"):
        to_pandas(pa.table({"n": [1], "x": union}))


def test_a_categorical_of_digits_stays_one_when_its_files_differ_in_levels():
    frame = pd.DataFrame({"x": pd.Categorical([*"1234"]), "part": [*"aabb"]})
    for _, rows in frame.groupby("part"):
        pq.write_to_dataset(
            pa.table({"x": pa.array([*rows["x"]]).dictionary_encode()}), "t.parquet"
        )
    assert survey(read_table(OPTIONS), OPTIONS).schema.columns[0].levels == (*"1234",)


def test_durations_are_read_from_text_and_handed_back_as_durations():
    schema = Schema((Column("x", "number", duration="days"),))
    values = schema.values_of({"x": ["1 days 12:00:00", "-1 day, 18:00:00", "6:00:00", "2"]})
    assert values.ravel().tolist() == [1.5, -0.25, 0.25, 2]
    assert schema.frame_of(values)["x"][0] == timedelta(hours=36)


def test_a_stored_model_that_knows_bytes_by_their_repr_still_finds_them():
    schema = Schema((Column("x", "category", ("b'a'", "b'c'")),))
    assert schema.values_of(pd.DataFrame({"x": [b"c", b"a"]})).ravel().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("path", "kind", "is_text"),
    [
        ("t.parquet", str, True),
        ("t.parquet", int, False),
        ("t.json", str, True),
        ("t.csv", str, False),
    ],
)
def test_outcomes_are_text_only_where_the_source_says_so(path, kind, is_text):
    frame = samples.loans(60).assign(default=[kind(0), kind(1)] * 30)
    frame.to_parquet("t.parquet")
    frame.to_json("t.json", orient="records")
    frame.to_csv("t.csv")
    assert load_dataset(samples.config_for({"data.path": path})).target.is_text == is_text
