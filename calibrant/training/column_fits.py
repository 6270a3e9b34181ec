"""Fits of an estimator that takes the user's own columns: a booster or a pipeline."""

import re
import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.columns.schema import Column
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, listing
from calibrant.models.libraries import booster_of, is_a, steps_of, weights_for
from calibrant.models.scorers import PrefitScorer, Scorer
from calibrant.models.scorers.estimator import Input, claim_of, frame_of_inputs, link_of
from calibrant.own_models.columns import table_of
from calibrant.own_models.match import converted, with_stand_ins
from calibrant.own_models.original_cells import UNKNOWN, input_of, original_cells

_TRIED_ROWS = 100
_REFUSED_IN_NAMES = re.compile(r'[\[\]{}<":,]')
"""LightGBM or XGBoost refuses these characters in a column's name."""


def booster_inputs(estimator: Any, dataset: Dataset, unused: Collection[int]) -> tuple[Input, ...]:
    """Give a booster each category as one of its own, and all else as numbers with blanks."""
    hashed = booster_of(estimator) == "catboost"
    columns = [each for at, each in enumerate(dataset.schema.columns) if at not in unused]
    return tuple(_booster_input(column, hashed) for column in columns)


def _booster_input(column: Column, hashed: bool) -> Input:
    name = column.name if hashed else _REFUSED_IN_NAMES.sub("_", column.name)
    if column.kind != "category":
        return Input(name, column.name, None)
    cells = (*column.levels, UNKNOWN, "" if hashed else None)  # CatBoost refuses a blank category.
    categories = tuple(dict.fromkeys(cells)) if hashed else column.levels
    return Input(name, column.name, "category", cells, categories)


def pipeline_inputs(
    make: Callable[[], Any], dataset: Dataset, unused: Collection[int], place: str
) -> tuple[Input, ...]:
    """Give a pipeline the columns in their own types, or no inputs if it needs them encoded.

    One that selects no columns may only take filled numbers, which a fit on a few rows shows.
    """
    table = table_of(dataset)
    inputs = tuple(
        input_of(
            each.name, each, dataset.values[: len(table), at], original_cells(table, each), None
        )
        for at, each in enumerate(dataset.schema.columns)
        if at not in unused
    )
    if selected := [each for _, columns in _branches(make()) for each in columns]:
        _check_selected(selected, dataset, place)
        return inputs
    return inputs if _takes(make(), inputs, dataset) else ()


def is_pipeline(estimator: Any) -> bool:
    """Tell whether an estimator is a pipeline or holds one."""
    parts = [estimator, *estimator.get_params().values()]
    return any(is_a(part, "sklearn.Pipeline") for part in parts)


def encoded_columns(estimator: Any) -> list[str]:
    """List the columns that a pipeline hands to an encoder of categories, by name."""
    return [
        name
        for step, columns in _branches(estimator)
        if any(is_a(each, "sklearn._BaseEncoder") for each in steps_of(step))
        for name in columns
        if isinstance(name, str)
    ]


def _branches(estimator: Any) -> list[tuple[Any, list[Any]]]:
    """List the steps of a pipeline's first ColumnTransformer, each with what it selects."""
    parts = estimator.get_params().values()
    found = next((part for part in parts if is_a(part, "sklearn.ColumnTransformer")), None)
    return [
        (step, list(columns) if pd.api.types.is_list_like(columns) else [columns])
        for _, step, columns in (found.transformers if found else [])
        if step != "drop"
    ]


def _check_selected(selected: list[Any], dataset: Dataset, place: str) -> None:
    absent = [each.name for each in dataset.profile if each.role == "left out"]
    if wanted := [each for each in selected if isinstance(each, str) and each in absent]:
        raise InputError(
            f"{place} selects {listing(wanted)}, which Calibrant leaves out. "
            "Remove them from the pipeline, or name their kinds in data.kinds."
        )
    if absent and not all(isinstance(each, str) or callable(each) for each in selected):
        raise InputError(
            f"{place} selects columns by position, but Calibrant leaves out {listing(absent)}. "
            "Select them by name."
        )


def _takes(estimator: Any, inputs: tuple[Input, ...], dataset: Dataset) -> bool:
    blanks = np.isnan(dataset.values)
    if not blanks.any() and all(each.kind == "number" for each in dataset.schema.columns):
        return True
    some = pd.Series(dataset.outcomes).groupby(dataset.outcomes).head(_TRIED_ROWS).index
    rows = np.union1d(some, blanks.argmax(axis=0))
    try:
        with warnings.catch_warnings(action="ignore"):
            fit_on_columns(estimator, inputs, dataset, rows, None)
    except (ValueError, TypeError):
        return False
    return True


def fit_on_columns(
    estimator: Any, inputs: tuple[Input, ...], dataset: Dataset, rows: Ints, weights: Floats | None
) -> PrefitScorer:
    """Fit an estimator on a frame of these rows."""
    frame = frame_of_inputs(inputs, dataset.schema, dataset.values[rows])
    if booster_of(estimator) == "catboost":
        estimator.set_params(cat_features=[each.name for each in inputs if each.cells])
    estimator.fit(frame, dataset.outcomes[rows], **weights_for(estimator, weights))
    classes = np.arange(len(dataset.target.classes))
    link, claim = link_of(estimator), claim_of(estimator)
    return PrefitScorer(link, dataset.schema, estimator, classes, inputs, claim=claim)


def to_ship(scorer: PrefitScorer, values: Floats) -> Scorer:
    """Make a fit ready for any row, and convert it if it has trees. It was fitted on ``values``."""
    return converted(with_stand_ins(scorer, values)[0], values)
