"""Trained models judged on a new table, and a run's winner against the champion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.arrays import Flags, Floats, Ints, complete
from calibrant.columns.cells import name_key
from calibrant.columns.target import Target
from calibrant.config import Config
from calibrant.data.cases import Cases, read_cases
from calibrant.data.dataset import Dataset
from calibrant.data.reader import read_table
from calibrant.data.splits import Split
from calibrant.errors import InputError, counted, listing
from calibrant.evaluation.assessment import assess
from calibrant.evaluation.audit import held_out_contender, judge_cases
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.changes import Answers, describe_change, duel
from calibrant.evaluation.cohorts import column_shifts
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.summary import Duel
from calibrant.models.model import CalibratedModel
from calibrant.own_models.adoption import adopt_models
from calibrant.own_models.recalibration import (
    Configured,
    inherited_settings,
    inherited_target,
    recalibration,
    seen_in_training,
)

FEWEST_EVENTS = 10
"""Two models are compared on no fewer rows than this outside the commonest class."""


class Validation(NamedTuple):
    """What a validation found, with the notes that a user should see and its settings."""

    comparison: Comparison[Contender]
    notes: tuple[str, ...]
    config: Config


class _Scored(NamedTuple):
    """A table's cases as one model reads them, and its answers."""

    cases: Cases
    target: Target
    config: Config
    answers: Answers

    def take(self, rows: Ints) -> "_Scored":
        return self._replace(cases=self.cases.take(rows), answers=self.answers.take(rows))


def validate_model(trained: Any, configured: Configured) -> Validation:
    """Judge a Calibrant model, or a fitted estimator that is the config's one model."""
    scored = _score(trained, configured)
    name = trained.name if scored.answers.model else next(iter(scored.config.models))
    return _judge({name: scored})


def validate_models(models: Mapping[str, tuple[Any, Configured]]) -> Validation:
    """Judge models on the same rows, and say what each would change in the first one's place."""
    scored = {name: _score(*each) for name, each in models.items()}
    _check_same_cases(scored)
    (first, old), *others = scored.items()
    seen = np.zeros(len(old.cases.outcomes), bool)
    for answers in (each.answers for each in scored.values()):
        if answers.model and seen_in_training(answers.model, answers.values):
            seen |= answers.model.seen_rows(answers.values)
    is_fair = not seen.any() or _suffice(old.cases.outcomes[~seen])
    notes = []
    if seen.any() and is_fair:
        scored = {name: each.take(np.flatnonzero(~seen)) for name, each in scored.items()}
        notes.append(f"Set aside {counted(seen.sum(), 'row')} that a model was trained on.")
    found = _judge(scored, notes)
    by_name, old = {each.name: each for each in found.comparison.ranked}, scored[first]
    changes = []
    for name, _ in others:
        verdict = duel(by_name[first], by_name[name], among=len(others))
        if not is_fair:
            verdict = Duel.undecided(first, name, "nearly all of the rows were in training")
        both = old.answers, scored[name].answers
        changes.append(describe_change(verdict, *both, old.cases, old.target, old.config))
    return found._replace(comparison=replace(found.comparison, changes=changes))


def _score(trained: Any, configured: Configured) -> _Scored:
    if isinstance(trained, CalibratedModel):
        return _score_stored(trained, configured)
    config, (name,) = configured({}), configured({}).models
    settled, dataset = recalibration(trained, configured, fits=False)
    dataset, scorers = adopt_models(settled, dataset, {name: trained})
    if scorers[name].link == "margin":
        raise InputError("The model gives margins, not probabilities. `recalibrate` adds those.")
    table = replace(dataset.tables[0], notes=dataset.notes)
    values = dataset.values[: len(table)]
    answers = Answers(values, complete(scorers[name].scores(values)))
    return _Scored(dataset.cases_of(table), dataset.target, config, answers)


def _score_stored(model: CalibratedModel, configured: Configured) -> _Scored:
    """A Calibrant model brings its classes and roles, so the table needs no row of either class."""
    options = configured({"data.columns": list(model.schema.headings)}).data
    table = read_table(options, model.schema.names).read_like(model.schema.notation)
    config = configured(inherited_settings(model, table, configured))
    target = inherited_target(model, table, config)
    cases = read_cases(table, target, config)
    reading = model.schema.read(cases.table).checked(table.origin)
    cases = replace(cases, table=replace(cases.table, notes=(*cases.table.notes, *reading.notes)))
    answers = Answers(reading.values, model.probabilities(reading.values), model)
    return _Scored(cases, target, config, answers)


def _check_same_cases(scored: Mapping[str, _Scored]) -> None:
    (first, old), *others = scored.items()
    for name, new in others:
        if new.target.classes != old.target.classes:
            raise InputError(
                f"{first} has the classes {listing(old.target.classes)}, but {name} has "
                f"{listing(new.target.classes)}. Validate each by itself."
            )
        same_rows = new.cases.table.frame.index.equals(old.cases.table.frame.index)
        if not same_rows or (new.cases.outcomes != old.cases.outcomes).any():
            raise InputError(
                f"{first} and {name} read other outcomes from this table. Give both the same "
                "with --target, --positive and --horizon, or validate each by itself."
            )


def _judge(scored: Mapping[str, _Scored], notes: Sequence[str] = ()) -> Validation:
    """Rank the models by the first one's settings, and set the winner beside its training."""
    cases, target, config, _ = next(iter(scored.values()))
    read = [note for each in scored.values() for note in each.cases.table.notes]
    cases = replace(cases, table=replace(cases.table, notes=(*read, *notes)))
    stored = {name: it.answers.model for name, it in scored.items() if it.answers.model}
    given = {name: each.answers.probabilities for name, each in scored.items()}
    settled = [column for model in stored.values() for column in model.schema.names]
    found, notes = judge_cases(given, cases, target, config, settled=settled)
    warnings = [
        f"{name}: " * (len(scored) > 1) + warning
        for name, model in stored.items()
        for warning in seen_in_training(model, scored[name].answers.values)
    ]
    found = replace(found, warnings=[*warnings, *found.warnings])
    if model := stored.get(found.winner.name):
        cohort = column_shifts(model, scored[found.winner.name].answers.values, cases.weights)
        training = held_out_contender(model, config)
        whose = f"{found.winner.name}, " * (len(scored) > 1)
        found = replace(
            found, training=replace(training, name=whose + training.name), cohort=cohort
        )
    return Validation(found, notes, config)


def against_champion(
    champion: CalibratedModel,
    name: str,
    winner: Candidate,
    dataset: Dataset,
    split: Split,
    config: Config,
) -> Duel:
    """Compare a run's winner with the champion, on held-out rows that the champion has not seen.

    The dataset must have kept its tables, which the champion reads in its own way.
    """
    try:
        probabilities, seen = _champions_answers(champion, winner.model, dataset)
    except InputError as error:
        return Duel.undecided(name, winner.name, str(error))
    rows = np.concatenate([split.scored, split.test if winner.test else split.test[:0]])
    held_out = [winner.predictions, *([winner.test.predictions] if winner.test else [])]
    unseen = ~_with_their_groups(seen, dataset)[rows]
    ours = Predictions.joined(held_out).take(unseen)
    if not _suffice(ours.outcomes):
        left = f"only {counted(len(ours), 'row')}" if len(ours) else "no rows"
        return Duel.undecided(name, winner.name, f"there are {left} that neither has seen")
    theirs = replace(ours, probabilities=probabilities[rows[unseen]])
    old, new = (
        Contender(
            who, each, assess(each, dataset.target.classes, config.evaluation, config.seed), None
        )
        for who, each in ((name, theirs), (winner.name, ours))
    )
    return duel(old, new)


def _champions_answers(
    champion: CalibratedModel, winner: CalibratedModel, dataset: Dataset
) -> tuple[Floats, Flags]:
    """Give the champion's probabilities of all rows, and flag those that it was trained on."""
    ours, theirs = (
        (name_key(each.target.name), each.target.classes, each.roles.horizon)
        for each in (winner, champion)
    )
    if ours != theirs:
        raise InputError("the champion predicts another outcome")
    made = champion.provenance
    # Formats 1 and 2 knew only a sample of their rows.
    if (
        champion.fingerprints is None
        or made.repeated_share is None
        or made.base_settings.came_trained
    ):
        raise InputError("it is not known which rows the champion was trained on")
    probabilities, seen = [], list[Any]()
    for table in dataset.tables:
        reading = champion.schema.read(table.read_like(champion.schema.notation))
        values = reading.checked(table.origin).values
        probabilities.append(champion.probabilities(values))
        seen.append(champion.seen_rows(values))
    return np.concatenate(probabilities), np.concatenate(seen)


def _with_their_groups(seen: Flags, dataset: Dataset) -> Flags:
    """Add the rest of each seen row's group or, where groups may return, the next horizon of it."""
    if (groups := dataset.groups) is None:
        return seen
    times = dataset.times if dataset.groups_may_return else None
    times = np.zeros(len(seen)) if times is None else times
    latest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(latest, groups[seen], times[seen])
    return times <= latest[groups] + dataset.gap


def _suffice(outcomes: Ints) -> bool:
    return len(outcomes) - np.bincount(outcomes, minlength=1).max() >= FEWEST_EVENTS
