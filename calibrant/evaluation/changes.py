"""What would change if one model took another's place, judged on the same rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, sample_rows
from calibrant.columns.cells import as_text
from calibrant.columns.table import Table
from calibrant.columns.target import Target
from calibrant.config import Config
from calibrant.data.breakdown import read_subgroups
from calibrant.data.cases import Cases
from calibrant.errors import InputError, counted
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.selection import lead_of
from calibrant.evaluation.summary import Change, ChangedRow, Duel, GroupChange, Score, Switch
from calibrant.explanation.shapley import contributions
from calibrant.formatting import joined, significant
from calibrant.models.model import CalibratedModel

_EXPLAINED_ROWS = 200
_LEAST_SHARE = 0.03
_SCORES = {"brier": "Brier score", "log_loss": "log loss"}
_DEFAULT_GROUPINGS = 2


@dataclass(frozen=True, eq=False)
class Answers:
    """The values that a model read, its probabilities, and the model if it is Calibrant's."""

    values: Floats
    probabilities: Floats
    model: CalibratedModel | None = None

    @property
    def threshold(self) -> float:
        """Give the probability from which the positive one of two classes is named."""
        return (self.model.threshold if self.model else None) or 0.5

    @property
    def decisions(self) -> Ints:
        """Give the position of the class that `calibrant predict` would name for each row."""
        if self.model:
            return self.model.predicted_classes(self.probabilities)
        return self.probabilities.argmax(axis=1)

    def take(self, rows: Ints) -> "Answers":
        """Keep some rows."""
        return Answers(self.values[rows], self.probabilities[rows], self.model)


def duel(old: Contender, new: Contender, among: int = 1) -> Duel:
    """Say which of two is better on the same rows, allowing for ``among`` such comparisons.

    A clearly lower score decides, by a paired bootstrap. Between like scores, one that is
    miscalibrated loses, as in a run's own choice.
    """
    before, after = old.assessment, new.assessment
    is_finite = "log_loss" in before.resampled and "log_loss" in after.resampled
    score: Score = "log_loss" if before.is_rare and is_finite else "brier"
    gain, margin = lead_of(after, before, among, score)
    points = (gain > margin) - (gain < -margin) or after.passes - before.passes
    better = new.name if points > 0 else old.name if points < 0 else None
    opening = f"{better} is better on" if better else "Neither is shown to be better on"
    low, high = (f"{each / (before[score] or 1):+.1%}" for each in (-gain - margin, margin - gain))
    failed = [each.name for each in (old, new) if not each.assessment.passes]
    reason = (
        f"{opening} {counted(after.rows, 'row')}. The {_SCORES[score]}, where lower is better, is "
        f"{significant(before[score])} for {old.name} and {significant(after[score])} for "
        f"{new.name} (95% range of the change: {low} to {high})."
    )
    if failed:
        reason += f" There, {joined(failed)} {'are' if failed[1:] else 'is'} miscalibrated."
    return Duel(
        old=old.name,
        new=new.name,
        better=better,
        reason=reason,
        rows=after.rows,
        score=score,
        gain=gain,
        gain_low=gain - margin,
        gain_high=gain + margin,
    )


def describe_change(
    verdict: Duel, old: Answers, new: Answers, cases: Cases, target: Target, config: Config
) -> Change:
    """Find whose decision changes, in which groups, and which columns explain the moves.

    A row's move is that of the positive class or, of several, of the class that moves most.
    """
    table, classes = cases.table, target.classes
    gaps = new.probabilities - old.probabilities
    moved = np.ones(len(gaps), int) if len(classes) == 2 else np.abs(gaps).argmax(axis=1)
    everyone, id_ = np.arange(len(gaps)), config.data.id
    rows = pd.DataFrame(
        {
            "id": np.asarray(as_text(table[id_]) if id_ else (table.frame.index + 1).astype(str)),
            "old": np.take(classes, old.decisions),
            "new": np.take(classes, new.decisions),
            "outcome": np.take(classes, cases.outcomes),
            "event": np.take(classes, moved),
            "old_probability": old.probabilities[everyone, moved],
            "new_probability": new.probabilities[everyone, moved],
            "move": gaps[everyone, moved],
        }
    )
    changed = rows[rows["old"] != rows["new"]].sort_values("move", key=abs, ascending=False)
    columns = _shares_of_moves(old, new)
    return Change(
        **dict(verdict),
        thresholds=(old.threshold, new.threshold),
        mean_move=rows["move"].abs().mean(),
        switches=[
            Switch(
                old=before,
                new=after,
                rows=len(part),
                old_right=(part["outcome"] == before).sum(),
                new_right=(part["outcome"] == after).sum(),
            )
            for (before, after), part in changed.groupby(["old", "new"])
        ],
        groups=[
            GroupChange(
                column=name.strip(),
                group=group,
                rows=len(part),
                changed=(part["old"] != part["new"]).mean(),
                move=(part["move"] if len(classes) == 2 else part["move"].abs()).mean(),
            )
            for name, groups in _groupings(table, list(columns), config)
            for group, part in rows.groupby(groups.array, observed=True)
        ],
        columns=columns,
        changed_rows=[ChangedRow(**each) for each in changed.to_dict("records")],
    )


def _shares_of_moves(old: Answers, new: Answers) -> dict[str, float]:
    """Share the variance of the rows' moves among the columns, by the change in their SHAP values.

    A row's changes add up to its move less a constant, so all columns' shares add up to 1.
    """
    rows = sample_rows(len(old.probabilities), _EXPLAINED_ROWS)
    parts: dict[str, Floats] = {}
    for sign, each in ((-1, old), (1, new)):
        if each.model is None:
            return {}
        shapley = contributions(each.model, each.values[rows]).shapley
        for name, part in zip(each.model.schema.names, shapley.swapaxes(0, 1), strict=True):
            parts[name] = parts.get(name, 0) + sign * (part - part.mean(axis=0))
    moves = np.sum([*parts.values()], axis=0)
    if (variance := np.sum(moves**2)) < 1e-12:
        return {}
    shares = pd.Series({name: np.sum(part * moves) / variance for name, part in parts.items()})
    return shares[shares >= _LEAST_SHARE].sort_values(ascending=False).to_dict()


def _groupings(table: Table, columns: list[str], config: Config) -> Iterator[tuple[str, pd.Series]]:
    """Give the config's subgroups or, without any, those of the columns that explain the most."""
    for entry in config.evaluation.subgroups or columns[:_DEFAULT_GROUPINGS]:
        with suppress(InputError):  # A column that differs in every row, as text does, has none.
            yield from read_subgroups(table, [entry]).items()
