"""Recalibrating is the usual job with one trained model, and defaults that suit its table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.config import Config, make_config
from calibrant.data.dataset import Dataset, make_dataset
from calibrant.data.reading import read_table
from calibrant.data.roles import named_columns
from calibrant.data.table import Table
from calibrant.data.target import Target, find_target
from calibrant.errors import InputError, counted
from calibrant.models.adoption.declared import column_names
from calibrant.models.inheritance import inherited_settings, inherited_target
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers.estimator import link_of

EVENTS_FOR_A_SLOPE = 25
"""With fewer rows of the rarest class, a fitted slope is mostly noise."""
EVENTS_FOR_A_TEST = 200
"""From this many, there are enough for isotonic regression, a test set and folds in time."""


def recalibration(
    trained: Any, configured: Callable[[dict[str, Any]], Config]
) -> tuple[Config, Dataset]:
    """Settle the settings, and read the table. ``trained`` is the model, or None for its scores.

    ``configured`` gives the user's settings over the defaults that it is passed.
    """
    stored = trained if isinstance(trained, CalibratedModel) else None
    defaults: dict[str, Any] = {"data.columns": list(stored.schema.headings)} if stored else {}
    table = read_table(configured(defaults).data, stored.schema.names if stored else ())
    if stored:
        table = table.read_like(stored.schema.notation)
        defaults |= _as_in_training(stored, table)
    config = configured(defaults)
    if config.data.target is None:
        raise InputError("Name the outcome with --target.")
    inherits = stored is not None and config.data.positive == defaults["data.positive"]
    if stored and inherits:
        target = inherited_target(stored, table, config)
    else:
        target = find_target(table[config.data.target], table.notation, config.data, fewest=2)
    events = _rarest(target, table)
    if events < EVENTS_FOR_A_TEST:
        defaults.pop("data.time", None)
    only_margins = trained is not None and not stored and link_of(trained) == "margin"
    config = configured(defaults := defaults | _for_size(events, only_margins))
    unused = _unused(trained, table, config)
    config = make_config(config, {"data.drop": [*config.data.drop, *unused]})
    test = None
    if path := config.data.test_path:
        test = read_table(config.data.model_copy(update={"path": path}), list(table.frame.columns))
    dataset = make_dataset(table, config, test, target if inherits else None)
    if events < EVENTS_FOR_A_SLOPE and config.calibrators == ["raw", "intercept"]:
        note = f"The rarest class has {counted(events, 'row')}, so only an intercept is fitted."
        dataset = replace(dataset, notes=(note, *dataset.notes))
    return config, dataset


def _as_in_training(model: CalibratedModel, table: Table) -> dict[str, Any]:
    """A small table can mislead about a column's kind, and about which class is positive."""
    settings, target = inherited_settings(model, table), model.target
    positive = [label for label, code in target.labels if code == 1 and len(target.classes) == 2]
    kinds = {each.name: each.kind for each in model.schema.columns if table.find(each.name)}
    policy = model.policy.model_dump(exclude_defaults=True)
    settings |= {f"explain.{key}": value for key, value in policy.items()}
    return settings | {"data.positive": positive, "data.kinds": kinds}


def _rarest(target: Target, table: Table) -> int:
    outcomes, _ = target.read(table[target.name], table.notation)
    return int(np.bincount(outcomes[outcomes >= 0], minlength=len(target.classes)).min())


def _for_size(events: int, only_margins: bool) -> dict[str, Any]:
    calibrators = ["raw", "intercept"]
    calibrators += ["platt", "matrix"] * (events >= EVENTS_FOR_A_SLOPE or only_margins)
    if events >= EVENTS_FOR_A_TEST:
        return {"calibrators": [*calibrators, "isotonic"]}
    return {"calibrators": calibrators, "split.test_size": 0, "split.folds": min(5, max(2, events))}


def _unused(trained: Any, table: Table, config: Config) -> list[str]:
    """List the columns that a model does not take, so that the new one does not ask for them."""
    if trained is None:
        return []
    names = trained.schema.names if isinstance(trained, CalibratedModel) else column_names(trained)
    roles = map(table.require, [*named_columns(config.data).values(), *config.data.drop])
    kept = {*map(table.find, names or table.frame.columns), *roles}
    return [name for name in table.frame.columns if name not in kept]
