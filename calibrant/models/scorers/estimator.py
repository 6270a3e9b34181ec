"""Users' own estimators, which stay live, are stored with skops, and get their own cells."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.special import logit

from ...arrays import Floats, Ints, Link, modelled_classes
from ...columns.cells import cell_text
from ...columns.schema import Column, Schema
from ...errors import InputError
from ..encoding import Encoder
from ..libraries import is_a, objective_of, steps_of, takes_documents
from .base import Scorer

Cell = bool | int | float | str | None

Claim = Literal["probabilities", "margins", "one-vs-rest scores", "unchecked"]
"""What an estimator's outputs are. Formats 1 and 2 leave them unchecked, and clip them."""
_CLAIMS: dict[str, Claim] = {
    "custom": "margins",
    "binary:logitraw": "margins",
    **dict.fromkeys(("multiclassova", "ova", "ovr", "MultiClassOneVsAll"), "one-vs-rest scores"),
}
"""The boosters' objectives with which ``predict_proba`` does not give what its name says."""
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Input:
    """One column as an estimator takes it. It is stored with the model."""

    name: str | None
    """The estimator's name for the column. One without names is given an array."""
    column: str
    dtype: str | None
    """Without one, the estimator gets the values: days for a date, and no infinity."""
    cells: tuple[Cell, ...] = ()
    """For a discrete column, these stand for each level, then an unknown one, and then a blank."""
    categories: tuple[Cell, ...] = ()
    """The categories of the dtype ``category``, in the order of their codes."""
    ordered: bool = False
    blank: float | None = None
    """What stands in for a blank, if the estimator refuses blanks."""
    others: Literal["text", "number"] | None = None
    """How it gets a cell that is no level. With None, it treats all of those alike."""

    def series(self, column: Column, values: Floats) -> pd.Series:
        """Turn the column's ``(rows,)`` values into the estimator's cells."""
        if self.blank is not None:
            values = np.nan_to_num(values, nan=self.blank)
        if self.dtype is None:
            return pd.Series(values)
        if self.cells:
            return self._levels(column, values)
        if self.dtype.startswith("datetime"):
            moments, dtype = pd.Series(column.cells(values)), pd.api.types.pandas_dtype(self.dtype)
            zoned = isinstance(dtype, pd.DatetimeTZDtype)
            return (moments.dt.tz_localize("UTC") if zoned else moments).astype(dtype)
        if self.dtype.startswith("timedelta"):
            return pd.Series(column.cells(values)).astype(self.dtype)
        return self._numbers(pd.Series(column.numbers(values)))

    def _levels(self, column: Column, values: Floats) -> pd.Series:
        other = len(self.cells) - 2
        known = np.isin(values, np.arange(other))
        codes = np.where(known, np.asarray(values), other + np.isnan(values)).astype(int)
        listed = [np.nan if cell is None else cell for cell in self.cells]
        categories = list(self.categories)
        if self.others and (strange := values % 1 > 0).any():
            places, texts = pd.factorize(column.cells(values[strange]))
            codes[strange] = len(listed) + places
            listed += (more := list(map(self._other, texts)))
            categories = list(dict.fromkeys(categories + more))
        cells = pd.Series(listed, dtype=object)
        if self.dtype == "category":
            dtype = pd.CategoricalDtype(categories, self.ordered)
            places = dtype.categories.get_indexer(cells)
            return pd.Series(pd.Categorical.from_codes(places[codes], dtype=dtype))
        taken = cells.iloc[codes].reset_index(drop=True)
        if self.dtype in ("object", "str", "string"):
            return taken.astype(self.dtype)
        return self._numbers(taken.astype(float))

    def _other(self, text: str) -> Any:
        """Give the original string, or the number that it spells as the estimator takes numbers."""
        if self.others == "text":
            return text
        try:
            number = pd.to_numeric(text)
        except ValueError:
            if self.dtype in ("category", "object"):
                return text
            raise InputError(
                f"Column {self.column!r} has {text[:60]!r}, which is no number."
            ) from None
        return cell_text(number) if isinstance(self.cells[-2], str) else number

    def _numbers(self, numbers: pd.Series) -> pd.Series:
        """Cast numbers to the dtype, unless it cannot hold them, as integers cannot hold blanks."""
        with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            cast = numbers.astype(self.dtype)
            if cast.dtype.kind == "f" or cast.astype(float).equals(numbers):
                return cast
        return numbers


@dataclass(frozen=True, eq=False)
class EstimatorScorer(Scorer):
    """An estimator that Calibrant fitted on its own features."""

    encoder: Encoder
    estimator: Any
    why_slow: str = ""
    """If the estimator has trees, why they were not converted."""
    claim: Claim = "unchecked"
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        if not len(values):
            return np.empty((0, len(modelled_classes(len(self.estimator.classes_)))))
        return own_scores(self.estimator, self.encoder.transform(values), self.claim)


@dataclass(frozen=True, eq=False)
class PrefitScorer(Scorer):
    """A fitted estimator that takes the user's own columns."""

    schema: Schema
    estimator: Any
    classes: Ints
    """Which of our classes each of the estimator's is."""
    inputs: tuple[Input, ...] = ()
    """Format 1 has none, and gives the estimator the columns as the schema spells them."""
    why_slow: str = ""
    """If the estimator has trees, why they were not converted."""
    claim: Claim = "unchecked"
    block_rows: ClassVar[int] = 65_536

    def totals(self, values: Floats) -> Floats:
        if not len(values):
            return np.empty((0, len(modelled_classes(self.classes.max() + 1))))
        scores = own_scores(self.estimator, self.rows_of(values), self.claim)
        return in_our_classes(scores, self.classes, self.link)

    def rows_of(self, values: Floats) -> Any:
        """Give ``(rows, columns)`` values as the frame or the array that the estimator takes."""
        return as_taken(self.estimator, self.frame_of(values))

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


def as_taken(estimator: Any, frame: pd.DataFrame) -> Any:
    """Give a frame as it is, or as an array if it has neither names nor categories."""
    if takes_documents(estimator):
        return frame.iloc[:, 0]
    coded = any(dtype == "category" for dtype in frame.dtypes)
    return frame.to_numpy() if isinstance(frame.columns, pd.RangeIndex) and not coded else frame


def frame_of_inputs(inputs: tuple[Input, ...], schema: Schema, values: Floats) -> pd.DataFrame:
    """Turn ``(rows, columns)`` values into a frame with one column for each input."""
    positions = {name: position for position, name in enumerate(schema.names)}
    series = [
        each.series(schema.columns[at := positions[each.column]], values[:, at]) for each in inputs
    ]
    frame = pd.concat(series, axis=1, ignore_index=True)
    return frame.set_axis([each.name for each in inputs], axis=1) if inputs[0].name else frame


def claim_of(estimator: Any) -> Claim:
    """Say what an estimator's outputs should be, by its objective or else by its methods."""
    objective = objective_of(last := steps_of(estimator)[-1])
    if objective in _CLAIMS:
        return _CLAIMS[objective]
    if objective or hasattr(estimator, "predict_proba"):
        return "probabilities"
    if getattr(last, "decision_function_shape", None) == "ovo":
        raise InputError(
            f"{type(last).__name__} scores pairs of classes. Set decision_function_shape='ovr'."
        )
    return "margins"


def link_of(estimator: Any) -> Link:
    """Say whether an estimator gives probabilities or only margins."""
    return "probability" if claim_of(estimator) == "probabilities" else "margin"


def own_scores(estimator: Any, rows: Any, claim: Claim) -> Floats:
    """Give an estimator's own ``(rows, outputs)`` probabilities or margins, in its own classes."""
    scores = own_outputs(estimator, rows)
    if claim != "unchecked" and (fault := _fault_in(scores, claim)):
        raise InputError(f"{type(estimator).__name__} should give {claim}, but {fault}.")
    if claim == "one-vs-rest scores":
        scores = logit(scores.clip(1e-15, 1 - 1e-15))
    return scores[:, 1:] if scores.shape[1] == 2 else scores


def own_outputs(estimator: Any, rows: Any) -> Floats:
    """Call an estimator as its user would, and give its ``(rows, outputs)`` answer as it is."""
    # Both are LightGBM's own, and the second is of the margins that `claim_of` expects.
    warnings.filterwarnings("ignore", "X does not have valid feature names|Cannot compute class")
    methods = ("predict_proba", "decision_function", "predict")
    score = next(getattr(estimator, name) for name in methods if hasattr(estimator, name))
    try:
        bare = is_a(estimator, "xgboost.Booster")
        taken = import_module("xgboost").DMatrix(rows, enable_categorical=True) if bare else rows
        return np.asarray(score(taken), float).reshape(len(rows), -1)
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own.
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{type(estimator).__name__} refuses these rows: {cause}") from None


def _fault_in(scores: Floats, claim: Claim) -> str | None:
    if not np.isfinite(scores).all():
        return "some are blank or infinite"
    if claim != "probabilities":
        return None
    if scores.min() < -_ROUNDING or scores.max() > 1 + _ROUNDING:
        return f"they run from {scores.min():.3g} to {scores.max():.3g}"
    sums = scores.sum(axis=1)
    worst = sums[np.abs(sums - 1).argmax()]
    adds_up = scores.shape[1] == 1 or abs(worst - 1) < _ROUNDING
    return None if adds_up else f"those of one row add up to {worst:.6g}"


def in_our_classes(scores: Floats, classes: Ints, link: Link) -> Floats:
    """Turn a model's ``(..., outputs)`` scores into ours. ``classes`` has ours for each of its."""
    if scores.shape[-1] == 1:
        scores = np.concatenate([-scores if link == "margin" else 1 - scores, scores], -1)
    count = classes.max() + 1
    return scores @ np.eye(count)[classes][:, modelled_classes(count)]
