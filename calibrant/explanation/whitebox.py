"""What a tree or a linear model says in its own terms, before calibration."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calibrant.explanation.equation import equation
from calibrant.models.encoding import (
    AS_IS,
    BLANK,
    EQUALS,
    LEVEL,
    LOG,
    LOOKUP,
    RAMP,
    SCALED,
    Encoder,
)
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Additive, Trees

_RULE_DEPTH = 3


def whitebox_tables(model: CalibratedModel) -> dict[str, pd.DataFrame]:
    """Tabulate a tree's top rules, a linear model's equation or a blend's weights."""
    scorer = model.scorer
    if isinstance(scorer, Trees) and scorer.link == "probability" and len(scorer.roots) == 1:
        shares = [f"share_{label}" for label in model.target.classes[-len(scorer.bias) :]]
        rules = pd.DataFrame(_rules(model, scorer, 0, []), columns=["rule", "rows", *shares])
        return {"tree_rules": rules.sort_values(shares[0], ascending=False)}
    if isinstance(scorer, Additive) and not scorer.quadratic.any():
        return {"coefficients": equation(model, scorer)}
    if weights := model.provenance.shares:
        return {"blend_weights": pd.DataFrame(weights.items(), columns=["member", "weight"])}
    return {}


def _rules(
    model: CalibratedModel, tree: Trees, node: int, way: list[str]
) -> Iterator[tuple[object, ...]]:
    feature = tree.features[node]
    if feature < 0 or len(way) == _RULE_DEPTH:
        yield " and ".join(way) or "all rows", int(tree.sizes[node]), *tree.leaves[node]
        return
    if tree.encoder.operations[feature] in (AS_IS, LEVEL):
        sides = _sides_on_column(model, tree, node)
    else:
        sides = _sides(model, tree.encoder, feature, float(tree.thresholds[node]))
    for child, side in zip(tree.children[node], sides, strict=True):
        yield from _rules(model, tree, child, [*way, side])


def _sides_on_column(model: CalibratedModel, tree: Trees, node: int) -> tuple[str, str]:
    """Say what holds on each side of a converted tree's split."""
    column = model.schema.columns[tree.encoder.columns[tree.features[node]]]
    if tree.set_of[node] < 0:
        cut = column.text(float(tree.thresholds[node]))
        return f"{column.name} <= {cut}", f"{column.name} > {cut}"
    right = tree.sets[tree.set_of[node], : len(column.levels)]
    levels = " or ".join(np.array(column.levels)[right]) or "missing"
    return f"{column.name} is not {levels}", f"{column.name} is {levels}"


def _sides(
    model: CalibratedModel, encoder: Encoder, feature: int, threshold: float
) -> tuple[str, str]:
    """Say what holds at most and above a feature's threshold."""
    column = model.schema.columns[encoder.columns[feature]]
    operation, a, b = encoder.operations[feature], encoder.a[feature], encoder.b[feature]
    if operation in (EQUALS, BLANK):
        value = column.text(a if operation == EQUALS else np.nan)
        return f"{column.name} is not {value}", f"{column.name} is {value}"
    if column.kind == "boolean":
        return f"{column.name} is {column.levels[0]}", f"{column.name} is {column.levels[1]}"
    if operation == SCALED:
        name, cut = column.name, column.text(threshold * b + a)
    elif operation == LOG:
        name, cut = f"the scaled logarithm of {column.name}", f"{threshold:.2f}"
    elif operation == RAMP:
        name, cut = (
            f"{column.name} from {column.text(a)} to {column.text(a + b)}",
            f"{threshold:.2f}",
        )
    elif operation == LOOKUP:
        name, cut = f"the scaled outcome rate of {column.name}'s level", f"{threshold:.2f}"
    else:
        name, cut = (
            f"the {a:.0f}-day {'cosine' if b else 'sine'} of {column.name}",
            f"{threshold:.2f}",
        )
    return f"{name} <= {cut}", f"{name} > {cut}"
