"""The evaluation of probabilities that came from any model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibrant.arrays import SUM_ROUNDING, Flags, Floats, complete
from calibrant.columns.numbers import read_numbers
from calibrant.columns.table import Table
from calibrant.columns.target import Target, find_target, probability_columns
from calibrant.config import Config
from calibrant.data import roles
from calibrant.data.breakdown import Breakdown, read_breakdown, read_searched
from calibrant.data.cases import Cases, digest_of, examine_cases, read_cases
from calibrant.data.dataset import (
    check_evaluation,
    describe_base_rate,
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
    cases = read_cases(table, target, config)
    if len(target.classes) > 2:
        sources = {"probability": probability_columns(columns, target)}
    else:
        sources = {name: [name] for name in columns}
    given = {name: _read_probabilities(cases.table, names) for name, names in sources.items()}
    found, notes = judge_cases(given, cases, target, config, ignored=columns)
    command = ["audit", *(f"--probability={name}" for name in columns)]
    return replace(found, command=command), notes


def held_out_contender(model: CalibratedModel, config: Config) -> Contender:
    """Assess a stored model on the held-out rows that it keeps from its training."""
    kept = model.reference
    predictions = Predictions(kept.outcomes, kept.probabilities, None, kept.groups)
    luck = model.provenance.luck
    found = assess(predictions, model.target.classes, config.evaluation, config.seed, luck=luck)
    found = found.as_stored(result) if (result := model.provenance.result) else found
    return Contender("held out in training", predictions, found, None)


def judge_cases(
    probabilities: Mapping[str, Floats],
    cases: Cases,
    target: Target,
    config: Config,
    *,
    ignored: Collection[str] = (),
    settled: Collection[str] = (),
) -> tuple[Comparison[Contender], tuple[str, ...]]:
    """Compare ``(rows, classes)`` probabilities of a table's cases, and give the notes on them.

    The table's columns are searched for repeats and segments, except the ``ignored``, the dropped
    and those with a role. The ``settled`` ones are known to be features.
    """
    table, outcomes, weights = cases.table, cases.outcomes, cases.weights
    searched, unread = read_searched(table, config, [*ignored, target.name])
    repeats = examine_cases(cases, searched, config, settled=[*settled, *ignored, target.name])
    searched = {column: each for column, each in searched.items() if column.name != repeats.column}
    notes = [table.read_as, repeats.note or ""]
    if (base_rate := config.data.base_rate) is not None:
        notes.append(describe_base_rate(base_rate, target, outcomes, weights))
        weights = weights_at(base_rate, target, outcomes, weights)
    notes += [*table.notes, *unread * config.evaluation.segments]
    forecasts = {
        name: Predictions(outcomes, each, weights, repeats.groups, cases.times)
        for name, each in probabilities.items()
    }
    breakdown = replace(read_breakdown(cases, config, repeats.groups), searched=searched)
    found = evaluate(forecasts, target, config, breakdown, notes)
    found = replace(found, record={"Data": f"{table.origin}, digest {digest_of(table)}"})
    return found, tuple(note for note in found.notes if note != table.read_as)


def evaluate(
    forecasts: Mapping[str, Predictions],
    target: Target,
    config: Config,
    breakdown: Breakdown | None = None,
    notes: Sequence[str] = (),
) -> Comparison[Contender]:
    """Assess and rank forecasts of the same rows, and break the best one down."""
    check_evaluation(target, config)
    contenders = [
        Contender(name, each, assess(each, target.classes, config.evaluation, config.seed), None)
        for name, each in forecasts.items()
    ]
    notes = list(dict.fromkeys(notes))
    return compare(contenders, target, breakdown or Breakdown(), config, notes=notes)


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
