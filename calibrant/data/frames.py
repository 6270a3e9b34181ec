"""This module turns whatever holds a user's rows in memory into a pandas frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from calibrant.errors import InputError


def to_pandas(rows: Any) -> Any:
    """Convert a frame of polars, pyarrow or another library, by name. Pass all else through."""
    if isinstance(rows, pd.DataFrame | pd.Series | np.ndarray | dict | Sequence):
        return rows
    import narwhals.stable.v2 as nw

    if isinstance(rows, pa.RecordBatch | pa.RecordBatchReader | pa.Table):
        return from_arrow(pa.table(rows))
    frame = nw.from_native(rows, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return rows
    frame = frame.lazy().collect()
    # Arrow has no type for these.
    odd = [
        name for name, kind in frame.schema.items() if kind in (nw.Object, nw.Int128, nw.UInt128)
    ]
    columns = dict(from_arrow(frame.drop(odd).to_arrow()).items())
    columns |= {name: pd.Series(frame[name].to_list(), dtype=object) for name in odd}
    return pd.DataFrame(columns, columns=frame.columns)


def from_arrow(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert Arrow's columns, keeping every digit of integers that have blanks."""
    try:
        return table.to_pandas(
            ignore_metadata=True, integer_object_nulls=True, date_as_object=False
        )
    except (ValueError, NotImplementedError) as error:
        if table.num_columns > 1:  # Find the column to blame.
            for position in range(table.num_columns):
                from_arrow(table.select([position]))
        name, kind = table.schema[0].name, table.schema[0].type
        raise InputError(f"Column {name!r} of type {kind} cannot be read: {error}") from None
