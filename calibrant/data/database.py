"""Rows written to a table of a SQL database, all of them or none."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sql

from calibrant.errors import InputError, listing

_TYPES: dict[str, Any] = {"f": sql.Double, "i": sql.BigInteger, "b": sql.Boolean, "M": sql.DateTime}
_WRITE_LOCKS = {
    "sqlite": sql.text("BEGIN IMMEDIATE"),
    "postgresql": sql.text("SELECT pg_advisory_xact_lock(hashtext('calibrant'))"),
}


@contextmanager
def connected(url: sql.URL | str, failure: str) -> Iterator[sql.Connection]:
    """Connect for the block. The database's errors are told as ``failure``, with their cause."""
    errors: tuple[type[Exception], ...] = (sql.exc.SQLAlchemyError, ImportError)
    try:
        url = sql.make_url(url)
        password = os.environ.get("CALIBRANT_DB_PASSWORD")
        if password and url.get_backend_name() != "sqlite":
            url = url.set(password=password)
        engine = sql.create_engine(url, poolclass=sql.NullPool)
        errors += (engine.dialect.loaded_dbapi.Error,)
        with engine.connect() as connection:
            yield connection
    except errors as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise InputError(f"{failure}: {cause}") from None


def upsert(
    frames: Iterable[pd.DataFrame], url: str, name: str, keys: Sequence[str], derived: str = ""
) -> None:
    """Update the table's rows that match the frames' in ``keys``, and insert the others.

    The rows gather in a temporary table. One transaction then merges them, and creates the table
    if need be. Its other rows and columns are left as they are, except that a row whose
    probability changes loses its old cells in the columns that match the pattern ``derived``.
    """
    with connected(url, f"Writing to the table {name!r} of {url} failed") as connection:
        first = next(frames := iter(frames))
        target = _target(connection, name, first, keys)
        # Our own names in the temporary table need no quoting.
        copies = {
            target.c[each]: sql.Column(f"c{position}", target.c[each].type)
            for position, each in enumerate(first.columns)
        }
        staged = sql.Table(
            f"calibrant_{uuid4().hex}", sql.MetaData(), *copies.values(), prefixes=["TEMPORARY"]
        )
        staged.create(connection)
        for frame in chain([first], frames):
            _append(connection, staged, frame)
        key = [copy for column, copy in copies.items() if column.name in keys]
        repeated = sql.select(key[0]).group_by(*key).having(sql.func.count() > 1).limit(1)
        if (twice := connection.scalar(repeated)) is not None:
            raise InputError(
                f"Several rows have the {keys[0]} {twice!r}, so nothing was written. In a table, "
                "a score is known by its id and time: set data.time, or give --id a column that "
                "differs in each row."
            )
        connection.commit()
        _merge(connection, staged, target, copies, keys, derived)
        connection.commit()


def _target(
    connection: sql.Connection, name: str, frame: pd.DataFrame, keys: Sequence[str]
) -> sql.Table:
    """Describe the table as it is or, if there is none, as the frame needs it."""
    schema, _, table = name.rpartition(".")
    longest = connection.dialect.max_identifier_length
    if long := [each for each in (table, *frame.columns) if len(each.encode()) > longest]:
        raise InputError(f"The database cuts names at {longest} bytes. Shorten {listing(long)}.")
    if not sql.inspect(connection).has_table(table, schema or None):
        columns = (
            sql.Column(column, _TYPES.get(cells.dtype.kind, sql.Text), primary_key=column in keys)
            for column, cells in frame.items()
        )
        return sql.Table(table, sql.MetaData(), *columns, schema=schema or None)
    found = sql.Table(table, sql.MetaData(), schema=schema or None, autoload_with=connection)
    if absent := [each for each in frame.columns if each not in found.c]:
        raise InputError(
            f"The table {name!r} lacks the columns {listing(absent)}. "
            "Add them, or name a new table."
        )
    needed = {*keys, *(found.primary_key.columns.keys() if len(found.primary_key) > 1 else ())}
    if unfilled := [each for each in sorted(needed) if each in found.c and each not in frame]:
        raise InputError(
            f"The table {name!r} tells its rows apart by {listing(unfilled)}, which these rows "
            "lack. Add that column and set data.time, or name a new table."
        )
    return found


def _append(connection: sql.Connection, staged: sql.Table, frame: pd.DataFrame) -> None:
    rows = pa.Table.from_pandas(frame, preserve_index=False).rename_columns(staged.c.keys())
    if connection.dialect.driver != "psycopg":
        for batch in rows.to_batches(50_000):
            connection.execute(staged.insert(), batch.to_pylist())
        return
    pyarrow.csv.write_csv(rows, text := io.BytesIO())
    cursor = connection.connection.cursor()
    with cursor.copy(f"COPY {staged.name} FROM STDIN (FORMAT csv, HEADER)") as copy:
        copy.write(text.getbuffer())


def _merge(
    connection: sql.Connection,
    staged: sql.Table,
    target: sql.Table,
    copies: Mapping[sql.Column[Any], sql.Column[Any]],
    keys: Sequence[str],
    derived: str,
) -> None:
    if (lock := _WRITE_LOCKS.get(connection.dialect.name)) is not None:
        connection.execute(lock)  # Two writers at once would both find a key absent.
    target.create(connection, checkfirst=True)
    same_key = sql.and_(*(column == copy for column, copy in copies.items() if column.name in keys))
    cells = {column: copy for column, copy in copies.items() if column.name not in keys}
    if stale := [it.name for it in target.c if it not in copies and re.fullmatch(derived, it.name)]:
        changes = (it != copy for it, copy in cells.items() if it.name.startswith("probability_"))
        changed = target.update().where(same_key, sql.or_(*changes))
        connection.execute(changed.values(dict.fromkeys(stale)))
    connection.execute(target.update().where(same_key).values(cells))
    unmatched = sql.select(staged).outerjoin(target, same_key).where(target.c[keys[0]].is_(None))
    connection.execute(target.insert().from_select(list(copies), unmatched))
