"""Flagging the cells that are unlike any that the model was trained on."""

import numpy as np

from calibrant.data.cells import cell_text
from calibrant.data.schema import Reading
from calibrant.models.model import CalibratedModel


def unusual_cells(model: CalibratedModel, reading: Reading) -> list[list[str]]:
    """Write a sentence for each row's unknown categories and values outside the training range."""
    flags: list[list[str]] = [[] for _ in reading.values]
    lowest, highest = model.ranges
    rows = "training rows" if model.background.ranges is not None else "rows stored with the model"
    outside = (reading.values < lowest) | (reading.values > highest)
    for row, position in zip(*np.nonzero(outside), strict=True):
        column, value = model.schema.columns[position], reading.values[row, position]
        if column.kind != "category" and value not in column.infinities:
            low, high = model.ranges[:, position]
            flags[row].append(
                f"{column.name} is {column.text(value)}, outside the range of the {rows} "
                f"({column.text(low)} to {column.text(high)})."
            )
    for column, cells in reading.unknown.items():
        for row, cell in cells.items():
            flags[reading.index.get_loc(row)].append(
                f"{column.name} is {cell_text(cell)[:60]!r}, which the model does not know."
            )
    return flags
