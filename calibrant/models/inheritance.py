"""A stored model settles most of what a command needs to know of a new table."""

from dataclasses import replace
from typing import Any

from calibrant.config import Config
from calibrant.config.evaluation import EvaluationConfig
from calibrant.data.breakdown import MAX_SUBGROUPS
from calibrant.data.table import Table
from calibrant.data.target import Target
from calibrant.errors import InputError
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
    return replace(model.target, name=table.require(name))
