"""This module hands rows back to Python users as they gave them, not as a model's values."""

from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.data.cells import as_text, held_type
from calibrant.data.numbers import NUMERIC
from calibrant.data.schema import Column, Schema
from calibrant.data.table import Table


def shown_cells(schema: Schema, rows: Any, values: Floats) -> np.ndarray:
    """Give the ``(rows, columns)`` cells behind ``values``: floats if all are, and else objects.

    Each column is numbers or text throughout, since shap's plots sort it. So a date is its text,
    and a blank among words is "missing".
    """
    table = Table.of(schema.named(rows), dated=False)
    pairs = zip(schema.columns, values.T, strict=True)
    return np.column_stack([_shown(column, table[column.name], its) for column, its in pairs])


def _shown(column: Column, cells: pd.Series, values: Floats) -> np.ndarray:
    if held_type(cells) in (*NUMERIC, "boolean"):
        own = cells.astype(object).where(cells.notna(), np.nan)
        return own.to_numpy(object if column.kind == "category" else float)
    if column.kind == "number":
        return column.numbers(values)
    return as_text(cells).replace("", "missing").to_numpy(object)
