"""The flow's training, calibration and choice as a scikit-learn estimator.

Pickles name this module, so it never moves.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from calibrant.api.model import Model
from calibrant.arrays import Flags, Floats, Ints
from calibrant.config import Config, make_config
from calibrant.data.cells import cell_text, is_text
from calibrant.data.dataset import Dataset
from calibrant.data.frames import to_pandas
from calibrant.data.profile import survey
from calibrant.data.schema import Column, Schema
from calibrant.data.splitting import Fold, Split, checked_split, split_rows
from calibrant.data.table import Table
from calibrant.data.target import Target
from calibrant.errors import InputError, counted
from calibrant.pipeline import prepare, run_pipeline


class CalibratedSearchCV(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Train each model, calibrate it each way, and keep the best-calibrated informative one.

    Parameters
    ----------
    models : names, or a dict of names and settings, as in a config. By default its four.
    calibrators : names, by default raw, platt and isotonic.
    cv : a number of stratified folds, which is lowered with a warning to the rows of the rarest
        class; or a splitter or list of splits, in which no row is held out twice.
    random_state : the seed.

    Attributes
    ----------
    best_model_ : the winner, a `Model`.
    best_name_, tied_, reason_, warnings_ : the verdict.
    leaderboard_ : a frame of every candidate's out-of-fold metrics, best first.
    classes_ : sorted. Of two, the second is the positive one.
    """

    def __init__(
        self,
        models: Sequence[str] | Mapping[str, Any] | None = None,
        calibrators: Sequence[str] | None = None,
        cv: Any = 5,
        random_state: int | None = 0,
    ) -> None:
        self.models = models
        self.calibrators = calibrators
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search on ``X``, which may be a frame with text and blanks. Groups stay in one fold."""
        dataset, used = self._dataset(X := to_pandas(X), y, sample_weight, groups)
        given = {"models": self.models, "calibrators": self.calibrators, "seed": self.random_state}
        config = make_config(None, {key: each for key, each in given.items() if each is not None})
        if self.cv is None or isinstance(self.cv, Integral):
            folds = config.split.folds if self.cv is None else int(self.cv)
            split = _stratified_split(dataset, folds, config.seed)
        else:
            split = _given_split(dataset, check_cv(self.cv).split(X, y, groups), used)
        comparison = run_pipeline(prepare(dataset, config, split))
        self.best_model_ = Model(comparison.winner.model)
        self.best_name_, self.tied_ = comparison.winner.name, comparison.tied
        self.reason_, self.warnings_ = comparison.reason, [*comparison.warnings, *dataset.notes]
        self.leaderboard_ = comparison.leaderboard()
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Give the winner's ``(rows, classes)`` probabilities, in the order of ``classes_``."""
        check_is_fitted(self, "best_model_")
        X = to_pandas(X)
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
            X = pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None))
        elif list(X.columns) != list(self.feature_names_in_):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.best_model_.predict_proba(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Dataset, Flags]:
        """Make the dataset, and say which rows of X it holds: those of some weight."""
        if _has_names(X):
            validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True)
            found = survey(Table.of(X, "X"), Config().data)
            schema, values, notes = found.schema, found.values, found.notes
            if not schema.columns:
                raise InputError(f"X has no usable feature. {' '.join(found.notes)}")
        else:
            values, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
            schema = Schema(tuple(Column(f"x{at}", "number") for at in range(values.shape[1])))
            notes = ()
        check_consistent_length(values, y, groups)
        check_classification_targets(y)
        weights = _check_sample_weight(
            sample_weight, values, dtype=np.float64, ensure_non_negative=True
        )
        used = weights > 0
        self.classes_, outcomes = np.unique(y[used], return_inverse=True)
        labels = tuple(map(cell_text, self.classes_))
        if len(labels) < 2:
            raise InputError(f"y has only one class, {labels[0]!r}. There must be at least two.")
        members = tuple((label, at) for at, label in enumerate(labels))
        target = Target("outcome", labels, members, is_text(pd.Series(self.classes_)))
        kept = None if sample_weight is None else weights[used]
        codes = _codes(groups, used)
        return Dataset(schema, target, values[used], outcomes, kept, codes, notes=notes), used


def _stratified_split(dataset: Dataset, folds: int, seed: int) -> Split:
    sizes = np.bincount(dataset.outcomes)
    if sizes.min() < folds:
        rarest = dataset.target.classes[sizes.argmin()]
        shortage = f"Class {rarest!r} has {counted(sizes.min(), 'row')}"
        if sizes.min() < 2:
            raise InputError(f"{shortage}. Merge it with another class or remove it.")
        warnings.warn(f"{shortage}, so there are only that many folds.", stacklevel=3)
    settings = {"split.folds": int(min(folds, sizes.min())), "split.test_size": 0}
    return split_rows(dataset, make_config(None, settings).split, seed)


def _given_split(dataset: Dataset, splits: Iterable[Fold], used: Flags) -> Split:
    places = np.cumsum(used) - 1
    folds = tuple(
        (places[fitted][used[fitted]], places[scored][used[scored]]) for fitted, scored in splits
    )
    split = Split(np.arange(len(dataset)), np.arange(0), folds)
    if len(folds) < 2 or np.bincount(split.scored).max() > 1:
        raise InputError("cv must give at least two splits, and hold no row out twice.")
    return checked_split(dataset, split)


def _has_names(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)


def _codes(groups: Any, used: Flags) -> Ints | None:
    return (
        None if groups is None else pd.factorize(np.asarray(groups)[used], use_na_sentinel=False)[0]
    )
