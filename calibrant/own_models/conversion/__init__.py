"""Fitted tree ensembles as `Trees`, which need no library to score.

Each library has a module that reads its trees as an `Ensemble`, by the fitted object's class. Every
conversion is then checked against the original's own predictions, and raises `Inexact` if it fails.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, modelled_classes, sample_rows
from calibrant.models.encoding import LEVEL, Encoder
from calibrant.models.libraries import BOOSTERS, is_a, members_of, steps_of
from calibrant.models.scorers import PrefitScorer, Scorer, Trees, Wrapped
from calibrant.models.scorers.estimator import claim_of
from calibrant.own_models.conversion import catboost, lightgbm, scikit_learn, xgboost
from calibrant.own_models.conversion.column_splits import Preprocessing, trees_on_columns
from calibrant.own_models.conversion.ensemble import Ensemble, Inexact

__all__ = ["Inexact", "convert_columns", "convert_features", "is_tree_ensemble"]

_CHECKED_ROWS = 500
_TOLERANCE = 1e-9
_SINGLE_TOLERANCE = 8e-7
"""XGBoost adds its leaves in single precision. This leaves rows to come some room below 1e-6."""

Reader = Callable[[Any, pd.DataFrame], Ensemble]
"""A reader takes a fitted estimator, and rows in which each of its categories occurs."""

_READERS: dict[str, tuple[str, Reader]] = {
    "lightgbm.LGBMClassifier": ("LightGBM", lightgbm.read),
    "lightgbm.Booster": ("LightGBM", lightgbm.read),
    "xgboost.XGBClassifier": ("XGBoost", xgboost.read),
    "xgboost.Booster": ("XGBoost", xgboost.read),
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

    The result is checked on all of the table's ``(rows, columns)`` values, and on copies of its
    rows with the values at which a conversion can go wrong.
    """
    unusual = [
        [np.nan, *range(len(column.levels) + 1), *filter(None, column.infinities)]
        if column.kind != "text"
        else [np.nan]
        for column in scorer.schema.columns
    ]
    probes = _probes(values, unusual)
    before, ensemble, library = _read(scorer.estimator, scorer.frame_of(probes))
    trees = trees_on_columns(ensemble, Preprocessing(scorer, before, ensemble), values)
    for each, at in zip(scorer.inputs, scorer.positions, strict=True):
        if each.others and at in trees.encoder.columns:
            raise Inexact(f"it may know values of {each.column!r} that this table lacks")
    converted: Scorer = trees
    if not np.array_equal(scorer.classes, np.arange(len(scorer.classes))):
        converted = Wrapped("probability", (trees,), scorer.schema, scorer.classes)
    columns = range(len(unusual))
    blanked = [_blanked(trees, at, ensemble) for at in columns]
    borders = [_borders(trees, at) for at in columns]
    for rows in (values, probes, _probes(values, blanked), _probes(values, borders)):
        _check(converted.scores(rows), scorer.scores(rows), library)
    return converted


def _read(estimator: Any, rows: pd.DataFrame) -> tuple[list[Any], Ensemble, str]:
    *before, last = steps_of(estimator)
    if not is_a(last, *_READERS):
        raise Inexact(f"its trees are inside a {type(last).__name__}")
    if (claim := claim_of(estimator)) != "probabilities":
        raise Inexact(f"it gives {claim}")
    library, read = next(found for kind, found in _READERS.items() if is_a(last, kind))
    for each in (estimator, last):
        scoring = getattr(type(each), "predict_proba", type(each).predict)
        if scoring.__module__.partition(".")[0] not in (*BOOSTERS, "sklearn", "imblearn"):
            raise Inexact(f"{type(each).__name__} has a predict_proba of its own")
    return before, read(last, pd.DataFrame() if before else rows), library


def _probes(values: Floats, tries: Sequence[Sequence[float]]) -> Floats:
    """Copy real rows, and put each column's own list of values in a quarter of its cells."""
    rng, count = np.random.default_rng(0), max(_CHECKED_ROWS, *map(len, tries))
    made = values[rng.integers(len(values), size=4 * count)]
    for position, own in enumerate(tries):
        if len(own):
            made[rng.permutation(len(made))[:count], position] = np.resize(own, count)
    return made


def _blanked(trees: Trees, column: int, ensemble: Ensemble) -> list[float]:
    """List the numbers of a column that the library may take for blanks."""
    own = (trees.encoder.columns == column) & (trees.encoder.operations != LEVEL)
    ends = np.concatenate([trees.encoder.b[own], trees.encoder.c[own], ensemble.missing])
    return np.unique(ends[np.isfinite(ends)]).tolist() if own.any() else []


def _borders(trees: Trees, column: int) -> list[float]:
    """List some of a column's thresholds, each with the next number above it."""
    splits = (trees.features >= 0) & (trees.set_of < 0)
    columns = trees.encoder.columns[trees.features[splits]]
    own = np.unique(trees.thresholds[splits][columns == column])
    own = own[np.abs(own) < 1e29]  # Those beyond only set the blanks apart.
    own = own[sample_rows(len(own), _CHECKED_ROWS // 2)]
    return [*own, *np.nextafter(own, np.inf)]


def _check(ours: Floats, own: Floats, library: str) -> None:
    error = np.abs(ours - own).max()
    if not error < (_SINGLE_TOLERANCE if library == "XGBoost" else _TOLERANCE):
        raise Inexact(f"the converted trees differ from {library}'s own by {error:.2g}")
