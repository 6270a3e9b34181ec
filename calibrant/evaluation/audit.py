"""The evaluation of probabilities that came from any model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibrant.arrays import SUM_ROUNDING, Flags, Floats, Ints, complete
from calibrant.columns.numbers import read_numbers
from calibrant.columns.table import Table
from calibrant.columns.target import Target, find_target, probability_columns
from calibrant.config import Config
from calibrant.data import roles
from calibrant.data.breakdown import Breakdown, read_breakdown, read_searched
from calibrant.data.dataset import (
    check_evaluation,
    describe_base_rate,
    rows_with_outcomes,
    weights_at,
)
from calibrant.evaluation.assessment import assess
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.comparison import Comparison, compare
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel


def audit_table(
    table: Table, columns: Sequence[str], config: Config
) -> tuple[Comparison[Contender], tuple[str, ...]]:
    """Compare a table's columns of probabilities, and give the notes that a user should see.

    With more than two classes, the columns together are one forecast.
    """
    options = config.data
    target = find_target(table[options.target or ""], table.notation, options, fewest=1)
    table, outcomes = rows_with_outcomes(table, target, options)
    if len(target.classes) > 2:
        sources = {"probability": probability_columns(columns, target)}
    else:
        sources = {name: [name] for name in columns}
    given = {name: _read_probabilities(table, names) for name, names in sources.items()}
    return judge_table(given, outcomes, target, table, config, ignored=columns)


def held_out_contender(model: CalibratedModel, config: Config) -> Contender:
    """Assess a stored model on the held-out rows that it keeps from its training."""
    kept = model.reference
    predictions = Predictions(kept.outcomes, kept.probabilities, None, kept.groups)
    found = assess(
        predictions, model.target.classes, config.evaluation, config.seed, out_of_fold=True
    )
    return Contender("in training", predictions, found, None)


def judge_table(
    probabilities: Mapping[str, Floats],
    outcomes: Ints,
    target: Target,
    table: Table,
    config: Config,
    ignored: Collection[str] = (),
) -> tuple[Comparison[Contender], tuple[str, ...]]:
    """Compare ``(rows, classes)`` probabilities of a table's rows, with the config's roles."""
    weights, groups, times = roles.read_structure(table, config)
    notes = [table.read_as]
    if (base_rate := config.data.base_rate) is not None:
        notes.append(describe_base_rate(base_rate, target, outcomes, weights))
        weights = weights_at(base_rate, target, outcomes, weights)
    forecasts = {
        name: Predictions(outcomes, each, weights, groups, times)
        for name, each in probabilities.items()
    }
    found = evaluate(forecasts, target, config, table, ignored=ignored, notes=notes)
    return found, tuple(note for note in found.notes if note != table.read_as)


def evaluate(
    forecasts: Mapping[str, Predictions],
    target: Target,
    config: Config,
    table: Table | None = None,
    *,
    ignored: Collection[str] = (),
    notes: Sequence[str] = (),
) -> Comparison[Contender]:
    """Assess and rank forecasts of the same rows, and break the best one down.

    ``table`` holds those rows. Subgroups and grades are read from it, and its columns are searched
    for segments, except the ``ignored``, the dropped and those with a role.
    """
    check_evaluation(target, config)
    breakdown, notes = Breakdown(), list(notes)
    if table is not None:
        breakdown = read_breakdown(table, config, next(iter(forecasts.values())).groups)
        notes += table.notes
    if table is not None and config.evaluation.segments:
        searched, unread = read_searched(table, config, [*ignored, target.name])
        breakdown, notes = replace(breakdown, searched=searched), notes + unread
    contenders = [
        Contender(name, each, assess(each, target.classes, config.evaluation, config.seed), None)
        for name, each in forecasts.items()
    ]
    return compare(contenders, target, breakdown, config, notes=list(dict.fromkeys(notes)))


def probability_rules(matrix: Floats) -> Iterator[tuple[int, Flags, str]]:
    """Check ``(rows, outputs)``: give a column, its rows that break a rule, and the rule."""
    for column, numbers in enumerate(matrix.T):
        wanted = "a probability from 0 to 1 (or a percentage with its % sign)"
        yield column, ~((numbers >= 0) & (numbers <= 1)), wanted
    if matrix.shape[1] > 1:
        wanted = "a probability that makes 1 with those of the other classes"
        yield 0, np.abs(matrix.sum(axis=1) - 1) > SUM_ROUNDING, wanted


def _read_probabilities(table: Table, columns: Sequence[str]) -> Floats:
    matrix = np.column_stack([read_numbers(table[name], table.notation)[0] for name in columns])
    for column, wrong, wanted in probability_rules(matrix):
        roles.refuse_rows(table, columns[column], wrong, wanted)
    return complete(matrix)
