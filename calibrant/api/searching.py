"""This module turns the arguments of a scikit-learn search into a config, a dataset and a split."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints
from calibrant.config import Config, ModelConfig, make_config
from calibrant.config.training import GIVEN
from calibrant.data.breakdown import read_breakdown
from calibrant.data.cells import cell_text, is_text
from calibrant.data.dataset import Dataset, check_evaluation, make_dataset
from calibrant.data.schema import Column, Schema
from calibrant.data.splitting import Fold, Split, checked_split, split_rows
from calibrant.data.table import Table
from calibrant.data.target import Target
from calibrant.errors import InputError, counted, listing
from calibrant.models.adoption.classes import class_named
from calibrant.models.libraries import has_classes, is_a, steps_of

_TRAINED = ("sklearn.FrozenEstimator", "calibrant.Model", "lightgbm.Booster", "xgboost.Booster")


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


def frame_dataset(frame: pd.DataFrame, outcomes: Ints, target: Target, config: Config) -> Dataset:
    """Read a frame as a run reads its table, with the roles and subgroups of the config."""
    if np.bincount(outcomes).min() < 2:
        rarest = target.classes[np.bincount(outcomes).argmin()]
        raise InputError(f"Class {rarest!r} has 1 row. Merge it with another class or remove it.")
    table = Table.of(frame, "X")
    if table.find(target.name) and target.name == config.data.target:
        raise InputError(f"X holds the outcome, {target.name!r}. Remove that column.")
    # The outcomes go in as numbers, so that no label of y is taken for a blank or for another.
    numbers = tuple((str(code), code) for code in range(len(target.classes)))
    name = next(name for at in count() if table.find(name := target.name + "'" * at) is None)
    settings = {"data.target": name, "split.folds": 2, "split.test_size": 0}
    found = make_dataset(
        replace(table, frame=table.frame.assign(**{name: outcomes})),
        make_config(config, settings),
        target=replace(target, name=name, labels=numbers),
    )
    profile = tuple(each for each in found.profile if each.name != name)
    return replace(found, target=target, profile=profile, tables=(table,))


def array_dataset(values: Floats, outcomes: Ints, target: Target, config: Config) -> Dataset:
    """Take an array's columns as the numbers ``x0``, ``x1`` and so on."""
    check_evaluation(target, config)
    schema = Schema(tuple(Column(f"x{at}", "number") for at in range(values.shape[1])))
    breakdown = read_breakdown(Table(schema.frame_of(values), "X"), config, None)
    return Dataset(schema, target, values, outcomes, breakdown=breakdown, origin="X")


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
    return checked_split(dataset, split)
