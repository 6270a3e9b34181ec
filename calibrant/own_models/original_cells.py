"""This module recovers the cells that a user's estimator knows a table by, in their own types.

A frame or a Parquet file has types of its own. The text of a CSV file gets those that
``pandas.read_csv`` gives it. Where the estimator lists its categories, their spelling decides.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.columns.cells import Levels, cell_text, distinct, is_text
from calibrant.columns.notation import Notation
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.models.scorers.estimator import Cell, Input
from calibrant.own_models.declared import Categorical

UNKNOWN = "(other)"
_BLANK_IN_PANDAS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>")


def original_cells(table: Table, column: Column, known: Categorical | None = None) -> pd.Series:
    """Give a column's ``(rows,)`` cells as the estimator would have had them from the user."""
    cells = table.frame[column.name].reset_index(drop=True)
    values = column.read(cells, table.notation)[0]
    if not column.is_discrete and (cells.dtype == object or is_text(cells)):
        cells = _whole(pd.Series(column.cells(values), name=cells.name))
    elif not table.typed and not (known and known.categories):
        kept = ~cells.isin(_BLANK_IN_PANDAS) if known else ~np.isnan(values)
        cells = _parsed(cells.where(kept))
    if known is None:
        return cells
    if not known.categories:  # CatBoost takes every category as text, and refuses a blank.
        codes, texts = distinct(cells)
        return pd.Series(np.array([text or "nan" for text in texts])[codes], dtype="category")
    return _spelled_as(known, cells, values)


def _parsed(cells: pd.Series) -> pd.Series:
    truths = {"true": True, "false": False}
    if all(text.lower() in truths for text in map(str, cells.dropna().unique())):
        return cells.map(lambda text: truths[str(text).lower()], na_action="ignore").infer_objects()
    with suppress(ValueError, TypeError):
        return _whole(pd.to_numeric(cells))
    return cells


def _whole(numbers: pd.Series) -> pd.Series:
    whole = numbers.dtype.kind == "f" and ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
    return numbers.astype("int64") if whole else numbers


def _spelled_as(known: Categorical, cells: pd.Series, values: Floats) -> pd.Series:
    """Replace each cell by the category that it spells. One that spells none is left as it is."""
    exact = {cell_text(each): at for at, each in enumerate(known.categories)}
    levels, numeric = Levels(list(exact.items())), _are_numbers(known.categories)
    codes, texts = distinct(cells)
    blank = np.isnan(values[np.unique(codes, return_index=True)[1]])

    def spelled(text: str, is_blank: bool) -> Any:
        if (at := exact.get(text, levels.find(text))) is not None:
            return known.categories[at]
        if is_blank or known.coded:
            return np.nan
        return pd.to_numeric(text, errors="coerce") if numeric else text

    found = pd.Series(list(map(spelled, texts, blank)), dtype=object)
    coded = pd.CategoricalDtype(list(known.categories))
    found = found.astype(coded) if known.coded else found.infer_objects()
    return found.iloc[codes].reset_index(drop=True)


def _are_numbers(cells: Any) -> bool:
    return not any(isinstance(cell, str) for cell in cells)


def input_of(
    name: str | None, column: Column, values: Floats, cells: pd.Series, known: Categorical | None
) -> Input:
    """Record how a column's ``(rows,)`` values go back to its original ``cells``."""
    as_category = cells.dtype == "category"
    plain = column.kind == "boolean" and cells.dtype.kind in "biuf" and known is None
    if not column.is_discrete or plain:
        return Input(name, column.name, str(cells.dtype))
    listed = list(known.categories) if known else []
    listed += cells.cat.categories.tolist() if as_category else []
    read = column.read(pd.Series(list(map(cell_text, listed)), dtype="str"), Notation())[0]
    spellings = dict(zip(np.nan_to_num(read, nan=-2)[::-1], listed[::-1], strict=True))
    pairs = pd.DataFrame({"value": np.nan_to_num(values, nan=-1), "cell": cells.astype(object)})
    spellings |= dict(pairs.value_counts(dropna=False).index[::-1].tolist())  # The commonest wins.

    hashed = known is not None and not known.categories
    numeric = _are_numbers(pd.Series(list(spellings.values()), dtype=object).dropna())
    unknown: Cell = None if numeric else UNKNOWN
    if numeric and known and known.categories and not known.coded:
        unknown = max(known.categories) + 1
    levels = [
        spellings.get(code, _number_in(level) if numeric else level)
        for code, level in enumerate(column.levels)
    ]
    every = tuple(map(_plain, [*levels, unknown, spellings.get(-1, "nan" if hashed else None)]))
    if not as_category:
        return Input(name, column.name, str(cells.dtype), every)
    categories = tuple(dict.fromkeys(every) if hashed else map(_plain, cells.cat.categories))
    return Input(name, column.name, "category", every, categories, cells.cat.ordered)


def _number_in(text: str) -> Any:
    return pd.to_numeric(text, errors="coerce")


def _plain(cell: Any) -> Cell:
    """Give a cell as a value that JSON can hold."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if pd.isna(cell):
        return None
    return cell if isinstance(cell, bool | int | float | str) else cell_text(cell)
