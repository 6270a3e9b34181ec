"""The names in a policy, matched to a model's columns, values and classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..columns.schema import Column, Schema
from ..columns.target import NO_OUTCOME, Target
from ..config import Policy
from ..errors import InputError, suggestion
from ..models.model import CalibratedModel

Rule = TypeVar("Rule")


def with_policy(model: CalibratedModel, given: Policy) -> CalibratedModel:
    """Give the model with the rules that are set in ``given`` in place of its own."""
    policy = given.over(model.policy)
    check_policy(policy, model.schema, model.target)
    return replace(model, policy=policy)


def check_policy(policy: Policy, schema: Schema, target: Target) -> None:
    """Refuse a policy that names a column, a value or a class that the model lacks."""
    by_position(policy.reason_codes, schema, "explain.reason_codes")
    if policy.adverse_class is not None:
        adverse_class(policy, schema, target)
    for position, allowed in by_position(policy.mutable, schema, "explain.mutable").items():
        column = schema.columns[position]
        if column.kind == "text":
            raise InputError(
                f"explain.mutable: {column.name!r} is text, which a what-if does not rewrite. "
                "Remove it there, or make it a category in data.kinds."
            )
        if isinstance(allowed, list):
            listed_values(allowed, column, schema)
        elif allowed != "any" and column.kind == "category":
            raise InputError(
                f"explain.mutable: {column.name!r} is a category, so it cannot be {allowed}. "
                "Write any, or list the values that are allowed."
            )


def by_position(rules: Mapping[str, Rule], schema: Schema, setting: str) -> dict[int, Rule]:
    """Key each rule by the position of the column that it names."""
    return {schema.position(name, setting): rule for name, rule in rules.items()}


def listed_values(texts: Sequence[str], column: Column, schema: Schema) -> Floats:
    """Read the values that ``explain.mutable`` lists for a column."""
    values, unknown = column.read(pd.Series(texts, dtype="str", name=column.name), schema.notation)
    if (wrong := unknown | ~np.isfinite(values)).any():
        text = texts[int(wrong.argmax())]
        hint = suggestion(text, column.levels) if column.is_discrete else f"List {column.kind}s."
        raise InputError(f"explain.mutable: {column.name!r} cannot be {text!r}. {hint}")
    return values


def adverse_class(policy: Policy, schema: Schema, target: Target) -> int:
    """Give the position of the class that adverse reasons are about."""
    if (named := policy.adverse_class) is None:
        if len(target.classes) == 2:
            return 1
        raise InputError(
            f"The model has {len(target.classes)} classes, so name the one that is the risk in "
            f"explain.adverse_class. {suggestion('', target.classes)}"
        )
    if named in target.classes:
        return target.classes.index(named)
    (found,), _ = target.read(pd.Series([named]), schema.notation)
    if found == NO_OUTCOME:
        raise InputError(
            f"explain.adverse_class is {named!r}, which is not a class. "
            f"{suggestion(named, target.classes)}"
        )
    return int(found)
