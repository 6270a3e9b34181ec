"""A model's whole query, run against the model in SQLite and then written."""

import math
import sqlite3
import textwrap
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.columns.cells import BLANK_WORDS
from calibrant.columns.notation import Notation
from calibrant.columns.schema import Column
from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel
from calibrant.serving.exports import (
    Export,
    ExportInput,
    NotExportable,
    blank_numbers,
    describe,
    notes_on,
    probes_of,
    spellings,
)
from calibrant.serving.formulas import calibrated, complete, scores_of
from calibrant.serving.sql.expressions import (
    Expression,
    case,
    joined,
    query,
    quoted,
    sql,
    total,
    uses_in,
)
from calibrant.serving.sql.graph import Dialect, SqlGraph, other_level
from calibrant.workspace.folders import replacing

TOLERANCE = 1e-6
_SECONDS = {
    "sqlite": "CAST(strftime('%s', {}) AS REAL)",
    "postgresql": "date_part('epoch', {})",
    "duckdb": "epoch({})",
}


class Query(NamedTuple):
    """A query's text, and the columns that it reads."""

    text: str
    columns: list[Column]


def export_query(
    model: CalibratedModel, path: Path, dialect: Dialect, table: str, id_: str | None = None
) -> Export:
    """Write a model as SQL, unless the query then gives other probabilities."""
    with replacing(path) as draft:
        written, probes = query_of(model, dialect, table, id_), probes_of(model)
        difference = np.abs(_run(model, probes) - model.probabilities(probes)).max()
        if not difference <= TOLERANCE:
            raise NotExportable(
                f"The query differs from {model.name} by {difference:.2g}, so it was not written."
            )
        draft.write_text(written.text, encoding="utf-8", newline="")
    return Export(
        model=model.name,
        output=str(path),
        inputs=[_described(each) for each in written.columns],
        classes=list(model.target.classes),
        threshold=model.threshold,
        checked_rows=len(probes),
        largest_difference=difference,
        training_rows=0,
        notes=notes_on(model),
    )


def _described(column: Column) -> ExportInput:
    kind = "text" if column.is_discrete else "date" if column.kind == "date" else "number"
    holds = "a date or a time, in UTC" if kind == "date" else describe(column)
    return ExportInput(name=column.name, type=kind, holds=holds)


def query_of(model: CalibratedModel, dialect: Dialect, table: str, id_: str | None = None) -> Query:
    """Write the SELECT of each row's id and probabilities. A row that is unreadable gets NULL."""
    schema, graph = model.schema, SqlGraph(model.schema, dialect)
    if not (id_ := id_ or schema.id):
        raise InputError("The query needs a column that identifies each row. Name it with --id.")
    cells = [_cell(each, schema.notation, dialect) for each in schema.columns]
    values = graph.tensor(value for value, _ in cells)
    probabilities = graph.columns(
        complete(calibrated(model.calibrator, scores_of(model.scorer, values)))
    )
    reached = uses_in(probabilities)
    used = [at for at, (value, _) in enumerate(cells) if value in reached]
    faults = [fault for at in used for fault in cells[at][1]]
    flags = [sql("CASE WHEN {} THEN 1 ELSE 0 END", each) for each in faults]
    unreadable = total([sql("0"), *flags]).named("unreadable")
    outputs = {id_: _source(id_).named("id")} | {
        f"probability_{label}": sql("CASE WHEN {} = 0 THEN {} END", unreadable, each)
        for label, each in zip(model.target.classes, probabilities, strict=True)
    }
    about = f"{model.name}, for {model.target.name!r}, in the SQL of {dialect}."
    words = " ".join([about, *notes_on(model)]).split()  # A line break would end the comment.
    comment = "".join(f"-- {line}\n" for line in textwrap.wrap(" ".join(words), 96))
    return Query(comment + query(outputs, table, graph.prefix), [schema.columns[at] for at in used])


def _source(name: str) -> Expression:
    return Expression((f"source.{quoted(name)}",))


def _cell(
    column: Column, notation: Notation, dialect: Dialect
) -> tuple[Expression, list[Expression]]:
    """Read a column as `Schema.read` would, and give the signs of a cell that it would refuse."""
    text = sql("trim(CAST({} AS TEXT))", _source(column.name))
    if column.is_discrete:
        written = pd.Series(spellings(column, notation)).fillna(-1)
        branches = [
            (
                sql("{} IN ({})", text, joined(", ", words.index)),
                column.text(code) if code >= 0 else np.nan,
            )
            for code, words in written.groupby(written)
        ]
        other = other_level(column) if column.kind == "category" else np.nan
        return case([(sql("{} IS NULL", text), np.nan), *branches], other).named(column.name), []
    number = sql("CAST({} AS DOUBLE PRECISION)", _source(column.name))
    if column.kind == "date":
        number = sql(_SECONDS[dialect] + " / 86400", _source(column.name))
    elif dialect == "sqlite":  # Its CAST takes any text for a number, and the others' refuse.
        number = sql("CASE WHEN {} = {} THEN {} END", _source(column.name), number, number)
    blanks = sorted({"", *BLANK_WORDS, *(word.lower() for word in notation.missing or ())})
    is_blank = sql("{} IS NULL OR lower({}) IN ({})", text, text, joined(", ", blanks))
    listed = [(sql("{} = {}", number, each), np.nan) for each in blank_numbers(notation)]
    ends = [
        (sql(f"{{}} {side} {{}}", number, limit), each)
        for side, limit, each in zip("<>", (-np.inf, np.inf), column.infinities, strict=True)
        if each is not None
    ]
    value = case([(is_blank, np.nan), *listed * (column.kind != "date"), *ends], number).named(
        column.name
    )
    faults = [sql("abs({}) > {}", value, column.most_fraction or np.inf)]
    if dialect == "sqlite":
        faults.append(sql("NOT ({}) AND {} IS NULL", is_blank, number).named("is no number"))
    if column.is_probability:
        faults.append(sql("NOT coalesce({} BETWEEN 0 AND 1, false)", value))
    return value, faults


def cells_of(model: CalibratedModel, values: Floats) -> pd.DataFrame:
    """Turn ``(rows, columns)`` values into the cells of a database's table."""
    columns = zip(model.schema.columns, values.T, strict=True)
    return pd.DataFrame(
        {
            column.name: column.cells(own)
            if column.is_discrete or column.kind == "date"
            else column.numbers(own)
            for column, own in columns
        }
    )


def _run(model: CalibratedModel, values: Floats) -> Floats:
    """Run the query in SQLite, which every Python has. The dialects differ in a few names only."""
    id_ = "row " + max(model.schema.names, key=len)
    with closing(sqlite3.connect(":memory:")) as database:
        for name, function in {
            "exp": math.exp,
            "ln": math.log,
            "asinh": math.asinh,
            "sin": math.sin,
            "trunc": math.trunc,
        }.items():
            database.create_function(name, 1, lambda x, of=function: None if x is None else of(x))
        cells_of(model, values).to_sql("probes", database, index_label=id_)
        rows = database.execute(query_of(model, "sqlite", "probes", id_).text).fetchall()
    return np.array(sorted(rows), float)[:, 1:]
