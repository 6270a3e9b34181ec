"""This assesses the champion on tonight's outcomes, and ranks it among its old rivals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from calibrant.evaluation.assessment import Assessment, assess
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.selection import choose
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.checks.labelled import Labelled
from calibrant.monitoring.history.records import rescored
from calibrant.monitoring.watch import Watch


@dataclass(frozen=True, eq=False)
class Ranking:
    """A ranking holds the candidates of the champion's comparison, best first, the champion too."""

    assessments: Mapping[str, Assessment] = field(default_factory=dict)
    notes: Sequence[str] = ()


def _assessed(predictions: Predictions, watch: Watch) -> Assessment:
    """Assess predictions as a run or an audit does."""
    config = watch.config
    return assess(predictions, watch.model.target.classes, config.evaluation, config.seed)


def assess_champion(watch: Watch, labelled: Labelled) -> Assessment | None:
    """Assess what the champion said of the rows whose outcomes are new, if there are enough."""
    return None if labelled.records is None else _assessed(labelled.predictions(watch), watch)


def rank_candidates(
    watch: Watch,
    labelled: Labelled,
    own: Assessment | None,
    rivals: Mapping[str, Callable[[], CalibratedModel]],
) -> Ranking:
    """Load and score each rival. One that fails is named, and left out."""
    records, champion, found, notes = labelled.records, watch.model.name, {}, []
    if own is None or records is None:
        return Ranking()
    for name in (name for name in rivals if name != champion):
        try:
            found[name] = _assessed(rescored(records, rivals[name]()), watch)
        except Exception as error:  # The champion's night matters more than any rival.
            notes.append(f"The candidate {name} could not be scored again. {error}")
    if not found:
        return Ranking(notes=notes)
    found[champion] = own
    choice = choose(found)
    notes.append(
        "The pick still holds among its candidates."
        if champion in (choice.ranked[0], *choice.tied)
        else f"On these outcomes {choice.ranked[0]} would be picked, not {champion}."
    )
    return Ranking({name: found[name] for name in choice.ranked}, notes)
