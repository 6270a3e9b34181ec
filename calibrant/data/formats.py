"""The sources that name their own columns: Parquet, JSON Lines and SQL. And Excel's rows."""

import json
import os
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from calibrant.data.cells import cell_text
from calibrant.data.files import check_expansion
from calibrant.data.grid import Row
from calibrant.data.table import BATCH_CELLS, check_names
from calibrant.errors import InputError, suggestion

_BATCH_ROWS = 20_000


def parquet_batches(path: Path) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        check_names(names, str(path))
        for batch in file.iter_batches(max(1, BATCH_CELLS // max(1, len(names))), columns=names):
            yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file: {error}") from None


def json_batches(lines: Iterator[str], origin: str) -> Iterator[pd.DataFrame]:
    """Records, one a line or all in one list. A key that a record lacks is a blank."""
    records = _records(lines, origin)
    names: dict[str, None] = {}
    while batch := list(islice(records, _BATCH_ROWS)):
        names |= dict.fromkeys(key for record in batch for key in record)
        check_names(names, origin)
        columns = {name: [cell_text(record.get(name)) for record in batch] for name in names}
        yield pd.DataFrame(columns, dtype="str")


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


def is_workbook(path: Path, start: bytes) -> bool:
    if not start.startswith(b"PK\x03\x04"):
        return start.startswith(b"\xd0\xcf\x11\xe0")
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise InputError(f"{path} is damaged or cut short.") from None
    check_expansion(path, sum(member.file_size for member in members), path.stat().st_size)
    return any(member.filename in ("[Content_Types].xml", "content.xml") for member in members)


def sheet_rows(path: Path, sheet: str | None) -> tuple[str, Iterator[tuple[int, Row]]]:
    """The name and numbered rows of a worksheet: by default, of the one with the most cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in workbook.sheet_names:
            hint = suggestion(sheet, workbook.sheet_names)
            raise InputError(f"{path} has no sheet {sheet!r}. {hint}")
        sheets = map(workbook.get_sheet_by_name, [sheet] if sheet else workbook.sheet_names)
        chosen = max(sheets, key=lambda candidate: candidate.height * candidate.width)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    margin = chosen.start[1] if chosen.start else 0
    rows = ([cell_text(cell) for cell in row[margin:]] for row in chosen.to_python(False))
    return chosen.name, enumerate(rows, 1)


def sql_batches(url: str, query: str | None) -> Iterator[pd.DataFrame]:
    """The rows of a query, run in a transaction that is never committed."""
    import sqlalchemy as sql

    if not query:
        raise InputError(
            f"{url} is read as a database, which needs a query. "
            "Set data.query, or for a night monitor.query or monitor.outcomes_query."
        )
    password = os.environ.get("CALIBRANT_DB_PASSWORD")
    try:
        address = sql.make_url(url)
        if address.get_backend_name() == "sqlite":
            if not Path(address.database or "").is_file():
                raise InputError(f"There is no database file {address.database}.")
        elif password:
            address = address.set(password=password)
        with sql.create_engine(address, poolclass=sql.NullPool).connect() as connection:
            connection.execution_options(stream_results=True, no_parameters=True)
            result = connection.exec_driver_sql(query)
            names = list(result.keys())
            check_names(names, "The query")
            for rows in result.partitions(_BATCH_ROWS):
                yield pd.DataFrame(
                    [map(cell_text, row) for row in rows], columns=names, dtype="str"
                )
    except (sql.exc.SQLAlchemyError, ImportError) as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise InputError(f"The query on {url} failed: {cause}") from None
