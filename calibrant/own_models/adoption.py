"""A model that a team already has, as a base model for their table.

It may be a fitted estimator, a Calibrant model, or columns of logged scores. First the table's
schema is fitted to the columns that all such models take, and then each becomes a scorer.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import SUM_ROUNDING, modelled_classes
from calibrant.columns.schema import Column
from calibrant.columns.target import probability_columns
from calibrant.config import Config, ModelConfig
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted, listing
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Scorer, Scores, Wrapped
from calibrant.models.scorers.estimator import in_our_classes
from calibrant.own_models.classes import contradicted, other_classes, stored_classes
from calibrant.own_models.columns import (
    as_categories,
    as_written,
    column_of,
    find_columns,
    table_of,
    with_columns,
)
from calibrant.own_models.estimators import as_classifier
from calibrant.own_models.match import TOLERANCE, Adopted, Match
from calibrant.own_models.recalibration import seen_in_training


def adopt_models(
    config: Config, dataset: Dataset, given: Mapping[str, Any]
) -> tuple[Dataset, dict[str, Scorer]]:
    """Give the dataset with the columns that its trained models need, and those models by name.

    ``given`` holds each of the config's ``trained`` models, opened.
    """
    own = {name: each for name, each in config.models.items() if each.came_trained}
    opened = {
        name: as_classifier(given[name], _origin(name, each))
        for name, each in own.items()
        if each.trained
    }
    for name, settings in own.items():
        wanted = _wanted_columns(name, opened.get(name), settings, dataset)
        dataset = with_columns(dataset, wanted, config.data)
    adopted = {name: _adopt(name, opened.get(name), each, dataset) for name, each in own.items()}
    notes = [*dataset.notes, *(note for each in adopted.values() for note in each.notes)]
    refusals = dict.fromkeys(refusal for each in adopted.values() for refusal in each.refusals)
    schema = replace(dataset.schema, refusals=tuple(refusals))
    for table in dataset.tables[1:] if refusals else ():
        schema.read(table).checked(table.origin)
    dataset = replace(dataset, schema=schema, notes=tuple(dict.fromkeys(notes)))
    return dataset, {name: each.scorer for name, each in adopted.items()}


def _origin(name: str, settings: ModelConfig) -> str:
    path = Path(settings.trained or "")
    return path.name if path.is_file() else f"The model {name!r}"


def _wanted_columns(name: str, model: Any, settings: ModelConfig, dataset: Dataset) -> list[Column]:
    origin = _origin(name, settings)
    if settings.scores:
        names = find_columns(settings.scores, dataset, origin)
        return [Column(each, "number", is_probability=True) for each in names]
    if not isinstance(model, CalibratedModel):
        return Match(model, dataset, origin).wanted_columns()
    names = find_columns(model.schema.names, dataset, origin)
    return [
        (as_written if theirs.verbatim else as_categories)(
            column_of(ours, dataset), theirs.levels, dataset
        )
        if theirs.kind == "category"
        else replace(theirs, name=ours)
        for ours, theirs in zip(names, model.schema.columns, strict=True)
    ]


def _adopt(name: str, model: Any, settings: ModelConfig, dataset: Dataset) -> Adopted:
    origin = _origin(name, settings)
    if settings.scores:
        return Adopted(_logged(name, settings, dataset), [])
    if isinstance(model, CalibratedModel):
        return _stored(model, dataset, origin)
    setting = f"models.{name}.classes or --class"
    return Match(model, dataset, origin).adopted(settings.classes, setting)


def _logged(name: str, settings: ModelConfig, dataset: Dataset) -> Scores:
    names, target = find_columns(settings.scores, dataset, _origin(name, settings)), dataset.target
    outputs = modelled_classes(len(target.classes))
    if len(outputs) > 1:
        names = probability_columns(names, target)
    elif len(names) > 1:
        raise InputError(f"Give one column of scores, that of the class {target.classes[1]!r}.")
    positions = np.array([dataset.schema.names.index(each) for each in names])
    scores = dataset.values[:, positions]
    if len(names) > 1 and (wrong := np.abs(scores.sum(axis=1) - 1) > SUM_ROUNDING).any():
        raise InputError(f"{listing(names)} do not add up to 1 in {counted(wrong.sum(), 'row')}.")
    if contradicted(scores, dataset):
        raise InputError(
            f"The scores in {listing(names)} do not fit {listing(target.classes[-len(names) :])}, "
            "but another class. Name the class that they are for with --positive or data.positive."
        )
    rates = np.bincount(dataset.outcomes, dataset.weights)
    return Scores("probability", positions, rates[outputs] / rates.sum())


def _stored(model: CalibratedModel, dataset: Dataset, origin: str) -> Adopted:
    classes = stored_classes(model.target, dataset.target)
    if classes is None:
        remedy = "Set data.positive as it was in training."
        raise other_classes(origin, model.target.classes, dataset.target, remedy)
    scorer = Wrapped(
        "probability", (model.scorer,), dataset.schema, classes, model.schema, model.calibrator
    )
    table = table_of(dataset)
    reading = model.schema.read(table).checked(table.origin)
    own = in_our_classes(model.outputs(reading.values), classes, "probability")
    if (error := np.abs(scorer.scores(dataset.values[: len(table)]) - own).max()) > TOLERANCE:
        raise InputError(
            f"{origin} gives scores that differ from its own by {error:.2g}, since the table is "
            "read otherwise than in its training. See data.kinds and data.missing."
        )
    notes = [*seen_in_training(model, reading.values), *reading.notes]
    refusals = tuple((table.require(name), what) for name, what in model.schema.refusals)
    return Adopted(scorer, [f"{origin}: {note}" for note in notes], refusals)
