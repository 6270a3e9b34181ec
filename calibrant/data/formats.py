"""This module reads the sources that name their own columns: Parquet, JSON and SQL."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from calibrant.columns.table import BATCH_CELLS, check_names, check_width, from_arrow
from calibrant.errors import InputError, listing

_BATCH_ROWS = 20_000
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


def parquet_batches(paths: Iterable[Path]) -> Iterator[pd.DataFrame]:
    """Read the files of one table. Each folder like ``year=2024`` above a file is a column."""
    import pyarrow.parquet as pq

    pa.array(pd.array([], "period[D]"))  # This teaches pyarrow pandas' periods and intervals.
    first: set[str] = set()
    for path in paths:
        try:
            # In nanoseconds, Spark's timestamps would wrap around after the year 2262.
            file = pq.ParquetFile(path, coerce_int96_timestamp_unit="us")
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            check_names(names, str(path))
            if odd := (first := first or set(names)) ^ set(names):
                raise InputError(
                    f"{path} and the files before it differ in {listing(sorted(odd))}."
                )
            # Parquet itself keeps only a categorical of text as one.
            written = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
            coded = {each["name"] for each in written if each["pandas_type"] == "categorical"}
            for batch in file.iter_batches(BATCH_CELLS // (len(names) or 1) or 1, columns=names):
                frame = from_arrow(batch).astype(dict.fromkeys(coded & first, "category"))
                yield pd.DataFrame(_partition(path) | dict(frame.items()))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} is a damaged Parquet file: {error}") from None


def _partition(path: Path) -> dict[str, Any]:
    """Read the Hive folders above a file as text: pyarrow's own inference makes 7 of ``007``."""
    import pyarrow.dataset as ds

    folders = [each.name for each in takewhile(lambda each: "=" in each.name, path.parents)][::-1]
    schema = pa.schema((unquote(name.split("=")[0]), pa.string()) for name in folders)
    keys = ds.get_partition_keys(ds.HivePartitioning(schema).parse("/".join([*folders, ""])))
    texts = {name: keys[name] or "" for name in schema.names}
    return {name: int(text) if _WHOLE.fullmatch(text) else text for name, text in texts.items()}


def json_batches(lines: Iterator[str], origin: str) -> Iterator[pd.DataFrame]:
    """Read records, one a line or all in one list. A key that a record lacks is a blank."""
    records = _records(lines, origin)
    names: dict[str, None] = {}
    while batch := list(islice(records, _BATCH_ROWS)):
        names |= dict.fromkeys(key for record in batch for key in record)
        check_width(len(names), origin)
        yield pd.DataFrame(batch, columns=list(names), dtype=object)


def _records(lines: Iterator[str], origin: str) -> Iterator[dict[str, Any]]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    first = next(numbered)
    if first[1].lstrip().startswith("["):
        first = (first[0], first[1] + "".join(line for _, line in numbered))
    for number, text in chain([first], numbered):
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin}, line {number} is not valid JSON: {error}.") from None
        for record in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict):
                raise InputError(f"{origin}, line {number} holds something other than a record.")
            yield record


def sql_batches(location: str, query: str | None) -> Iterator[pd.DataFrame]:
    """Run a query on a URL or an SQLite file, in a transaction that is never committed."""
    import sqlalchemy as sql

    if not query:
        raise InputError(
            f"{location} is read as a database, which needs a query. "
            "Set data.query, or for a night monitor.query or monitor.outcomes_query."
        )
    try:
        url = sql.make_url(location if "://" in location else "sqlite://")
        if url.get_backend_name() == "sqlite":
            # A file's name is first taken as it is written, and only then as a URL's escapes.
            names = [location.split(":///")[-1].split("?")[0], location, url.database or ""]
            if not (file := next(filter(Path.is_file, map(Path, names)), None)):
                raise InputError(f"There is no database file {names[0]}.")
            # SQLite commits DROP TABLE and its like at once, unless the file is read-only.
            url = url.set(database=file.resolve().as_uri())
            url = url.update_query_dict({"mode": "ro", "uri": "true"})
        elif password := os.environ.get("CALIBRANT_DB_PASSWORD"):
            url = url.set(password=password)
        with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
            connection.execution_options(stream_results=True, no_parameters=True)
            result = connection.exec_driver_sql(query)
            for rows in result.partitions(_BATCH_ROWS):
                yield pd.DataFrame(map(tuple, rows), columns=list(result.keys()), dtype=object)
    except (sql.exc.SQLAlchemyError, ImportError) as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise InputError(f"The query on {location} failed: {cause}") from None
