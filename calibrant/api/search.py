"""The flow's training, calibration and choice as a scikit-learn estimator.

Pickles name this module, so it never moves.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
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

from calibrant.api.model import Model, unwrapped
from calibrant.api.notebook import Findings, Reported
from calibrant.arrays import Flags, Floats, Ints
from calibrant.columns.cells import cell_text, is_text, name_key
from calibrant.columns.schema import Column, Schema
from calibrant.columns.table import Table, paired, to_pandas
from calibrant.columns.target import Target
from calibrant.config import Config, ModelConfig, make_config
from calibrant.config.training import GIVEN
from calibrant.data.breakdown import read_breakdown
from calibrant.data.cases import examine_cases, read_cases
from calibrant.data.dataset import Dataset, check_evaluation, make_dataset
from calibrant.data.roles import read_weights
from calibrant.data.splits import Fold, Split, breaks_rule, checked_split, split_rows
from calibrant.errors import InputError, counted, listing
from calibrant.models.libraries import has_classes, is_a, steps_of
from calibrant.own_models.classes import class_named
from calibrant.tracking.model_sources import open_configured
from calibrant.training.pipeline import prepare, run_pipeline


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
        above override it, unless they are None.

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
        cv: Any = None,
        random_state: int | None = None,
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
        y, groups = paired(X, y, "y"), paired(X, groups, "groups")
        sample_weight = paired(X, sample_weight, "sample_weight")
        dataset, used = self._dataset(X := to_pandas(X), y, sample_weight, groups, config)
        if self.cv is None or isinstance(self.cv, Integral):
            split = stratified_split(dataset, config)
        else:
            split = given_split(dataset, check_cv(self.cv).split(X, y, groups), used)
        setup = prepare(dataset, config, split, open_configured(config) | objects)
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

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of rows that `predict` gets right."""
        weights = paired(X, sample_weight, "sample_weight")
        return float(super().score(X, paired(X, y, "y"), weights))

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
        given |= {} if self.random_state is None else {"seed": self.random_state}
        if isinstance(self.cv, Integral):
            given["split.folds"] = int(self.cv)
        config = make_config(source, given, {"split.test_size": 0})
        return config, objects, refitted(described, objects)

    def _dataset(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, config: Config
    ) -> tuple[Dataset, Flags]:
        """Make the dataset, and say which rows of X it holds: those of some weight and age."""
        name = getattr(y, "name", None)
        if _has_names(X):
            validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True)
            if config.data.weight and sample_weight is None:
                sample_weight = read_weights(Table.of(X, "X", config.data), config.data.weight)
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
        columns = {"target": outcomes}
        columns |= {} if sample_weight is None else {"weight": weights[used]}
        columns |= {} if groups is None else {"group": _codes(groups, used)}
        dataset = (frame_dataset if _has_names(X) else array_dataset)(
            X[used], columns, target, config
        )
        used[used] = np.isin(np.arange(used.sum()), dataset.tables[0].frame.index)
        return (dataset if _has_names(X) else replace(dataset, tables=())), used


def _has_names(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)


def _codes(groups: Any, used: Flags) -> Ints:
    return pd.factorize(np.asarray(groups)[used], use_na_sentinel=False)[0]


_TRAINED = (
    "sklearn.FrozenEstimator",
    "calibrant.Model",
    "calibrant.ModelEstimator",
    "lightgbm.Booster",
    "xgboost.Booster",
)


def described_models(models: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give each model's settings by name, and by the same names those that are objects."""
    described, objects = {}, {}
    for name, model in _by_name(models).items():
        if model is None or isinstance(model, Mapping | ModelConfig):
            settings = (
                model.model_dump(exclude_unset=True)
                if isinstance(model, ModelConfig)
                else dict(model or {})
            )
        else:
            settings = {"trained" if is_a(model, *_TRAINED) else "estimator": model}
        for key in ("estimator", "trained"):
            if not isinstance(settings.get(key), str | Path | None):
                objects[name], settings[key] = settings[key], GIVEN
        described[name] = settings
    return described, objects


def _by_name(models: Any) -> dict[str, Any]:
    """Name each estimator in a list by its class, or a pipeline by that of its last step."""
    if isinstance(models, Mapping):
        return dict(models)
    named: dict[str, Any] = {}
    for model in models if isinstance(models, list | tuple) else [models]:
        if isinstance(model, str):
            named[model] = None
            continue
        if isinstance(model, tuple):  # A name with its estimator, as in a pipeline.
            named.update([model])
            continue
        kind = (model if isinstance(model, type) else type(steps_of(model)[-1])).__name__
        names = (f"{kind}-{number}" if number > 1 else kind for number in count(1))
        named[next(name for name in names if name not in named)] = model
    return named


def refitted(described: Mapping[str, Any], objects: Mapping[str, Any]) -> list[str]:
    """Warn of each fitted estimator that is fitted anew, as scikit-learn's own searches do."""
    return [
        f"{name} was fitted already, and is fitted anew. To calibrate it as it is, wrap it in "
        "sklearn.frozen.FrozenEstimator."
        for name, model in objects.items()
        if "trained" not in described[name] and has_classes(model)
    ]


def target_of(classes: np.ndarray, name: str, config: Config) -> Target:
    """Make the target of sorted classes. Of two, the second is positive unless the config says."""
    labels, text = tuple(map(cell_text, classes)), is_text(pd.Series(classes))
    if len(labels) < 2:
        raise InputError(f"y has only one class, {labels[0]!r}. There must be at least two.")

    def in_order(order: tuple[str, ...]) -> Target:
        return Target(name, order, tuple((label, order.index(label)) for label in labels), text)

    positive = [class_named(each, in_order(labels)) for each in config.data.positive]
    if positive and (len(labels) > 2 or len(positive) > 1 or None in positive):
        raise InputError(
            f"data.positive must name one of two classes, and y has {listing(labels)}."
        )
    return in_order(labels[::-1] if positive == [0] else labels)


def frame_dataset(
    frame: pd.DataFrame, columns: Mapping[str, np.ndarray], target: Target, config: Config
) -> Dataset:
    """Read a frame as a run reads its table. ``columns`` are those that came beside it, by role."""
    if (sizes := np.bincount(columns["target"])).min() < 2:
        rarest = target.classes[sizes.argmin()]
        raise InputError(f"Class {rarest!r} has 1 row. Merge it with another class or remove it.")
    table = Table.of(frame, "X", config.data)
    if table.find(target.name) and target.name == config.data.target:
        raise InputError(f"X holds the outcome, {target.name!r}. Remove that column.")
    # A frame's index is no feature, but it may name the customers.
    levels = [name for name in frame.index.names if isinstance(name, str) and not table.find(name)]
    indexed = table.frame.assign(**{it: frame.index.get_level_values(it) for it in levels})
    apart = make_config(config, {"data.drop": [*config.data.drop, *levels]})
    whole, numbered, settings = _beside(replace(table, frame=indexed), columns, target, apart)
    found = make_dataset(whole, settings, target=numbered, keep_tables=True)
    added = whole.frame.columns.difference(table.frame.columns)
    own = {role: getattr(config.data, role) for role in columns if role != "target"}
    return replace(
        found,
        target=target,
        roles=replace(found.roles, **own),
        profile=tuple(each for each in found.profile if each.name not in added),
        tables=(replace(table, frame=found.tables[0].frame.drop(columns=added)),),
    )


def array_dataset(
    values: Floats, columns: Mapping[str, np.ndarray], target: Target, config: Config
) -> Dataset:
    """Take an array's columns as the numbers ``x0``, ``x1`` and so on, all of them features."""
    check_evaluation(target, config)
    schema = Schema(tuple(Column(f"x{at}", "number") for at in range(values.shape[1])))
    table, numbered, config = _beside(Table(schema.frame_of(values), "X"), columns, target, config)
    cases = read_cases(table, numbered, config)
    values = values[cases.table.frame.index]
    repeats = examine_cases(cases, dict(zip(schema.columns, values.T, strict=True)), config)
    return Dataset(
        schema,
        target,
        values,
        cases.outcomes,
        cases.weights,
        repeats.groups,
        cases.times,
        gap=cases.clock.gap if cases.clock else 0,
        breakdown=read_breakdown(cases, config, repeats.groups),
        origin="X",
        notes=(*filter(None, [repeats.note]), *cases.table.notes),
        tables=(cases.table,),
        min_cases=config.data.min_cases,
    )


def _beside(
    table: Table, columns: Mapping[str, np.ndarray], target: Target, config: Config
) -> tuple[Table, Target, Config]:
    """Add a column for each role under a name that is free, and name it in the settings.

    The outcomes go in as numbers, so that no label of y is taken for a blank or for another.
    """
    wanted = {"target": target.name, "weight": "sample_weight", "group": "groups"}
    taken, names = {name_key(name) for name in table.frame.columns}, {}
    for role in columns:
        numbered = (f"{wanted[role]} {at}" if at else wanted[role] for at in count())
        names[role] = next(name for name in numbered if name_key(name) not in taken)
        taken.add(name_key(names[role]))
    replaced = [name for role in columns if (name := getattr(config.data, role))]
    settings: dict[str, Any] = {f"data.{role}": name for role, name in names.items()}
    settings |= {"data.drop": [*config.data.drop, *filter(table.find, replaced)]}
    numbers = tuple((str(code), code) for code in range(len(target.classes)))
    return (
        replace(table, frame=table.frame.assign(**{names[role]: columns[role] for role in names})),
        replace(target, name=names["target"], labels=numbers),
        make_config(config, settings | {"split.folds": 2, "split.test_size": 0}),
    )


def stratified_split(dataset: Dataset, config: Config) -> Split:
    """Split as the config says, with no more folds than the rarest class has rows."""
    sizes, folds = np.bincount(dataset.outcomes), config.split.folds
    if sizes.min() < folds:
        rarest = dataset.target.classes[sizes.argmin()]
        shortage = f"Class {rarest!r} has {counted(sizes.min(), 'row')}"
        if sizes.min() < 2:
            raise InputError(f"{shortage}. Merge it with another class or remove it.")
        warnings.warn(f"{shortage}, so there are only that many folds.", stacklevel=3)
    fewer = config.split.model_copy(update={"folds": int(min(folds, sizes.min()))})
    return split_rows(dataset, fewer, config.seed)


def given_split(dataset: Dataset, splits: Iterable[Fold], used: Flags) -> Split:
    """Take a splitter's folds, which count all rows of X, for the ``used`` ones."""
    places = np.cumsum(used) - 1
    folds = tuple(
        (places[fitted][used[fitted]], places[scored][used[scored]]) for fitted, scored in splits
    )
    split = Split(np.arange(len(dataset)), np.arange(0), folds)
    if len(folds) < 2 or np.bincount(split.scored).max() > 1:
        raise InputError("cv must give at least two splits, and hold no row out twice.")
    if any(breaks_rule(dataset, fold) for fold in folds):
        raise InputError(
            "cv scores rows by a model of the same customers, or of outcomes that were still open. "
            "Give cv as a number, or a splitter such as GroupKFold with `groups`. If all rows are "
            "independent, give `groups=range(len(X))`."
        )
    return checked_split(dataset, split)
