"""The flow's training, calibration and choice as a scikit-learn estimator.

Pickles name this module, so it never moves.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from pathlib import Path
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

from calibrant.api.findings import Findings, Reported
from calibrant.api.model import Model, unwrapped
from calibrant.api.searching import (
    array_dataset,
    described_models,
    frame_dataset,
    given_split,
    refitted,
    stratified_split,
    target_of,
)
from calibrant.arrays import Flags, Floats, Ints
from calibrant.config import Config, make_config
from calibrant.data.cells import cell_text
from calibrant.data.dataset import Dataset
from calibrant.data.frames import to_pandas
from calibrant.data.roles import read_weights
from calibrant.data.table import Table
from calibrant.fetching import fetched_models
from calibrant.pipeline import prepare, run_pipeline

_USUAL_FOLDS = 5


class CalibratedSearchCV(Reported, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Train each model, calibrate it each way, and keep the best-calibrated informative one.

    Parameters
    ----------
    models : a list of names and estimators, or a dict of names with estimators or settings. An
        estimator is fitted anew, unless it is a ``FrozenEstimator``, a `Model` or a bare booster.
    calibrators : names, as in a config. Both are by default a config's.
    cv : a number of stratified folds, which is lowered with a warning to the rows of the rarest
        class; or a splitter or list of splits, in which no row is held out twice.
    random_state : the seed.
    config : any other settings, as a dict, a `Config` or the path of a YAML file. The arguments
        above override it, unless they are left at their defaults.

    Attributes
    ----------
    best_model_ : the winner, a `Model`.
    best_name_, tied_, reason_, warnings_ : the verdict.
    leaderboard_ : a frame of every candidate's out-of-fold metrics, best first.
    classes_ : sorted. Of two, the second is the positive one.
    """

    def __init__(
        self,
        models: Any = None,
        calibrators: Sequence[str] | None = None,
        cv: Any = _USUAL_FOLDS,
        random_state: int | None = 0,
        config: Mapping[str, Any] | Config | str | Path | None = None,
    ) -> None:
        self.models = models
        self.calibrators = calibrators
        self.cv = cv
        self.random_state = random_state
        self.config = config

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search on ``X``, which may be a frame with text and blanks. Groups stay in one fold."""
        config, objects, warnings = self._settings()
        dataset, used = self._dataset(X := to_pandas(X), y, sample_weight, groups, config)
        if self.cv is None or isinstance(self.cv, Integral):
            split = stratified_split(dataset, config)
        else:
            split = given_split(dataset, check_cv(self.cv).split(X, y, groups), used)
        setup = prepare(dataset, config, split, fetched_models(config) | objects)
        found = run_pipeline(setup)
        found = replace(found, warnings=[*warnings, *found.warnings])
        self._findings = Findings("a search", found, config, setup)
        self.best_model_ = Model(found.winner.model)
        self.best_name_, self.tied_ = found.winner.name, found.tied
        self.reason_, self.warnings_ = found.reason, [*found.warnings, *found.notes]
        self.leaderboard_ = found.leaderboard()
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
        return self.best_model_.predict_proba(X)[:, self._order]

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's likeliest class or, with costs, the one with the lower expected cost."""
        probabilities = self.predict_proba(X)[:, self._order]
        return self.classes_[self._order][
            unwrapped(self.best_model_).predicted_classes(probabilities)
        ]

    @property
    def _order(self) -> slice:
        """The winner has the positive class second, which may be the first when they are sorted."""
        same = unwrapped(self.best_model_).target.classes[0] == cell_text(self.classes_[0])
        return slice(None, None, 1 if same else -1)

    @property
    def _repr_html_(self) -> Any:
        return self._inline if hasattr(self, "_findings") else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_findings"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": f"{self!r}\n{self.reason_}", "text/html": self._inline()}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the other candidates and the rows, which only the plots need."""
        return {key: value for key, value in super().__getstate__().items() if key != "_findings"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"config": None} | state)  # The first release had no config.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> tuple[Config, dict[str, Any], list[str]]:
        """Give the config, the models that are objects, and any warnings about those."""
        source = None if isinstance(self.config, Mapping) else self.config
        given = dict(deepcopy(self.config)) if isinstance(self.config, Mapping) else {}
        models = given.get("models") if self.models is None else self.models
        described, objects = ({}, {}) if models is None else described_models(models)
        chosen = {"models": None if models is None else described, "calibrators": self.calibrators}
        given |= {key: value for key, value in chosen.items() if value is not None}
        given |= {"seed": self.random_state} if self.random_state else {}
        if isinstance(self.cv, Integral) and self.cv != _USUAL_FOLDS:
            given["split.folds"] = int(self.cv)
        config = make_config(source, given, {"split.test_size": 0})
        return config, objects, refitted(described, objects)

    def _dataset(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, config: Config
    ) -> tuple[Dataset, Flags]:
        """Make the dataset, and say which rows of X it holds: those of some weight."""
        name = getattr(y, "name", None)
        if _has_names(X):
            validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True)
            if config.data.weight and sample_weight is None:
                sample_weight = read_weights(Table.of(X, "X", dated=False), config.data.weight)
        else:
            X, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_consistent_length(X, y, groups)
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        used = weights > 0
        self.classes_, codes = np.unique(y[used], return_inverse=True)
        name = config.data.target or (name if isinstance(name, str) and name else "outcome")
        target = target_of(self.classes_, name, config)
        outcomes = np.array([code for _, code in target.labels])[codes]
        dataset = (frame_dataset if _has_names(X) else array_dataset)(
            X[used], outcomes, target, config
        )
        return replace(
            dataset,
            weights=None if sample_weight is None else weights[used],
            groups=dataset.groups if groups is None else _codes(groups, used),
        ), used


def _has_names(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)


def _codes(groups: Any, used: Flags) -> Ints:
    return pd.factorize(np.asarray(groups)[used], use_na_sentinel=False)[0]
