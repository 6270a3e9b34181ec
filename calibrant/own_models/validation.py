"""A trained model judged on a new table, as an audit judges a column."""

from dataclasses import replace
from typing import Any, NamedTuple

from calibrant.arrays import complete
from calibrant.config import Config
from calibrant.data.cases import read_cases
from calibrant.data.reader import read_table
from calibrant.errors import InputError
from calibrant.evaluation.audit import held_out_contender, judge_cases
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.models.model import CalibratedModel
from calibrant.own_models.adoption import adopt_models
from calibrant.own_models.recalibration import (
    Configured,
    inherited_settings,
    inherited_target,
    recalibration,
    seen_in_training,
)


class Validation(NamedTuple):
    """This is what a validation found, with the notes that a user should see and its settings."""

    comparison: Comparison[Contender]
    notes: tuple[str, ...]
    config: Config


def validate_model(trained: Any, configured: Configured) -> Validation:
    """Judge a Calibrant model, or a fitted estimator that is the config's one model."""
    if isinstance(trained, CalibratedModel):
        return _stored(trained, configured)
    return _estimator(trained, configured)


def _stored(model: CalibratedModel, configured: Configured) -> Validation:
    """A Calibrant model needs no row of either class, and brings its figures from training."""
    options = configured({"data.columns": list(model.schema.headings)}).data
    table = read_table(options, model.schema.names).read_like(model.schema.notation)
    config = configured(inherited_settings(model, table, configured))
    target = inherited_target(model, table, config)
    cases = read_cases(table, target, config)
    reading = model.schema.read(cases.table).checked(table.origin)
    cases = replace(cases, table=replace(cases.table, notes=(*cases.table.notes, *reading.notes)))
    given = {model.name: model.probabilities(reading.values)}
    found, notes = judge_cases(given, cases, target, config, settled=model.schema.names)
    warnings = [*seen_in_training(model, reading.values), *found.warnings]
    found = replace(found, warnings=warnings, training=held_out_contender(model, config))
    return Validation(found, notes, config)


def _estimator(estimator: Any, configured: Configured) -> Validation:
    config, (name,) = configured({}), configured({}).models
    settled, dataset = recalibration(estimator, configured)
    dataset, scorers = adopt_models(settled, dataset, {name: estimator})
    if scorers[name].link == "margin":
        raise InputError("The model gives margins, not probabilities. `recalibrate` adds those.")
    table = replace(dataset.tables[0], notes=dataset.notes)
    given = {name: complete(scorers[name].scores(dataset.values[: len(table)]))}
    cases = dataset.cases_of(table)
    return Validation(*judge_cases(given, cases, dataset.target, config), config)
