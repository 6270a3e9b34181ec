"""The champion's metrics on tonight's outcomes, and its rank among the candidates that it beat."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from calibrant.errors import InputError
from calibrant.evaluation.assessment import Assessment, assess
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.selection import choose
from calibrant.evaluation.summary import CandidateSummary
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.checks.results import Findings, crashed
from calibrant.monitoring.history.records import predictions_of, rescored, served
from calibrant.monitoring.watch import Watch

Rivals = Mapping[str, Callable[[], CalibratedModel]]


@dataclass(eq=False)
class Ranking(Findings):
    """The champion's assessment, and all the candidates of its comparison, best first."""

    champion: Assessment | None = None
    candidates: list[CandidateSummary] = field(default_factory=list)


def assessed(predictions: Predictions, watch: Watch) -> Assessment:
    """Assess predictions as a run or an audit does."""
    config = watch.config
    return assess(predictions, watch.model.target.classes, config.evaluation, config.seed)


def rank_rivals(watch: Watch, records: pd.DataFrame, rivals: Rivals) -> Ranking:
    """Assess the champion and each rival on labelled records. One that is lost is named."""
    champion, own = (
        watch.model,
        assessed(predictions_of(records, served(records, watch.model)), watch),
    )
    found, assessments = Ranking(metrics=dict(own.metrics()), champion=own), {champion.name: own}
    if len(champion.target.classes) == 2:
        found.metrics["outcome_rate"] = own.base_rate
    for name in (name for name in rivals if name != champion.name):
        try:
            assessments[name] = assessed(rescored(records, rivals[name]()), watch)
        except InputError as error:
            found.notes.append(f"The candidate {name} could not be scored again. {error}")
        except Exception as error:
            found.checks = [crashed("rivals", error)]
    if len(assessments) > 1:
        choice = choose(assessments)
        found.metrics["rank"] = choice.ranked.index(champion.name) + 1
        for rank, name in enumerate(choice.ranked, 1):
            verdict, metrics = assessments[name].verdict, assessments[name].metrics()
            found.candidates += [
                CandidateSummary(name=name, rank=rank, verdict=verdict, metrics=metrics)
            ]
        found.notes.append(
            "The pick still holds among its candidates."
            if champion.name in (choice.ranked[0], *choice.tied)
            else f"On these outcomes {choice.ranked[0]} would be picked, not {champion.name}."
        )
    return found
