"""Contenders in order, with the reason and what to watch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pandas as pd

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.evaluation.candidates import Candidate, Contender, metrics_of
from calibrant.evaluation.cautions import warn_of_data
from calibrant.evaluation.selection import choose
from calibrant.evaluation.subgroups import subgroup_table
from calibrant.evaluation.verdict import give_reason, warn_of_result

Entry = TypeVar("Entry", bound=Contender, covariant=True)


@dataclass(frozen=True, eq=False)
class Comparison(Generic[Entry]):
    ranked: Sequence[Entry]
    tied: list[str]
    reason: str
    warnings: list[str]
    subgroups: pd.DataFrame
    """Of the winner."""

    @property
    def winner(self) -> Entry:
        return self.ranked[0]

    def leaderboard(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"rank": rank, "name": each.name, "calibrated": each.assessment.calibrated}
            | {"tied": each.name in self.tied}
            | metrics_of(each)
            for rank, each in enumerate(self.ranked, 1)
        )

    def summary(self) -> dict[str, Any]:
        """The part of the JSON that `run` and `audit` share."""
        candidates = [
            {
                "name": each.name,
                "run_id": None,
                "rank": rank,
                "calibrated": each.assessment.calibrated,
                "metrics": {"rank": rank} | metrics_of(each),
            }
            for rank, each in enumerate(self.ranked, 1)
        ]
        return finite(
            {
                "winner": self.winner.name,
                "tied": self.tied,
                "reason": self.reason,
                "warnings": self.warnings,
                "candidates": candidates,
                "subgroups": self.subgroups.to_dict("records"),
            }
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
    subgroups: pd.DataFrame,
    config: Config,
    warnings: Sequence[str] = (),
) -> Comparison[Entry]:
    by_name = {contender.name: contender for contender in contenders}
    choice = choose({name: contender.assessment for name, contender in by_name.items()})
    ranked = [by_name[name] for name in choice.ranked]
    table = subgroup_table(ranked[0].predictions, subgroups, config.evaluation, config.seed)
    cautions = [*warn_of_result(ranked, table), *warnings]
    return Comparison(ranked, choice.tied, give_reason(ranked, choice.tied), cautions, table)


def compare_candidates(
    candidates: Sequence[Candidate],
    dataset: Dataset,
    split: Split,
    config: Config,
    warnings: Sequence[str] = (),
) -> Comparison[Candidate]:
    subgroups = (
        dataset.subgroups.iloc[split.scored] if config.evaluation.subgroups else dataset.subgroups
    )
    return compare(
        candidates, subgroups, config, [*warnings, *warn_of_data(dataset, split, config)]
    )
