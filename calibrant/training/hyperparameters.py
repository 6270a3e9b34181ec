"""Hyperparameters that name the user's classes or columns.

An estimator is fitted on numbered classes and features, which its user should never have to know.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Ints
from calibrant.columns.cells import cell_text
from calibrant.columns.target import Target
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, listing
from calibrant.models.libraries import booster_of
from calibrant.own_models.classes import class_named

CATEGORICAL = ("categorical_features", "categorical_feature", "cat_features")
"""Each of these lists the columns that are categories, for scikit-learn, LightGBM or CatBoost."""
_WEIGHTS, _SHARES = ("class_weight", "class_weights"), ("priors", "class_prior")
_OF_CLASSES = (*_WEIGHTS, *_SHARES, "sampling_strategy")
_GRIDS = ("param_grid", "param_distributions")
_INTERACTIONS = ("interaction_cst", "interaction_constraints")
_LIBRARY_DEFAULTS: dict[str | None, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "xgboost": {"enable_categorical": True},
    "catboost": {
        "verbose": False,
        "thread_count": 1,
        "allow_writing_files": False,
        "max_ctr_complexity": 1,  # Splits on combinations of categories cannot be converted.
    },
}
_ALIASES = {
    "verbose": ("verbose", "verbosity", "silent", "logging_level"),
    "random_seed": ("random_seed", "random_state"),
    "thread_count": ("thread_count",),
    "max_ctr_complexity": ("max_ctr_complexity",),
}
"""A default gives way if the user has set any of these."""


def unset_defaults(estimator: Any, seed: int) -> dict[str, Any]:
    """Give the settings that make a fit quiet, seeded and single-threaded, where none is set."""
    settings, library = estimator.get_params(), booster_of(estimator)
    wanted = {key: seed for key in settings if key.rpartition("__")[2] == "random_state"}
    if "n_jobs" in settings and not type(estimator).__module__.startswith("sklearn."):
        wanted["n_jobs"] = 1
    unset = {key: value for key, value in wanted.items() if settings[key] is None}
    if library == "catboost":
        unset["random_seed"] = seed
    unset |= _LIBRARY_DEFAULTS.get(library, {})
    return {
        key: value
        for key, value in unset.items()
        if all(settings.get(alias) is None for alias in _ALIASES.get(key, ()))
    }


def is_listed(value: Any) -> bool:
    """Tell a list of columns from a word such as "auto"."""
    return isinstance(value, list | tuple | set | np.ndarray | pd.Index)


def listed_columns(value: Any, dataset: Dataset, setting: str) -> list[int]:
    """Find the columns that a setting lists: by name or, if none is left out, by position."""
    listed = np.array(list(value), object).tolist()
    if all(isinstance(each, str) for each in listed):
        return [dataset.schema.position(name, setting) for name in listed]
    if absent := [each.name for each in dataset.profile if each.role == "left out"]:
        raise InputError(
            f"{setting} lists columns by position, but Calibrant leaves out {listing(absent)}. "
            "List them by name."
        )
    try:
        return np.arange(len(dataset.schema.columns))[listed].tolist()
    except IndexError:
        raise InputError(f"{setting} must list some of {listing(dataset.schema.names)}.") from None


def with_numbers(estimator: Any, dataset: Dataset, columns: Ints, place: str) -> Any:
    """Put numbers for the names in an estimator's settings. ``columns`` has each feature's."""
    numbered: dict[str, Any] = {}
    for key, value in estimator.get_params().items():
        last, setting = key.rpartition("__")[2], f"{place}.{key}"
        if last in _OF_CLASSES and isinstance(value, Mapping):
            numbered[key] = _by_class(last, value, dataset.target, setting)
        elif last == "class_weights" and is_listed(value):
            numbered[key] = _in_sorted_order(value, dataset.target, setting)
        elif last in _GRIDS:
            grids = [value] if isinstance(value, Mapping) else value
            numbered[key] = [_grid(each, dataset.target, setting) for each in grids]
        elif key in _INTERACTIONS and is_listed(value):
            groups = [listed_columns(each, dataset, setting) for each in value]
            features = [np.flatnonzero(np.isin(columns, each)).tolist() for each in groups]
            numbered[key] = json.dumps(features) if booster_of(estimator) == "xgboost" else features
    return estimator.set_params(**numbered)


def _grid(grid: Mapping[str, Any], target: Target, setting: str) -> dict[str, Any]:
    """Number the classes in the values that one of scikit-learn's own searches tries."""
    return dict(grid) | {
        key: [
            _by_class(last, each, target, setting) if isinstance(each, Mapping) else each
            for each in values
        ]
        for key, values in grid.items()
        if (last := key.rpartition("__")[2]) in _OF_CLASSES
    }


def _in_sorted_order(weights: Any, target: Target, setting: str) -> Any:
    """CatBoost takes a list in the order of the sorted classes, which need not be ours."""
    labels = [label for label, _ in target.labels]
    if len(labels) != len(weights):
        raise InputError(f"{setting} needs a weight for each of {listing(labels)}.")
    return _by_class("class_weights", dict(zip(labels, weights, strict=True)), target, setting)


def _by_class(key: str, given: Mapping[Any, Any], target: Target, setting: str) -> Any:
    """The user's names decide. Keys that are no names may still number the classes from 0."""
    codes, count = [class_named(label, target) for label in given], len(target.classes)
    if None in codes:
        numbers = {str(code): code for code in range(count)}
        codes = [numbers.get(cell_text(label)) for label in given]
    if None in codes or len(set(codes)) < len(codes) or (key in _SHARES and len(codes) < count):
        raise InputError(
            f"{setting} names {listing(given)}, but the classes are {listing(target.classes)}."
        )
    values = dict(zip(codes, given.values(), strict=True))
    if key in _SHARES:
        return [values[code] for code in range(count)]
    return dict.fromkeys(range(count), 1) | values if key in _WEIGHTS else values
