"""Users' own estimators, which stay live, are stored with skops, and get their own cells."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints, Link, modelled_classes
from ...columns.schema import Column, Schema
from ...errors import InputError
from ..encoding import Encoder
from ..libraries import is_a
from .base import Scorer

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


@dataclass(frozen=True, eq=False)
class EstimatorScorer(Scorer):
    """This scorer holds an estimator that Calibrant fitted on its own features."""

    encoder: Encoder
    estimator: Any
    why_slow: str = ""
    """If the estimator has trees, this says why they were not converted."""
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        if not len(values):
            return np.empty((0, len(modelled_classes(len(self.estimator.classes_)))))
        return own_scores(self.estimator, self.encoder.transform(values))


@dataclass(frozen=True, eq=False)
class PrefitScorer(Scorer):
    """This scorer holds a fitted estimator that takes the user's own columns."""

    schema: Schema
    estimator: Any
    classes: Ints
    """This says which of our classes each of the estimator's is."""
    inputs: tuple[Input, ...] = ()
    """Format 1 has none, and gives the estimator the columns as the schema spells them."""
    why_slow: str = ""
    """If the estimator has trees, this says why they were not converted."""
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        if not len(values):
            return np.empty((0, len(modelled_classes(self.classes.max() + 1))))
        scores = own_scores(self.estimator, self.rows_of(values))
        return in_our_classes(scores, self.classes, self.link)

    def rows_of(self, values: Floats) -> Any:
        """Give ``(rows, columns)`` values as the frame or the array that the estimator takes."""
        return self.as_taken(self.frame_of(values))

    def as_taken(self, frame: pd.DataFrame) -> Any:
        """Put a frame of the inputs under the estimator's names, or in an array if it has none."""
        if self.inputs and self.inputs[0].name:
            return frame.set_axis([each.name for each in self.inputs], axis=1)
        coded = any(each.dtype == "category" for each in self.inputs)
        return frame.to_numpy() if isinstance(frame.columns, pd.RangeIndex) and not coded else frame

    def frame_of(self, values: Floats) -> pd.DataFrame:
        """Give ``(rows, columns)`` values as a frame of the estimator's columns."""
        if self.inputs:
            return frame_of_inputs(self.inputs, self.schema, values)
        frame = self.schema.frame_of(values)
        if (names := getattr(self.estimator, "feature_names_in_", None)) is None:
            return frame.set_axis(range(frame.shape[1]), axis=1)
        return frame.iloc[:, list(map(self.schema.position, names))].set_axis(names, axis=1)

    @cached_property
    def positions(self) -> list[int]:
        """List where each input's column is in the schema."""
        return [self.schema.names.index(each.column) for each in self.inputs]

    @property
    def levels(self) -> Ints:
        """Count the levels of each column that the estimator takes level by level, and else 0."""
        counts = np.zeros(len(self.schema.columns), int)
        counts[self.positions] = [max(0, len(each.cells) - 2) for each in self.inputs]
        return counts


def frame_of_inputs(inputs: tuple[Input, ...], schema: Schema, values: Floats) -> pd.DataFrame:
    """Turn ``(rows, columns)`` values into a frame with one column for each input."""
    positions = {name: position for position, name in enumerate(schema.names)}
    series = [
        each.series(schema.columns[at := positions[each.column]], values[:, at]) for each in inputs
    ]
    frame = pd.concat(series, axis=1, ignore_index=True)
    return frame.set_axis([each.name for each in inputs], axis=1) if inputs[0].name else frame


def link_of(estimator: Any) -> Link:
    """Say whether an estimator gives probabilities or only margins."""
    native = is_a(estimator, "lightgbm.Booster")
    return "probability" if native or hasattr(estimator, "predict_proba") else "margin"


def own_scores(estimator: Any, rows: Any) -> Floats:
    """Give an estimator's own ``(rows, outputs)`` probabilities or margins, in its own classes."""
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM's own.
    methods = ("predict_proba", "decision_function", "predict")
    score = next(getattr(estimator, name) for name in methods if hasattr(estimator, name))
    try:
        scores = np.asarray(score(rows), float).reshape(len(rows), -1)
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own.
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{type(estimator).__name__} refuses these rows: {cause}") from None
    return scores[:, 1:] if scores.shape[1] == 2 else scores


def in_our_classes(scores: Floats, classes: Ints, link: Link) -> Floats:
    """Turn a model's ``(..., outputs)`` scores into ours. ``classes`` has ours for each of its."""
    if scores.shape[-1] == 1:
        scores = np.concatenate([-scores if link == "margin" else 1 - scores, scores], -1)
    count = classes.max() + 1
    return scores @ np.eye(count)[classes][:, modelled_classes(count)]
