"""Judging probabilities that came from any model."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from calibrant.arrays import Floats, complete
from calibrant.config import Config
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
                "name it as the positive one."
            )
