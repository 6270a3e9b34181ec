"""The sources that name their own columns: Parquet, JSON and SQL."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from calibrant.columns.table import BATCH_CELLS, check_names, check_width, from_arrow
from calibrant.data.files import File
from calibrant.errors import InputError, listing

PARTITION_CELLS = 4 * BATCH_CELLS
_BATCH_ROWS = 20_000
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Partition:
    """Row groups of one Parquet file, which can be read without the rest of the table."""

    path: File
    row_groups: range
    first_row: int
    """The number of the table's rows that come before."""

    def frames(self) -> Iterator[pd.DataFrame]:
        """Read the rows. Each folder like ``year=2024`` above the file is a column."""
        with _parquet(self.path) as (file, names):
            # Parquet itself keeps only a categorical of text as one.
            written = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
            coded = {each["name"] for each in written if each["pandas_type"] == "categorical"}
            rows = BATCH_CELLS // (len(names) or 1) or 1
            for batch in file.iter_batches(rows, self.row_groups, names):
                frame = from_arrow(batch).astype(dict.fromkeys(coded & set(names), "category"))
                yield pd.DataFrame(_folder_columns(self.path) | dict(frame.items()))


def parquet_partitions(paths: Iterable[File]) -> Iterator[Partition]:
    """Cut the files of one table into partitions, reading only their footers."""
    first: set[str] = set()
    rows = 0
    for path in paths:
        with _parquet(path) as (file, names):
            sizes = [file.metadata.row_group(each).num_rows for each in range(file.num_row_groups)]
        if odd := (first := first or set(names)) ^ set(names):
            raise InputError(f"{path} and the files before it differ in {listing(sorted(odd))}.")
        step = PARTITION_CELLS // (max(sizes, default=0) * len(names) or 1) or 1
        for start in range(0, len(sizes) or 1, step):
            yield Partition(path, range(len(sizes))[start : start + step], rows)
            rows += sum(sizes[start : start + step])


@contextmanager
def _parquet(path: File) -> Iterator[tuple[Any, list[str]]]:
    """Open a Parquet file, and give the names of its columns too."""
    import pyarrow.parquet as pq

    pa.array(pd.array([], "period[D]"))  # This teaches pyarrow pandas' periods and intervals.
    try:
        with path.open("rb", buffering=0) as stream:
            # In nanoseconds, Spark's timestamps would wrap around after the year 2262.
            file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False)
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            check_names(names, str(path))
            yield file, names
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file: {error}") from None


def _folder_columns(path: File) -> dict[str, Any]:
    """Read the Hive folders above a file as text: pyarrow's own inference makes 7 of ``007``."""
    import pyarrow.dataset as ds

    folders = [*takewhile(lambda name: "=" in name, (each.name for each in path.parents))][::-1]
    schema = pa.schema((unquote(name.split("=")[0]), pa.string()) for name in folders)
    keys = ds.get_partition_keys(ds.HivePartitioning(schema).parse("/".join([*folders, ""])))
    texts = {name: keys[name] or "" for name in schema.names}
    return {name: int(text) if _WHOLE.fullmatch(text) else text for name, text in texts.items()}


def json_batches(lines: Iterator[str], origin: str) -> Iterator[pd.DataFrame]:
    """Read records, one a line or all in one document. A key that a record lacks is a blank."""
    records = _records(lines, origin)
    names: dict[str, None] = {}
    while batch := list(islice(records, _BATCH_ROWS)):
        names |= dict.fromkeys(key for record in batch for key in record)
        check_width(len(names), origin)
        yield pd.DataFrame(batch, columns=list(names), dtype=object)


def _records(lines: Iterator[str], origin: str) -> Iterator[dict[str, Any]]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    top = list(islice(numbered, 2))
    if is_document := len(top) == 1 or top[0][1].strip()[0] == "[" or top[0][1].strip() == "{":
        top = [(top[0][0], "".join(line for _, line in chain(top, numbered)))]
    for number, text in chain(top, numbered):
        try:
            parsed = json.loads(text)
            if is_document and isinstance(parsed, dict):
                parsed = _rows_of(parsed)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin}, line {number} is not valid JSON: {error}.") from None
        for record in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict):
                raise InputError(f"{origin}, line {number} holds something other than a record.")
            yield record


def _rows_of(document: dict[str, Any]) -> list[Any]:
    """Give the records of any layout of ``DataFrame.to_json``, or else the one record."""
    if isinstance(rows := document.get("data"), list):
        if isinstance(names := document.get("columns"), list):
            return [
                dict(zip(names, row, strict=True)) if isinstance(row, list) else row for row in rows
            ]
        if rows and isinstance(rows[0], dict) and document.keys() <= {"data", "schema"}:
            return rows
    if not all(isinstance(each, dict | list) for each in document.values()):
        return [document]
    if all(map(str.isdigit, document)):
        return list(document.values())
    columns = {name: pd.Series(cells, dtype=object) for name, cells in document.items()}
    return pd.concat(columns, axis=1, sort=False).to_dict("records")


def sql_batches(location: str, query: str | None) -> Iterator[pd.DataFrame]:
    """Run a query on a URL or an SQLite file, in a transaction that is never committed."""
    from calibrant.data.database import connected

    if not query:
        raise InputError(
            f"{location} is read as a database, which needs a query. "
            "Set data.query, or for a night monitor.query or monitor.outcomes_query."
        )
    url = (
        _read_only(location) if "://" not in location or location.startswith("sqlite") else location
    )
    with connected(url, f"The query on {location} failed") as connection:
        if connection.dialect.name in ("mysql", "mariadb"):  # These commit a DROP by themselves.
            connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
        connection.execution_options(stream_results=True, no_parameters=True)
        result = connection.exec_driver_sql(query)
        for rows in result.partitions(_BATCH_ROWS):
            yield pd.DataFrame(map(tuple, rows), columns=list(result.keys()), dtype=object)


def _read_only(location: str) -> Any:
    """Give an SQLite file's URL. SQLite commits DROP TABLE at once, unless it is read-only."""
    import sqlalchemy as sql

    url = sql.make_url(location if "://" in location else "sqlite://")
    # A file's name is first taken as it is written, and only then as a URL's escapes.
    names = [location.split(":///")[-1].split("?")[0], location, url.database or ""]
    if not (file := next(filter(Path.is_file, map(Path, names)), None)):
        raise InputError(f"There is no database file {names[0]}.")
    return url.set(database=file.resolve().as_uri()).update_query_dict(
        {"mode": "ro", "uri": "true"}
    )
