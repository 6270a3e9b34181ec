"""This package turns fitted tree ensembles into `Trees`, which need no library to score.

Each library has a module that reads its trees as an `Ensemble`, by the fitted object's class. Every
conversion is then checked against the original's own predictions, and raises `Inexact` if it fails.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, modelled_classes, sample_rows
from calibrant.models.encoding import Encoder
from calibrant.models.libraries import is_a, members_of, steps_of
from calibrant.models.scorers import PrefitScorer, Scorer, Trees, Wrapped
from calibrant.own_models.conversion import catboost, lightgbm, scikit_learn, xgboost
from calibrant.own_models.conversion.column_splits import Preprocessing, trees_on_columns
from calibrant.own_models.conversion.ensemble import Ensemble, Inexact

__all__ = ["Inexact", "convert_columns", "convert_features", "is_tree_ensemble"]

_CHECKED_ROWS = 500
_TOLERANCE = 1e-9
_SINGLE_TOLERANCE = 5e-6
"""XGBoost adds its leaves in single precision, so its own probabilities are no more exact."""

Reader = Callable[[Any, pd.DataFrame], Ensemble]
"""A reader takes a fitted estimator, and rows in which each of its categories occurs."""

_READERS: dict[str, tuple[str, Reader]] = {
    "lightgbm.LGBMClassifier": ("LightGBM", lightgbm.read),
    "lightgbm.Booster": ("LightGBM", lightgbm.read),
    "xgboost.XGBClassifier": ("XGBoost", xgboost.read),
    "catboost.CatBoostClassifier": ("CatBoost", catboost.read),
    "sklearn.DecisionTreeClassifier": ("scikit-learn", scikit_learn.read_forest),
    "sklearn.ForestClassifier": ("scikit-learn", scikit_learn.read_forest),
    "sklearn.GradientBoostingClassifier": ("scikit-learn", scikit_learn.read_boosting),
    "sklearn.HistGradientBoostingClassifier": ("scikit-learn", scikit_learn.read_histogram),
}


def is_tree_ensemble(estimator: Any) -> bool:
    """Tell whether an estimator, or the last step of a pipeline, is made of trees."""
    last = steps_of(estimator)[-1]
    members = members_of(last) or getattr(last, "estimators_", [])
    return is_a(last, *_READERS) or any(map(is_tree_ensemble, members))


def convert_features(estimator: Any, encoder: Encoder, features: Floats) -> Trees:
    """Convert an ensemble that was fitted on the encoder's ``(rows, features)``."""
    before, ensemble, library = _read(estimator, pd.DataFrame())
    if before or ensemble.encode or ensemble.nodes.categories:
        raise Inexact("it encodes Calibrant's features once more")
    trees = ensemble.trees_on(encoder)
    rows = features[sample_rows(len(features), _CHECKED_ROWS)]
    own = estimator.predict_proba(rows)
    ours = trees.linked(trees.totals_of_features(rows))
    _check(ours, own[:, modelled_classes(own.shape[1])], library)
    return trees


def convert_columns(scorer: PrefitScorer, values: Floats) -> Scorer:
    """Convert an ensemble that takes the user's own columns, with the steps that come before it.

    ``values`` are ``(rows, columns)`` of the table, on which the result is checked.
    """
    probes = _probes(scorer, values)
    before, ensemble, library = _read(scorer.estimator, scorer.frame_of(probes))
    converted: Scorer = trees_on_columns(ensemble, Preprocessing(scorer, before, ensemble), values)
    if not np.array_equal(scorer.classes, np.arange(len(scorer.classes))):
        converted = Wrapped("probability", (converted,), scorer.schema, scorer.classes)
    _check(converted.scores(probes), scorer.scores(probes), library)
    return converted


def _read(estimator: Any, rows: pd.DataFrame) -> tuple[list[Any], Ensemble, str]:
    *before, last = steps_of(estimator)
    if not is_a(last, *_READERS):
        raise Inexact(f"its trees are inside a {type(last).__name__}")
    library, read = next(found for kind, found in _READERS.items() if is_a(last, kind))
    scoring = getattr(type(last), "predict_proba", type(last).predict)
    if scoring.__module__.partition(".")[0] not in {kind.partition(".")[0] for kind in _READERS}:
        raise Inexact(f"{type(last).__name__} has a predict_proba of its own")
    return before, read(last, pd.DataFrame() if before else rows), library


def _probes(scorer: PrefitScorer, values: Floats) -> Floats:
    """Give real rows, and copies of them with every level, blanks, zeros and infinities."""
    rng, columns = np.random.default_rng(0), scorer.schema.columns
    real = values[sample_rows(len(values), _CHECKED_ROWS)]
    count = max(_CHECKED_ROWS, *(5 * len(column.levels) + 10 for column in columns))
    made = real[rng.integers(len(real), size=count)]
    for position, column in enumerate(columns):
        others = range(len(column.levels) + 1)
        odd = np.array([np.nan, *others, *filter(None, column.infinities)], float)
        made[rng.permutation(count)[: count // 4], position] = np.resize(odd, count // 4)
        made[: len(odd), position] = odd
    return np.vstack([real, made])


def _check(ours: Floats, own: Floats, library: str) -> None:
    error = np.abs(ours - own).max()
    if not error < (_SINGLE_TOLERANCE if library == "XGBoost" else _TOLERANCE):
        raise Inexact(f"the converted trees differ from {library}'s own by {error:.2g}")
