"""The columns that are not features but shape the analysis, such as weights."""

import numpy as np

from calibrant.arrays import Flags, Floats
from calibrant.columns.cells import cell_text
from calibrant.columns.numbers import read_numbers
from calibrant.columns.table import Table
from calibrant.config import DataConfig
from calibrant.data.kinds import examine
from calibrant.errors import InputError


def named_columns(options: DataConfig) -> dict[str, str]:
    """Give the column that the settings name for each role."""
    roles = ("target", "id", "group", "time", "weight", "follow_up")
    return {role: name for role in roles if (name := getattr(options, role)) is not None}


def refuse_rows(table: Table, name: str, wrong: Flags, wanted: str) -> None:
    """Refuse the table if any row is ``wrong``, naming the first and what was ``wanted``."""
    if wrong.any():
        cells = table[name][wrong]
        found = repr(text[:60]) if (text := cell_text(cells.iloc[0])) else "a blank"
        raise InputError(
            f"{table.origin}, row {cells.index[0] + 1}: column {cells.name!r} has {found}, "
            f"but must hold {wanted}."
        )


def read_weights(table: Table, name: str, used: Flags | bool = True) -> Floats:
    """Read sample weights, which must be 0 or more in the ``used`` rows."""
    weights, _ = read_numbers(table[name], table.notation)
    refuse_rows(table, name, ~(weights >= 0) & used, "a weight of 0 or more")
    return weights


def read_amounts(table: Table, name: str) -> Floats:
    """Read what each row's event would cost or bring, such as a loan's exposure."""
    amounts, _ = read_numbers(table[name], table.notation)
    refuse_rows(table, name, ~(np.isfinite(amounts) & (amounts >= 0)), "an amount of 0 or more")
    return amounts


def read_times(table: Table, name: str) -> Floats:
    """Read a column of dates or numbers that orders the rows."""
    found = examine(table, name)
    wrong = ~np.isfinite(found.column.numbers(found.values)) | (found.column.kind == "category")
    refuse_rows(table, name, wrong, "a date or a number")
    return found.values
