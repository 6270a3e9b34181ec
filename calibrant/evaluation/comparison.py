"""Contenders in order, with the reason and what to watch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pandas as pd

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.data.target import Target
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.cautions import warn_of_data
from calibrant.evaluation.selection import choose
from calibrant.evaluation.subgroups import subgroup_table
from calibrant.evaluation.summary import CandidateSummary, Summary
from calibrant.evaluation.verdict import give_reason, warn_of_result

Entry = TypeVar("Entry", bound=Contender, covariant=True)


@dataclass(frozen=True, eq=False)
class Comparison(Generic[Entry]):
    """A comparison holds contenders in order, with the reason and what to watch."""

    target: Target
    ranked: Sequence[Entry]
    tied: list[str]
    reason: str
    warnings: list[str]
    subgroups: pd.DataFrame
    """Of the winner."""
    notes: tuple[str, ...] = ()
    """How the table was read."""

    @property
    def winner(self) -> Entry:
        """Give the first of the ranking."""
        return self.ranked[0]

    def leaderboard(self) -> pd.DataFrame:
        """Tabulate every contender's metrics, best first."""
        return pd.DataFrame(
            {"rank": rank, "name": each.name, "calibrated": each.assessment.calibrated}
            | {"tied": each.name in self.tied}
            | each.metrics()
            for rank, each in enumerate(self.ranked, 1)
        )

    def summary(self) -> Summary:
        """Reduce the comparison to what is shown, without its rows and curves."""
        return Summary(
            winner=self.winner.name,
            tied=self.tied,
            reason=self.reason,
            warnings=self.warnings,
            candidates=[
                CandidateSummary(
                    name=each.name,
                    rank=rank,
                    calibrated=each.assessment.calibrated,
                    metrics={"rank": rank, **each.metrics()},
                )
                for rank, each in enumerate(self.ranked, 1)
            ],
            subgroups=self.subgroups.to_dict("records"),
            classes=list(self.target.classes),
            notes=list(self.notes),
        )


def finite(document: Any) -> Any:
    """With None for each NaN and infinity, which JSON lacks."""
    if isinstance(document, dict):
        return {key: finite(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [finite(value) for value in document]
    return None if isinstance(document, float) and not math.isfinite(document) else document


def compare(
    contenders: Sequence[Entry],
    target: Target,
    subgroups: pd.DataFrame,
    config: Config,
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Comparison[Entry]:
    """Rank contenders for the same rows. ``subgroups`` has each row's group in some columns."""
    by_name = {contender.name: contender for contender in contenders}
    choice = choose({name: contender.assessment for name, contender in by_name.items()})
    ranked = [by_name[name] for name in choice.ranked]
    table = subgroup_table(ranked[0].predictions, subgroups, config.evaluation, config.seed)
    cautions, reason = [*warn_of_result(ranked, table), *warnings], give_reason(ranked, choice.tied)
    return Comparison(
        target, ranked, choice.tied, reason, cautions, table, tuple(filter(None, notes))
    )


def compare_candidates(
    candidates: Sequence[Candidate],
    dataset: Dataset,
    split: Split,
    config: Config,
    warnings: Sequence[str] = (),
) -> Comparison[Candidate]:
    """Rank trained candidates, and warn of what in their table would mislead."""
    subgroups = (
        dataset.subgroups.iloc[split.scored] if config.evaluation.subgroups else dataset.subgroups
    )
    warnings = [*warnings, *warn_of_data(dataset, split, config)]
    notes = [dataset.read_as, *dataset.notes]
    return compare(candidates, dataset.target, subgroups, config, warnings, notes)
