"""Records: scored rows as the history keeps them, typed and free of their file's dialect.

The fields are ``row``, ``id``, ``time``, ``date`` (its time if that is a date, and else the day of
its arrival), ``group``, ``weight``, ``version``, ``cell:<column>`` and ``probability:<class>``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from calibrant.arrays import Flags, Floats, Ints
from calibrant.columns.cells import BLANK_WORDS, as_text, distinct, value_key
from calibrant.columns.notation import Notation
from calibrant.columns.schema import Column, Reading, Schema
from calibrant.columns.table import Table
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel

CELL, PROBABILITY = "cell:", "probability:"
PLAIN = Notation(".", missing=())
"""The notation of stored cells."""
_ODD = np.uint64(1_000_003)


def cells_of(table: Table, columns: Sequence[Column], reading: Reading) -> pd.DataFrame:
    """Give the cells of a reading. Categories stay as text, which a later model may know."""
    cells = {}
    for column, values in zip(columns, reading.values.T, strict=True):
        if column.kind in ("category", "text"):
            given = pd.Series(values) if column.name in reading.absent else table[column.name]
            cells[CELL + column.name] = as_text(given).mask(np.isnan(values), "")
        else:
            cells[CELL + column.name] = values if column.is_discrete else column.cells(values)
    return pd.DataFrame(cells, pd.RangeIndex(len(table)))


def read_cells(table: Table, columns: Sequence[Column], notation: Notation) -> pd.DataFrame:
    """Read these columns of a table as the history keeps them."""
    return cells_of(table, columns, Schema(tuple(columns), notation).read(table))


def table_of(records: pd.DataFrame) -> Table:
    """Give the cells of records as a table that any schema can read."""
    cells = records[[name for name in records if name.startswith(CELL)]]
    frame = cells.rename(columns=lambda name: name.removeprefix(CELL)).reset_index(drop=True)
    return Table(frame, notation=PLAIN, is_stored=True)


def values_of(records: pd.DataFrame, schema: Schema) -> Floats:
    """Give the ``(rows, columns)`` values that a model scores."""
    return schema.read(table_of(records)).values


def lacking(records: pd.DataFrame, schema: Schema) -> list[str]:
    """Name the schema's columns that were not kept of these records."""
    return [name for name in schema.names if CELL + name not in records]


def served(records: pd.DataFrame, model: CalibratedModel) -> Floats:
    """Give the ``(rows, classes)`` probabilities that the rows got when they were scored."""
    names = [PROBABILITY + label for label in model.target.classes]
    return records.reindex(columns=names).to_numpy(float)


def rescored(records: pd.DataFrame, model: CalibratedModel) -> Predictions:
    """Put what any model says of labelled records beside what happened."""
    return predictions_of(records, model.probabilities(values_of(records, model.schema)))


def classes_of(outcomes: pd.Series, model: CalibratedModel) -> Ints:
    """Give the class of each stored outcome, or `NO_OUTCOME`."""
    return model.target.read(outcomes, model.schema.notation)[0]


def weights_of(records: pd.DataFrame) -> Floats | None:
    """Give the rows' weights, unless they are all the same."""
    weights = records["weight"].to_numpy()
    return weights if len(weights) and np.ptp(weights) else None


def groups_of(records: pd.DataFrame) -> Ints | None:
    """Number the rows' groups, unless every row is alone in its own."""
    hashed = records["group"].to_numpy()
    codes, groups = pd.factorize(np.where(hashed, hashed, records["row"].to_numpy(np.uint64)))
    return codes if len(groups) < len(records) else None


def predictions_of(records: pd.DataFrame, probabilities: Floats) -> Predictions:
    """Put probabilities beside the ``class``, weight and group of labelled records."""
    outcomes = records["class"].to_numpy()
    return Predictions(outcomes, probabilities, weights_of(records), groups_of(records))


def layout_of(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Keep what it takes to read the columns again, which a category's levels do not."""
    return tuple(
        replace(each, levels=(), spellings=()) if each.kind == "category" else each
        for each in columns
    )


def _comparable(cells: pd.Series) -> NDArray[Any]:
    """Give cells in a form that is equal for equal values, however they were written."""
    if cells.dtype.kind == "f":
        return cells.to_numpy(np.float32) + 0  # Adding 0 turns -0 into 0.
    codes, texts = distinct(cells)
    keys = ["" if key in BLANK_WORDS else key for key in map(value_key, texts)]
    return np.array(keys, object)[codes]


def content_of(records: pd.DataFrame, layout: Sequence[Column], as_stored: bool = False) -> Ints:
    """Fingerprint each row by the layout's columns. ``as_stored`` says that it was read by them."""
    cells = records if as_stored else read_cells(table_of(records), layout, PLAIN)
    return _mixed(_comparable(cells[CELL + each.name]) for each in layout)


def hashes(rows: pd.DataFrame | pd.Series) -> Ints:
    """Hash each row to 64 bits."""
    columns = [rows] if isinstance(rows, pd.Series) else (cells for _, cells in rows.items())
    return _mixed(cells.to_numpy() for cells in columns)


def _mixed(columns: Iterable[NDArray[Any]]) -> Ints:
    hashed: Any = np.uint64(0)
    for values in columns:
        if values.dtype.kind == "f":  # Not every NaN has the same bits.
            values = np.where(np.isnan(values), np.nan, values)
        if values.dtype == object:  # pandas' own way to hash each text once takes milliseconds.
            codes, texts = pd.factorize(values, use_na_sentinel=False)
            values = pd.util.hash_array(texts, categorize=False)[codes]
        hashed = pd.util.hash_array(hashed * _ODD + pd.util.hash_array(values))
    return hashed


def key_of(ids: pd.Series) -> Ints:
    """Hash ids so that letter case, leading zeros and a trailing ``.0`` make no difference."""
    folded = ids.str.lower().str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
    return np.where(ids == "", np.uint64(0), hashes(folded))


def identities_of(records: pd.DataFrame) -> pd.DataFrame:
    """Give the ``key``, ``spelling`` and ``time`` by which the log knows rows."""
    ids = records["id"]
    return pd.DataFrame({"key": key_of(ids), "spelling": hashes(ids), "time": records["time"]})


def beyond_chance(found: int, expected: float) -> bool:
    """Tell whether more rows equal known ones than the number ``expected`` by chance explains."""
    return bool(found and special.pdtrc(found - 1, 1.5 * expected) < 1e-3)


def repeated_share(model: CalibratedModel) -> float:
    """Give the share of the training rows that equal an earlier one, counting one more."""
    share = model.provenance.repeated_share
    if share is None:
        share = pd.DataFrame(model.reference.values).duplicated().mean()
    return float(share + 1 / max(model.provenance.training_rows, 1))


def seen_in_training(records: pd.DataFrame, model: CalibratedModel) -> Flags:
    """Flag the records that are rows of a model's training table, unless chance explains them."""
    seen = model.seen_rows(values := values_of(records, model.schema))
    if seen is None or not seen.any():
        return np.zeros(len(records), bool)
    # A new row equals a known one as often as a known one equals another (Good and Turing).
    # Rows that have lost a column repeat more, which shows among themselves.
    chance = max(repeated_share(model), pd.DataFrame(values).duplicated().mean())
    return seen & beyond_chance(seen.sum(), 2 * chance * len(seen))
