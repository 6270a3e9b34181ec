"""This module finds the features that a library's trees see for rows of the user's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from calibrant.arrays import Floats
from calibrant.models.conversion.ensemble import Ensemble, Inexact
from calibrant.models.libraries import booster_of, is_a, steps_of
from calibrant.models.scorers import PrefitScorer

_COLUMN_BY_COLUMN = tuple(
    f"sklearn.{name}"
    for name in (
        *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "SimpleImputer", "MissingIndicator"),
        *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "SelectorMixin"),
    )
)
"""Each feature of these steps depends on one column, and never falls as a number rises."""


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """This is all that happens to a row before it reaches the trees."""

    scorer: PrefitScorer
    steps: list[Any]
    ensemble: Ensemble

    def __post_init__(self) -> None:
        for step in self.steps:
            _check_step(step)

    @property
    def keeps_numbers(self) -> bool:
        """Tell whether numbers reach the trees as they are."""
        return not self.steps

    def features(self, values: Floats) -> Floats:
        """Give the ``(rows, features)`` that the trees compare, with NaN for their blanks."""
        rows = self.scorer.rows_of(values)
        for step in self.steps:
            rows = step.transform(rows)
        features = self._numbers(self.ensemble.encode(rows) if self.ensemble.encode else rows)
        if self.ensemble.single:
            features = features.astype(np.float32).astype(float)
        return np.where(features == self.ensemble.missing, np.nan, features)

    def _numbers(self, rows: Any) -> Floats:
        if issparse(rows):
            dense = rows.toarray().astype(float)
            absent_is_blank = booster_of(steps_of(self.scorer.estimator)[-1]) == "xgboost"
            return np.where(dense == 0, np.nan, dense) if absent_is_blank else dense
        if not isinstance(rows, pd.DataFrame):
            return np.asarray(rows, float)
        codes = {
            name: cells.cat.codes.replace(-1, np.nan)
            for name, cells in rows.select_dtypes("category").items()
            if booster_of(steps_of(self.scorer.estimator)[-1])
        }
        return rows.assign(**codes).to_numpy(float, na_value=np.nan)


def _check_step(step: Any) -> None:
    if is_a(step, "sklearn.ColumnTransformer"):
        for _, transformer, _ in step.transformers_:
            for inner in steps_of(transformer) if transformer != "drop" else []:
                _check_step(inner)
        return
    imputes_a_number = not pd.isna(getattr(step, "missing_values", None))
    own_class = not type(step).__module__.startswith("sklearn.")
    if own_class or imputes_a_number or not is_a(step, *_COLUMN_BY_COLUMN):
        raise Inexact(f"its pipeline has a {type(step).__name__}")
