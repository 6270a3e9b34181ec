"""The usual job with one trained model, which settles most settings for its new table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.columns.cases import CaseRoles
from calibrant.columns.cells import cell_text, is_text
from calibrant.columns.table import Table
from calibrant.columns.target import Target, find_target
from calibrant.config import Config, make_config
from calibrant.config.evaluation import EvaluationConfig
from calibrant.data.breakdown import MAX_SUBGROUPS
from calibrant.data.cases import Cases, read_cases
from calibrant.data.dataset import Dataset, fewest_class_rows, make_dataset, read_test_table
from calibrant.data.reader import read_table
from calibrant.data.roles import named_columns
from calibrant.errors import InputError, counted, listing
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers.estimator import link_of
from calibrant.own_models.classes import labels_of, with_absent
from calibrant.own_models.declared import column_names

Configured = Callable[[dict[str, Any]], Config]
"""A function that gives the user's settings over the defaults that it is passed."""


def inherited_settings(
    model: CalibratedModel, table: Table, configured: Configured
) -> dict[str, Any]:
    """Give the model's own settings, as far as the table has the columns that they name."""
    made, schema = model.provenance, model.schema
    settings = _inherited_roles(model.roles, table, configured)
    settings["data.target"] = model.target.name
    settings["evaluation.capacity"] = made.capacity
    settings["data.columns"] = list(schema.headings)
    settings["evaluation.subgroups"] = [
        each
        for each in made.subgroups
        if all(map(table.find, EvaluationConfig(subgroups=[each]).columns))
    ]
    if (threshold := model.threshold) is not None:  # It stores no more of its costs than this.
        ratio = round(1 / threshold - 1, 10)
        settings["evaluation.costs"] = {"false_positive": 1, "false_negative": ratio}
    return settings


def _inherited_roles(roles: CaseRoles, table: Table, configured: Configured) -> dict[str, Any]:
    """Give the roles as settings, and refuse a table without a column that the outcomes rest on.

    A few groups, such as one new hospital, are what is being judged, and so are not inherited.
    """
    needed = {"weight": roles.weight, "follow_up": roles.follow_up}
    needed |= {"time": roles.time} if roles.horizon and not roles.follow_up else {}
    optional = {"id": roles.id, "time": roles.time}
    group = roles.group if roles.group != roles.id else None
    if group and table.find(group) and table[group].nunique() > MAX_SUBGROUPS:
        optional["group"] = group
    named = {role: name for role, name in optional.items() if name and table.find(name)} | needed
    settings = {f"data.{role}": name for role, name in named.items() if name}
    options = configured(settings).data
    for role, name in needed.items():
        if name and getattr(options, role) == name and not table.find(name):
            raise InputError(
                f"The model was trained with data.{role}, and {table.origin} has no column "
                f"{name!r}. Name this table's with `--set data.{role}=COLUMN`, or give "
                f"`--set data.{role}=null` if its outcomes are right as they stand."
            )
    timed = roles.horizon and (options.time or options.follow_up)
    return settings | ({"data.horizon": roles.horizon} if timed else {})


def inherited_target(model: CalibratedModel, table: Table, config: Config) -> Target:
    """Give the model's classes, in the column that has the outcome in this table."""
    name = config.data.target or model.target.name
    if name != "last" and table.find(name) is None and name == model.target.name:
        raise InputError(f"{table.origin} has no column {name!r}. Name the outcome with --target.")
    classes = model.target.classes
    named, _ = model.target.read(pd.Series(config.data.positive, dtype="str"), table.notation)
    if (named == 0).any() or (len(named) and len(classes) > 2):
        raise InputError(
            f"The model's classes are {listing(classes)}, and data.positive cannot change them."
        )
    return replace(model.target, name=table.require(name))


def seen_in_training(model: CalibratedModel, values: Floats) -> list[str]:
    """Warn if more of these ``(rows, columns)`` values were in training than chance explains.

    A new row equals a training row about as often as one training row equals another, which is at
    most twice the share that repeat an earlier one (Good and Turing).
    """
    if (seen := model.seen_rows(values)) is None:
        return []
    if (repeated := model.provenance.repeated_share) is None:
        repeated = pd.DataFrame(values).duplicated().mean()
    by_chance = (2 * repeated + 3 / model.provenance.training_rows) * len(values)
    if seen.sum() <= by_chance + 3 * np.sqrt(by_chance) + 1:
        return []
    return [f"{seen.sum():,} of these rows were in the model's training, which flatters it."]


EVENTS_FOR_A_SLOPE = 25
"""With fewer rows of the rarest class, a fitted slope is mostly noise."""
EVENTS_FOR_A_TEST = 200
"""From this many, there are enough for isotonic regression, a test set and folds in time."""


def recalibration(
    trained: Any, configured: Configured, fits: bool = True
) -> tuple[Config, Dataset]:
    """Settle the settings, and read the table. ``trained`` is the model, or None for its scores.

    Unless a calibrator ``fits`` to the rows, they may lack some of the model's classes.
    """
    if isinstance(trained, CalibratedModel):
        table, target, defaults = _as_in_training(trained, configured)
    else:
        table, target, defaults = _afresh(configured({}), trained)
    if trained is None:  # A score's only reason is itself.
        defaults["explain.candidates"] = "none"
    cases = read_cases(table, target, configured(defaults))
    events = _rarest(target, cases) if fits else EVENTS_FOR_A_SLOPE
    if events < EVENTS_FOR_A_TEST and not configured(defaults).data.horizon:
        defaults.pop("data.time", None)
    margins = not isinstance(trained, CalibratedModel | None) and link_of(trained) == "margin"
    config = configured(defaults | _for_size(events, margins))
    unused = _unused(trained, table, config)
    config = make_config(config, {"data.drop": [*config.data.drop, *unused]})
    dataset = make_dataset(table, config, read_test_table(table, config), target, fits=fits)
    if events < EVENTS_FOR_A_SLOPE and config.calibrators == ["raw", "intercept"]:
        note = (
            f"The rarest class has {counted(events, 'row')}, so only an intercept is fitted "
            "(calibrators decides)."
        )
        dataset = replace(dataset, notes=(note, *dataset.notes))
    return config, dataset


def _afresh(config: Config, trained: Any) -> tuple[Table, Target, dict[str, Any]]:
    table, options = read_table(config.data), config.data
    if options.target is None:
        raise InputError("Name the outcome with --target.")
    cells = table[options.target]
    named = [label for each in config.models.values() for label in each.classes]
    every = with_absent(
        cells, [] if trained is None else named or labels_of(trained), table.notation
    )
    target = find_target(every, table.notation, options, fewest_class_rows(config))
    return table, replace(target, is_text=table.typed and is_text(cells)), {}


def _as_in_training(
    model: CalibratedModel, configured: Configured
) -> tuple[Table, Target, dict[str, Any]]:
    """Take the kinds and classes from the model, since a small table can mislead about both."""
    options = configured({"data.columns": list(model.schema.headings)}).data
    table = read_table(options, model.schema.names).read_like(model.schema.notation)
    settings = inherited_settings(model, table, configured)
    target = inherited_target(model, table, configured(settings))
    policy = model.policy.model_dump(exclude_defaults=True)
    settings |= {f"explain.{key}": value for key, value in policy.items()}
    kinds = {each.name: each.kind for each in model.schema.columns if table.find(each.name)}
    settings |= {"data.kinds": kinds, "monotone": model.provenance.monotone}
    if len(target.classes) == 2:
        cells = table[target.name].drop_duplicates()
        positive = cells[target.read(cells, table.notation)[0] == 1]
        settings["data.positive"] = sorted(map(cell_text, positive))
    return table, target, settings


def _rarest(target: Target, cases: Cases) -> int:
    sizes = np.bincount(cases.outcomes, minlength=len(target.classes))
    if sizes.min() < 2:
        raise InputError(
            f"Class {target.classes[sizes.argmin()]!r} has {counted(sizes.min(), 'row')} in "
            f"{cases.table.origin}, and each needs at least 2. Add rows."
        )
    return int(sizes.min())


def _for_size(events: int, margins: bool) -> dict[str, Any]:
    calibrators = ["raw", "intercept"]
    calibrators += ["platt", "matrix"] * (events >= EVENTS_FOR_A_SLOPE or margins)
    if events >= EVENTS_FOR_A_TEST:
        return {"calibrators": [*calibrators, "isotonic"]}
    return {"calibrators": calibrators, "split.test_size": 0, "split.folds": min(5, events)}


def _unused(trained: Any, table: Table, config: Config) -> list[str]:
    """List the columns that a model does not take, so that the new one does not ask for them."""
    if trained is None:
        return []
    names = trained.schema.names if isinstance(trained, CalibratedModel) else column_names(trained)
    roles = map(table.require, [*named_columns(config.data).values(), *config.data.drop])
    kept = {*map(table.find, names or table.frame.columns), *roles}
    return [name for name in table.frame.columns if name not in kept]
