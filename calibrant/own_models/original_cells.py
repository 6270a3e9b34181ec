"""The cells that a user's estimator knows a table by, in their own types.

A frame or a Parquet file has types of its own. The text of a CSV file gets those that
``pandas.read_csv`` gives it. Where the estimator lists its categories, their spelling decides.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.columns.cells import Levels, cell_text, distinct, is_text
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.models.scorers.estimator import Cell, Input
from calibrant.own_models.declared import Categorical

UNKNOWN = "(other)"
_BLANK_IN_PANDAS = ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A")


def original_cells(table: Table, column: Column, known: Categorical | None = None) -> pd.Series:
    """Give a column's ``(rows,)`` cells as the estimator would have had them from the user."""
    cells = column.cells_in(table).reset_index(drop=True)
    values = column.read(cells, table.notation)[0]
    if not column.is_discrete and (cells.dtype == object or is_text(cells)):
        cells = _whole(pd.Series(column.cells(values), name=cells.name))
    elif column.is_discrete and (column.verbatim or not table.typed):
        cells = cells.where(~np.isnan(values))
        cells = cells if table.typed or known or column.kind == "text" else parsed(cells)
    return cells if known is None else _spelled_as(known, cells)


def parsed(cells: pd.Series) -> pd.Series:
    """Give a file's text as the booleans or numbers that pandas would make of it, if it would."""
    truths = {"true": True, "false": False}
    if all(text.lower() in truths for text in map(str, cells.dropna().unique())):
        return cells.map(lambda text: truths[str(text).lower()], na_action="ignore").infer_objects()
    with suppress(ValueError, TypeError):
        return _whole(pd.to_numeric(cells))
    return cells


def _whole(numbers: pd.Series) -> pd.Series:
    whole = numbers.dtype.kind == "f" and ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
    return numbers.astype("int64") if whole else numbers


def _spelled_as(known: Categorical, cells: pd.Series) -> pd.Series:
    """Give each cell as the category that it is. One that is none stays as it is.

    A file's cells lose the spaces around them, which the estimator's categories may have kept.
    """
    texts = {cell_text(each): at for at, each in enumerate(known.categories)}
    exact = {text.strip(): at for text, at in texts.items() if text.strip()} | texts
    if known.hashed and "nan" in exact:  # What ``astype(str)`` makes of a blank.
        exact.setdefault("", exact["nan"])
    numbers = Levels(list(texts.items()) if known.is_numeric else [])

    def spelled(text: str) -> Any:
        if (at := exact.get(text, numbers.find(text))) is not None:
            return known.categories[at]
        if known.from_file and text in _BLANK_IN_PANDAS:
            return spelled("")
        if not text or known.coded:
            return np.nan
        if not known.is_numeric or pd.isna(number := _number_in(text)):
            return text
        return cell_text(number) if known.hashed else number

    codes, written = distinct(cells)
    found = pd.Series(list(map(spelled, written)), dtype=object)
    if known.coded or known.hashed:
        found = found.astype(pd.CategoricalDtype(list(known.categories) if known.coded else None))
    return found.infer_objects().iloc[codes].reset_index(drop=True)


def input_of(
    name: str | None, column: Column, values: Floats, cells: pd.Series, known: Categorical | None
) -> Input:
    """Record how a column's ``(rows,)`` values go back to its original ``cells``."""
    dtype = str(cells.dtype)
    if not column.is_discrete or (column.kind == "boolean" and is_numeric(cells) and not known):
        return Input(name, column.name, dtype)
    numeric = known.is_numeric and not known.hashed if known else is_numeric(cells)
    unknown: Cell = None if numeric else UNKNOWN
    if known:
        *levels, blank = _spelled_as(known, pd.Series([*column.levels, ""])).tolist()
        if numeric and not known.coded:
            unknown = max(known.categories, default=0) + 1
    else:
        pairs = pd.DataFrame({"value": np.nan_to_num(values, nan=-1), "cell": cells.astype(object)})
        commonest = dict(pairs.value_counts(dropna=False).index[::-1].tolist())
        spelled = map(_number_in, column.levels) if numeric else column.levels
        levels, blank = [commonest.get(*each) for each in enumerate(spelled)], commonest.get(-1)
    every = tuple(map(_plain, [*levels, unknown, blank]))
    made = Input(name, column.name, dtype, every)
    if known and known.coded:
        return replace(made, categories=tuple(map(_plain, known.categories)))
    if dtype == "category":
        listed = [*map(_plain, cells.cat.categories), *every]
        categories = tuple(each for each in dict.fromkeys(listed) if each is not None)
        made = replace(made, categories=categories, ordered=cells.cat.ordered)
    if not column.has_strings or (known and known.closed):
        return made
    return replace(made, others="number" if numeric or (known and known.digits) else "text")


def is_numeric(cells: pd.Series) -> bool:
    """Tell whether no cell is a string, whatever the dtype."""
    return not any(isinstance(cell, str) for cell in cells.dropna().drop_duplicates())


def _number_in(text: str) -> Any:
    return pd.to_numeric(text, errors="coerce")


def _plain(cell: Any) -> Cell:
    """Give a cell as a value that JSON can hold."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if pd.isna(cell):
        return None
    return cell if isinstance(cell, bool | int | float | str) else cell_text(cell)
