"""Contenders in order, with the reason and what to watch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

import numpy as np
import pandas as pd

from calibrant.columns.target import Target
from calibrant.config import Config
from calibrant.data.breakdown import Breakdown
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.evaluation.backtest import backtest, warn_of_periods
from calibrant.evaluation.candidates import Candidate, Contender, Entry
from calibrant.evaluation.costs import gains
from calibrant.evaluation.segments import find_segments
from calibrant.evaluation.selection import choose, standings_of
from calibrant.evaluation.sentences import give_reason
from calibrant.evaluation.subgroups import grade_table, subgroup_table
from calibrant.evaluation.summary import (
    CandidateSummary,
    Change,
    ColumnShift,
    Duel,
    Gain,
    Period,
    Score,
    Segment,
    Summary,
)
from calibrant.evaluation.warnings import warn_of_data, warn_of_parts, warn_of_result


@dataclass(frozen=True, eq=False)
class Comparison(Generic[Entry]):
    """Contenders in order, with the reason and what to watch."""

    target: Target
    ranked: Sequence[Entry]
    ranked_by: Score
    tied: list[str]
    simplest: str | None
    """The simplest of the winner and its ties, where they are trained candidates."""
    reason: str
    warnings: list[str]
    subgroups: pd.DataFrame
    segments: list[Segment]
    grades: pd.DataFrame
    """Subgroups, segments and grades are the winner's."""
    notes: tuple[str, ...] = ()
    """Notes on how the table was read."""
    margin: float | None = None
    training: Contender | None = None
    """Where a stored model is validated, this is how it did on held-out rows in training."""
    gains: Sequence[Gain] = ()
    """The winner's, where there are two classes."""
    backtest: Sequence[Period] = ()
    """The winner's, where the rows are in time."""
    champion: Duel | None = None
    changes: Sequence[Change] = ()
    cohort: Sequence[ColumnShift] = ()
    """See `Summary` for these three."""
    record: dict[str, str] = field(default_factory=dict)
    """What identifies the model and the data, for a report that is filed."""
    command: Sequence[str] = ("run",)
    """The command and arguments that give this result again, with its config."""

    @property
    def objection(self) -> str | None:
        """Say why the report advises against using the winner's probabilities, if it does."""
        found, test = self.winner.assessment, self.winner.test
        if found.judgement.too_few_groups and found.passes:
            return None
        if not found.informative:
            return "it does not clearly beat the base rate"
        if not found.passes:
            return "it is miscalibrated"
        return "it is miscalibrated on the test set" if test and not test.passes else None

    @property
    def winner(self) -> Entry:
        """Give the first of the ranking."""
        return self.ranked[0]

    def leaderboard(self) -> pd.DataFrame:
        """Tabulate every contender's metrics, best first."""
        return pd.DataFrame(
            {"rank": rank, "name": each.name, "verdict": each.assessment.verdict}
            | {"tied": each.name in self.tied}
            | each.metrics()
            for rank, each in enumerate(self.ranked, 1)
        )

    def summary(self) -> Summary:
        """Reduce the comparison to what is shown, without its rows and curves."""
        return Summary(
            winner=self.winner.name,
            ranked_by=self.ranked_by,
            tied=self.tied,
            simplest=self.simplest,
            margin=self.margin,
            reason=self.reason,
            warnings=self.warnings,
            candidates=[_line(each, rank) for rank, each in enumerate(self.ranked, 1)],
            training=_line(self.training, 0) if self.training else None,
            subgroups=finite(self.subgroups.to_dict("records")),
            segments=self.segments,
            grades=finite(self.grades.to_dict("records")),
            gains=list(self.gains),
            backtest=list(self.backtest),
            champion=self.champion,
            changes=list(self.changes),
            cohort=list(self.cohort),
            objection=self.objection,
            classes=list(self.target.classes),
            notes=list(self.notes),
        )


def _line(contender: Contender, rank: int) -> CandidateSummary:
    found = contender.assessment
    return CandidateSummary(
        name=contender.name,
        model=contender.base,
        rank=rank,
        verdict=found.verdict,
        events_needed=found.judgement.events_needed,
        metrics={"rank": rank, **contender.metrics()},
    )


def finite(document: Any) -> Any:
    """Give a document with None for each NaN and infinity, which JSON lacks."""
    if isinstance(document, dict):
        return {key: finite(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [finite(value) for value in document]
    return None if isinstance(document, float) and not math.isfinite(document) else document


def compare(
    contenders: Sequence[Entry],
    target: Target,
    breakdown: Breakdown,
    config: Config,
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
    table_rows: int | None = None,
    folds: Sequence[int] = (),
) -> Comparison[Entry]:
    """Rank contenders for the same rows, and break the winner's result down.

    ``table_rows`` is the size of the whole table, where those rows are a part of it. ``folds``
    are the sizes of the folds that scored them, each of which is a period of any backtest.
    """
    by_name = {contender.name: contender for contender in contenders}
    assessments = {name: contender.assessment for name, contender in by_name.items()}
    choice = choose(assessments, standings_of(contenders))
    ranked = [by_name[name] for name in choice.ranked]
    winner, classes, settings = ranked[0], target.classes, config.evaluation
    tied = [winner, *(by_name[name] for name in choice.tied)]
    level = [each for each in tied if isinstance(each, Candidate)]
    simplest = min(level, key=lambda each: each.complexity).name if level else None

    named, searched = breakdown.subgroups, breakdown.searched if settings.segments else {}
    if winner.assessment.judgement.too_few_groups:  # No half of them could confirm a segment.
        named, searched = breakdown.groups.assign(**named), {}
    subgroups = subgroup_table(winner.predictions, classes, named, config)
    segments = find_segments(winner.predictions, classes, searched, config.seed)
    cuts = settings.grades if isinstance(settings.grades, list) else breakdown.grades
    grades = grade_table(winner.predictions, cuts, settings.margin)
    found = [*warn_of_result(ranked, classes), *warn_of_parts(winner, segments, subgroups, grades)]
    parts = map(winner.predictions.take, np.split(np.arange(sum(folds)), np.cumsum(folds)[:-1]))
    tested = [winner.test.predictions] if winner.test else []
    periods = backtest(
        [*parts, *tested] if folds else [winner.predictions], breakdown.time, classes, config
    )
    found += warn_of_periods(periods, winner.name)
    return Comparison(
        target,
        ranked,
        choice.score,
        choice.tied,
        simplest,
        give_reason(ranked, choice.tied, simplest),
        [*found, *warnings],
        subgroups,
        segments,
        grades,
        tuple(filter(None, notes)),
        settings.margin,
        gains=gains(winner.predictions, table_rows, settings.capacity),
        backtest=periods,
    )


def compare_candidates(
    candidates: Sequence[Candidate],
    dataset: Dataset,
    split: Split,
    config: Config,
    warnings: Sequence[str] = (),
) -> Comparison[Candidate]:
    """Rank trained candidates, and warn of what in their table would mislead."""
    features = dict(zip(dataset.schema.columns, dataset.values.T, strict=True))
    breakdown = replace(dataset.breakdown, searched=features).take(split.scored)
    notes = [dataset.read_as, *dataset.notes]
    found = compare(
        candidates,
        dataset.target,
        breakdown,
        config,
        notes=notes,
        table_rows=len(dataset),
        folds=[len(scored) for _, scored in split.folds],
    )
    winner, subgroups, more = found.winner, found.subgroups, []
    if winner.assessment.judgement.too_few_groups and winner.test:
        groups = dataset.breakdown.take(split.test).groups
        tested = subgroup_table(winner.test.predictions, dataset.target.classes, groups, config)
        subgroups = pd.concat([subgroups, tested], ignore_index=True)
        more = list(warn_of_parts(winner, [], tested, found.grades[:0]))
    more += [*warnings, *warn_of_data(dataset, split, winner)]
    record = {"Data": f"{dataset.origin}, digest {dataset.digest}"}
    return replace(found, subgroups=subgroups, warnings=[*found.warnings, *more], record=record)
