"""A stored model settles most of what a command needs to know of a new table."""

from dataclasses import replace
from typing import Any

import pandas as pd

from calibrant.arrays import Floats
from calibrant.config import Config
from calibrant.config.evaluation import EvaluationConfig
from calibrant.data.breakdown import MAX_SUBGROUPS
from calibrant.data.table import Table
from calibrant.data.target import Target
from calibrant.errors import InputError, listing
from calibrant.models.model import CalibratedModel


def inherited_settings(model: CalibratedModel, table: Table) -> dict[str, Any]:
    """Give the model's own settings, as far as the table has the columns that they name.

    A few groups, such as one new hospital, are what is being judged, and so are not inherited.
    """
    made, schema = model.provenance, model.schema
    roles = {"id": schema.id, "time": schema.time, "weight": made.weight, "group": made.group}
    roles = {role: name for role, name in roles.items() if name and table.find(name)}
    if "group" in roles and table[str(made.group)].nunique() <= MAX_SUBGROUPS:
        del roles["group"]
    settings: dict[str, Any] = {f"data.{role}": name for role, name in roles.items()}
    settings["data.target"] = model.target.name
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

    The model keeps a sample of its training rows. How often those that occur once in it should
    recur follows from how many occur twice (Good and Turing).
    """
    sample, new = (
        pd.util.hash_pandas_object(pd.DataFrame(each), index=False)
        for each in (model.background.sample, values)
    )
    counts = sample.value_counts()
    found = counts.index[counts == 1].isin(new).sum()
    by_chance = 2 * ((counts == 2).sum() + 3) * len(new) / len(sample)
    if found <= 2 * by_chance + 3:
        return []
    return [f"At least {found:,} of these rows were in the model's training, which flatters it."]
