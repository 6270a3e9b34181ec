"""Flagging the cells that are unlike any that the model was trained on."""

from collections.abc import Iterator

import numpy as np

from calibrant.data.cells import cell_text
from calibrant.data.schema import Reading
from calibrant.models.model import CalibratedModel


def unusual_cells(model: CalibratedModel, reading: Reading) -> list[list[str]]:
    """Write a sentence for each of a row's cells that is unlike any in training."""
    sentences: list[dict[str, str]] = [{} for _ in reading.values]
    for find in (_outside_range, _unknown, _new_blanks):
        for row, name, what in find(model, reading):
            sentences[row].setdefault(name, f"{name} is {what}.")
    return [list(by_column.values()) for by_column in sentences]


def _outside_range(model: CalibratedModel, reading: Reading) -> Iterator[tuple[int, str, str]]:
    lowest, highest = model.ranges
    rows = "training rows" if model.background.ranges is not None else "rows stored with the model"
    outside = (reading.values < lowest) | (reading.values > highest)
    for row, position in zip(*np.nonzero(outside), strict=True):
        column, value = model.schema.columns[position], reading.values[row, position]
        if column.kind != "category" and value not in column.infinities:
            low, high = map(column.text, model.ranges[:, position])
            limits = f"outside the range of the {rows} ({low} to {high})"
            yield row, column.name, f"{column.text(value)}, {limits}"


def _unknown(model: CalibratedModel, reading: Reading) -> Iterator[tuple[int, str, str]]:
    for column, cells in reading.unknown.items():
        for label, cell in cells.items():
            what = f"{cell_text(cell)[:60]!r}, which the model does not know"
            yield reading.index.get_loc(label), column.name, what
    for position, infinite in reading.infinite.items():
        for row in np.flatnonzero(infinite).tolist():
            yield row, model.schema.names[position], "infinite, which the model reads as missing"


def _new_blanks(model: CalibratedModel, reading: Reading) -> Iterator[tuple[int, str, str]]:
    if (complete := model.background.complete) is not None:
        for row, position in zip(*np.nonzero(np.isnan(reading.values) & complete), strict=True):
            yield row, model.schema.names[position], "missing, as it was in no training row"
