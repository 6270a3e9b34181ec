"""Rows that a program passes in, with typed cells, and the same rows handed back."""

import sys
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import InputError
from .cells import cell_text, held_type, name_key
from .numbers import NUMERIC
from .schema import Column, Reading, Schema
from .table import Table, without_arrow


def read_request(schema: Schema, rows: Any) -> Reading:
    """Read rows as `Schema.read_rows` does, and refuse mistyped cells and misspelt keys."""
    try:
        frame = schema.named([*map(_plain, rows)] if isinstance(rows, list) else rows)
    except (ValueError, TypeError) as error:
        raise InputError(f"The rows do not make a table: {error}.") from None
    table = Table(frame)
    names = [table.find(column.name) for column in schema.columns]
    if not frame.columns.has_duplicates:
        _refuse_mistyped_cells(frame, dict(zip(names, schema.columns, strict=True)))
    reading = schema.read_rows(frame)
    if others := [name for name in frame.columns if name not in names]:
        for position in np.flatnonzero(np.isnan(reading.values).any(axis=0)):
            _refuse_misspelling(frame, names[position], others)
    return reading


def _refuse_mistyped_cells(frame: pd.DataFrame, columns: dict[str | None, Column]) -> None:
    for name, dtype in frame.dtypes.items():
        if name not in columns or not (dtype.kind == "b" or pd.api.types.is_object_dtype(dtype)):
            continue
        column = columns[name]
        for row, cell in enumerate(map(_plain, frame[name].tolist()), 1):
            if _is_mistyped(cell, column):
                raise InputError(
                    f"Row {row}: column {name!r} has {str(cell)[:60]}, "
                    f"which is not a {column.kind}."
                )


def _is_mistyped(cell: Any, column: Column) -> bool:
    if isinstance(cell, int) and not column.is_discrete:
        return isinstance(cell, bool) or abs(cell) > sys.float_info.max
    return isinstance(cell, list | dict)


def _plain(cell: Any) -> Any:
    """Unwrap a record or a cell. MLflow makes an array of each cell in a request's ``inputs``."""
    if isinstance(cell, dict):
        return {key: _plain(each) for key, each in cell.items()}
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def _refuse_misspelling(frame: pd.DataFrame, name: Any, others: list[Any]) -> None:
    """Refuse an unused key that is spelt nearly like a column, and only stands where that is blank.

    Records become a frame before they reach us, and this is the trace that such a key leaves.
    """
    key = name_key(name)
    for other in others:
        spelling = name_key(other)
        if abs(len(spelling) - len(key)) <= 2 and get_close_matches(spelling, [key], cutoff=0.65):
            given = frame[other].notna().to_numpy()
            if given.any() and frame[name][given].isna().all():
                raise InputError(
                    f"Row {given.argmax() + 1} has {other!r} and no {name!r}. "
                    "Mend the key, or leave it out if it is another column."
                )


def shown_cells(schema: Schema, rows: Any, values: Floats) -> np.ndarray:
    """Give the ``(rows, columns)`` cells behind ``values``: floats if all are, and else objects.

    Each column is numbers or text throughout, since shap's plots sort it. So a date is its text,
    and a blank among words is "missing".
    """
    table = Table(schema.named(rows))
    pairs = zip(schema.columns, values.T, strict=True)
    return np.column_stack([_shown(it, without_arrow(table[it.name]), own) for it, own in pairs])


def _shown(column: Column, cells: pd.Series, values: Floats) -> np.ndarray:
    if held_type(cells) in (*NUMERIC, "boolean"):
        kind = object if column.kind in ("category", "text") else float
        return np.where(cells.isna().to_numpy(), np.nan, cells.to_numpy(object)).astype(kind)
    if column.kind == "number":
        return column.numbers(values)
    return np.array([cell_text(cell).strip() or "missing" for cell in cells.tolist()], object)
