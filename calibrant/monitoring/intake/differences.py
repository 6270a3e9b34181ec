"""This tells how a row that comes again differs from its record."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats
from calibrant.columns.cells import cell_text
from calibrant.columns.schema import Column
from calibrant.monitoring.history.records import CELL, PLAIN, comparable


def compare_cells(
    old: pd.DataFrame, new: pd.DataFrame, columns: Sequence[Column]
) -> tuple[Flags, Flags]:
    """Give the rows that differ at all, and the ``(rows, columns)`` cells that really changed.

    Filling a blank, rounding, another unit or a category that the model does not know is how an
    export is mended, and no change in the case itself.
    """
    differs, changed = np.zeros(len(new), bool), np.zeros((len(new), len(columns)), bool)
    for position, column in enumerate(columns):
        if (name := CELL + column.name) not in old:
            continue
        then, now = (comparable(each[name]) for each in (old, new))
        if then.dtype != now.dtype:  # The column has changed its kind, with the champion.
            continue
        blank = [pd.isna(each) | (each == "") for each in (then, now)]
        different = (then != now) & ~(blank[0] & blank[1])
        differs |= different
        different &= ~blank[0] & ~blank[1]
        if different.any() and then.dtype.kind == "f":
            different &= column.is_discrete or not _is_mended(then[different], now[different])
        elif different.any() and column.kind == "category":
            different &= ~column.read(old[name], PLAIN)[1] & ~column.read(new[name], PLAIN)[1]
        changed[:, position] = different
    return differs, changed


def _is_mended(then: Floats, now: Floats) -> bool:
    """Tell whether numbers were only rounded, or given in full, or put in another unit."""

    def rounds_to(exact: Floats, rounded: Floats) -> bool:
        return any(
            np.allclose(rounded / step, np.round(rounded / step), rtol=1e-6, atol=0)
            and (np.abs(exact - rounded) < step * 0.999).all()
            for step in 10.0 ** np.arange(-6, 5)
        )

    with np.errstate(all="ignore"):
        ratio = np.median(now / then)
        rescaled = len(now) > 1 and not 0.8 < ratio < 1.25 and np.allclose(now, then * ratio, 0.02)
        return bool(rescaled or rounds_to(then, now) or rounds_to(now, then))


def is_cut_from(whole: pd.Series, part: pd.Series) -> bool:
    """Tell whether a record is another one that breaks off: in a cell, and blank after that."""
    names = [name for name in part.index if name == "id" or name.startswith(CELL)]
    texts = [(cell_text(whole.get(name)), cell_text(part[name])) for name in names]
    changed = [(then, now) for then, now in texts if then != now]
    begun = [now for _, now in changed if now]
    return bool(changed) and len(begun) <= 1 and all(then.startswith(now) for then, now in changed)
