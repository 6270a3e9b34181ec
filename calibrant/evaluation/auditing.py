"""Judging probabilities that came from any model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrant.arrays import Floats, complete
from calibrant.config import Config, make_config
from calibrant.data import roles
from calibrant.data.cells import name_key
from calibrant.data.dataset import check_costs, rows_with_outcomes
from calibrant.data.numbers import read_numbers
from calibrant.data.table import Table
from calibrant.data.target import Target, find_target
from calibrant.errors import InputError, listing
from calibrant.evaluation.assessment import assess
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.comparison import Comparison, compare
from calibrant.evaluation.predictions import Predictions

_ROUNDING = 0.02


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found."""

    winner: str
    tied: list[str]
    reason: str
    warnings: list[str]
    metrics: dict[str, float]
    """The winner's."""
    leaderboard: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([self.reason, *self.warnings])


def audit(
    outcomes: ArrayLike,
    probabilities: ArrayLike | Mapping[str, ArrayLike],
    weights: ArrayLike | None = None,
    *,
    positive: object = None,
    groups: ArrayLike | None = None,
) -> Audit:
    """Say how well probabilities are calibrated, and how sure that is.

    ``probabilities`` are ``(rows,)`` for the positive class, or ``(rows, classes)`` in the sorted
    order of the classes, as ``predict_proba`` gives them. A dict or frame of several is compared.
    ``positive`` is by default the class that sorts last. Rows of one group may err together.

    >>> audit([1, 0, 0, 1], [0.9, 0.2, 0.4, 0.7]).metrics["brier"]
    0.075...
    """
    labels = pd.Series(np.asarray(outcomes).ravel())
    classes = np.unique(labels.dropna()).tolist()
    if positive is None and len(classes) == 2:
        positive = classes[1]
    columns: dict[str, Any] = {"outcome": labels, "weight": weights, "group": groups}
    forecasts = {}
    for name, given in _by_name(probabilities, len(classes) if positive is None else 0).items():
        matrix = np.asarray(given)
        if matrix.ndim == 2 and matrix.shape[1] == len(classes) and positive in classes:
            matrix = matrix[:, classes.index(positive)]
        parts = (
            [f"{name} of {label}" for label in classes]
            if matrix.squeeze().ndim == 2
            else [f"{name} "]
        )
        if matrix.size != len(labels) * len(parts):
            raise InputError(
                f"There are {len(labels):,} outcomes of {len(classes)} classes, "
                f"but {name!r} has the shape {matrix.shape}."
            )
        forecasts[name] = parts
        columns |= dict(zip(parts, matrix.reshape(len(labels), -1).T, strict=True))
    given_columns = {
        name: np.asarray(cells) for name, cells in columns.items() if cells is not None
    }
    if any(len(cells) != len(labels) for cells in given_columns.values()):
        raise InputError(f"There are {len(labels):,} outcomes, but not as many weights or groups.")
    named = {f"data.{role}": role for role in ("weight", "group") if role in given_columns}
    config = make_config(
        None, named | {"data.target": "outcome", "data.positive": _texts(positive)}
    )
    found, _, _ = audit_table(Table(pd.DataFrame(given_columns), "The input"), forecasts, config)
    metrics = found.winner.assessment.metrics()
    return Audit(
        found.winner.name, found.tied, found.reason, found.warnings, metrics, found.leaderboard()
    )


def _texts(positive: object) -> list[str]:
    return (
        [] if positive is None else [str(value) for value in np.ravel(np.array(positive, object))]
    )


def _by_name(probabilities: Any, classes: int) -> dict[str, Any]:
    """A frame holds several forecasts, unless it has one column for each of many classes."""
    several = isinstance(probabilities, pd.DataFrame) and probabilities.shape[1] != classes
    if several or isinstance(probabilities, Mapping):
        return {str(name): given for name, given in probabilities.items()}
    return {str(getattr(probabilities, "name", None) or "probability"): probabilities}


def audit_table(
    table: Table, forecasts: Mapping[str, Sequence[str]], config: Config
) -> tuple[Comparison[Contender], Target, tuple[str, ...]]:
    """Compare forecasts that each have one column, or one a class. Also gives the reading notes."""
    options = config.data
    target = find_target(table[options.target or ""], table.notation, options, fewest=1)
    check_costs(target, config)
    table, outcomes = rows_with_outcomes(table, target, options)
    if len(target.classes) > 2 and all(len(columns) == 1 for columns in forecasts.values()):
        forecasts = {"probability": [columns[0] for columns in forecasts.values()]}
    shared = roles.read_structure(table, config)
    contenders = []
    for name, columns in forecasts.items():
        predictions = Predictions(outcomes, _read_probabilities(table, columns, target), *shared)
        assessment = assess(predictions, target.classes, config.evaluation, config.seed)
        contenders.append(Contender(name, predictions, assessment))
    subgroups = roles.read_subgroups(table, config.evaluation.subgroups)
    return (
        compare(contenders, subgroups, config, list(_inverted(contenders, target))),
        target,
        table.notes,
    )


def _read_probabilities(table: Table, columns: Sequence[str], target: Target) -> Floats:
    if len(target.classes) > 2:
        columns = [_column_of(label, columns, target) for label in target.classes]
    matrix = np.column_stack([read_numbers(table[name], table.notation)[0] for name in columns])
    for name, numbers in zip(columns, matrix.T, strict=True):
        wanted = "a probability from 0 to 1 (or a percentage with its % sign)"
        roles.refuse_rows(table, name, ~((numbers >= 0) & (numbers <= 1)), wanted)
    if len(columns) > 1:
        wanted = "a probability that makes 1 with those of the other classes"
        roles.refuse_rows(table, columns[0], np.abs(matrix.sum(axis=1) - 1) > _ROUNDING, wanted)
    return complete(matrix)


def _column_of(label: str, columns: Sequence[str], target: Target) -> str:
    """The shortest name that ends in the class's, since ``p_VF`` also ends in ``F``."""
    named = [name for name in columns if name_key(name).endswith(name_key(label))]
    if not named or len(columns) != len(target.classes):
        raise InputError(
            f"Column {target.name!r} has the classes {listing(target.classes)}. Name the positive "
            "one, or give a probability for each class, in columns whose names end in the class's."
        )
    return min(named, key=len)


def _inverted(contenders: Sequence[Contender], target: Target) -> Iterator[str]:
    for contender in contenders:
        if len(target.classes) == 2 and contender.assessment.estimates["roc_auc"].high < 0.5:
            yield (
                f"{contender.name} is higher where the outcome is {target.classes[0]!r}. "
                f"If it is that class's probability, not that of {target.classes[1]!r}, "
                "set --positive."
            )
