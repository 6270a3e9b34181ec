"""Judging probabilities that came from any model."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, complete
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
    table: Table, columns: Sequence[str], config: Config
) -> tuple[Comparison[Contender], tuple[str, ...]]:
    """Compare a table's columns of probabilities, and give the notes that a user should see.

    With more than two classes, the columns together are one forecast.
    """
    options = config.data
    target = find_target(table[options.target or ""], table.notation, options, fewest=1)
    check_costs(target, config)
    table, outcomes = rows_with_outcomes(table, target, options)
    if len(target.classes) > 2:
        sources = {"probability": [_column_of(label, columns, target) for label in target.classes]}
    else:
        sources = {name: [name] for name in columns}
    shared = roles.read_structure(table, config)
    forecasts = {
        name: Predictions(outcomes, _read_probabilities(table, names), *shared)
        for name, names in sources.items()
    }
    subgroups = roles.read_subgroups(table, config.evaluation.subgroups)
    notes = [table.read_as, *table.notes]
    return audit_predictions(forecasts, target, subgroups, config, notes), table.notes


def audit_predictions(
    forecasts: Mapping[str, Predictions],
    target: Target,
    subgroups: pd.DataFrame,
    config: Config,
    notes: Sequence[str] = (),
) -> Comparison[Contender]:
    """Assess and rank forecasts of the same rows."""
    contenders = [
        Contender(name, each, assess(each, target.classes, config.evaluation, config.seed), None)
        for name, each in forecasts.items()
    ]
    warnings = list(_inverted(contenders, target))
    return compare(contenders, target, subgroups, config, warnings, notes)


def probability_rules(matrix: Floats) -> Iterator[tuple[int, Flags, str]]:
    """Check ``(rows, outputs)``: give a column, its rows that break a rule, and the rule."""
    for column, numbers in enumerate(matrix.T):
        wanted = "a probability from 0 to 1 (or a percentage with its % sign)"
        yield column, ~((numbers >= 0) & (numbers <= 1)), wanted
    if matrix.shape[1] > 1:
        wanted = "a probability that makes 1 with those of the other classes"
        yield 0, np.abs(matrix.sum(axis=1) - 1) > _ROUNDING, wanted


def _read_probabilities(table: Table, columns: Sequence[str]) -> Floats:
    matrix = np.column_stack([read_numbers(table[name], table.notation)[0] for name in columns])
    for column, wrong, wanted in probability_rules(matrix):
        roles.refuse_rows(table, columns[column], wrong, wanted)
    return complete(matrix)


def _column_of(label: str, columns: Sequence[str], target: Target) -> str:
    """Find the shortest name that ends in the class's, since ``p_VF`` also ends in ``F``."""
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
