"""This module gives a user's estimator its columns back, in the types that it knows them in."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.data.schema import Column

Cell = bool | int | float | str | None


@dataclass(frozen=True)
class Input:
    """An input is one column as an estimator takes it. It is stored with the model."""

    name: str | None
    """This is the estimator's name for the column. One without names is given an array."""
    column: str
    dtype: str | None
    """Without one, the estimator gets the values: days for a date, and no infinity."""
    cells: tuple[Cell, ...] = ()
    """For a discrete column, these stand for each level, then an unknown one, and then a blank."""
    categories: tuple[Cell, ...] = ()
    """These are the categories of the dtype ``category``, in the order of their codes."""
    ordered: bool = False
    blank: float | None = None
    """This value stands in for a blank, if the estimator refuses blanks."""

    def series(self, column: Column, values: Floats) -> pd.Series:
        """Turn the column's ``(rows,)`` values into the estimator's cells."""
        if self.blank is not None:
            values = np.nan_to_num(values, nan=self.blank)
        if self.dtype is None:
            return pd.Series(values)
        if self.cells:
            return self._levels(values)
        if self.dtype.startswith("datetime"):
            moments, dtype = pd.Series(column.cells(values)), pd.api.types.pandas_dtype(self.dtype)
            zoned = isinstance(dtype, pd.DatetimeTZDtype)
            return (moments.dt.tz_localize("UTC") if zoned else moments).astype(dtype)
        if self.dtype.startswith("timedelta"):
            return pd.Series(column.cells(values)).astype(self.dtype)
        return self._numbers(pd.Series(column.numbers(values)))

    def _levels(self, values: Floats) -> pd.Series:
        other = len(self.cells) - 2
        known = np.isin(values, np.arange(other))
        codes = np.where(known, values, other + np.isnan(values)).astype(int)
        cells = pd.Series([np.nan if cell is None else cell for cell in self.cells], dtype=object)
        if self.dtype == "category":
            dtype = pd.CategoricalDtype(list(self.categories), self.ordered)
            places = dtype.categories.get_indexer(cells)
            return pd.Series(pd.Categorical.from_codes(places[codes], dtype=dtype))
        taken = cells.iloc[codes].reset_index(drop=True)
        if self.dtype in ("object", "str", "string"):
            return taken.astype(self.dtype)
        return self._numbers(taken.astype(float))

    def _numbers(self, numbers: pd.Series) -> pd.Series:
        """Cast numbers to the dtype, unless it cannot hold them, as integers cannot hold blanks."""
        with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            cast = numbers.astype(self.dtype)
            if cast.dtype.kind == "f" or cast.astype(float).equals(numbers):
                return cast
        return numbers
