"""What-ifs: the smallest few changes that would take a row across its threshold, in words.

A *point* is a changed row: for each mutable column, the index of a value among its `Options`, in
which 0 is the row's own. A beam search adds one change at a time until some points cross, and each
of those is then drawn back towards the row for as long as it still crosses.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..columns.schema import Column
from ..errors import InputError, listing
from ..formatting import joined
from ..models.model import CalibratedModel
from ..results import Result
from .mutable import MutableColumn, Plausibility, cell_of
from .policy import by_position

MOST_CHANGES = 6
_ANSWERS = 3
_BEAM = 6
_FIRST_VALUES, _LATER_VALUES, _BEST_VALUES = 40, 5, 2
"""So many of a column's values are tried alone, beside other changes, and for doing best alone."""
_GRID_POINTS = 64
_STEPS_BACK = 12


class ChangeSearch:
    """A search belongs to one row. With a `Plausibility`, it passes over implausible points."""

    def __init__(
        self,
        model: CalibratedModel,
        row: Floats,
        own_class: int,
        mutable: Sequence[MutableColumn],
        plausibility: Plausibility | None,
    ) -> None:
        self._model, self._row, self._plausibility = model, row, plausibility
        self._positions = [each.position for each in mutable]
        self._options = [each.options(row[each.position]) for each in mutable]
        # With all columns' options in one sequence, a point's are found in one step.
        self._starts = np.cumsum([0, *(len(each.values) for each in self._options[:-1])])
        self._values = np.concatenate([each.values for each in self._options])
        self._distances = np.concatenate([each.distances for each in self._options])
        self._own_class = own_class
        self._origin = np.zeros(len(mutable), int)
        self._nearest = self._origin, -np.inf

    @property
    def nearest(self) -> Floats:
        """Give the changed row that came nearest to crossing."""
        return self._rows(self._nearest[0][None])[0]

    def run(self) -> Floats:
        """Give up to three ``(answers, columns)`` rows that cross, the fewest changes first."""
        if len(points := self._crossing_points()):
            points = self._drawn_back(self._on_grids(points))
        kept: list[Ints] = []
        for point in self._in_order(points):
            if not any(point[other > 0].all() for other in kept):
                kept.append(point)
        return self._rows(self._stacked(kept))

    def _crossing_points(self) -> Ints:
        """Give the nearest crossing point in each of the few best sets of columns.

        The search goes one change beyond the fewest that cross, for alternatives.
        """
        beam, found = self._origin[None], self._stacked([])
        moves = [self._spread(at, _FIRST_VALUES) for at in range(len(self._options))]
        for depth in range(min(MOST_CHANGES, len(moves) + 1)):
            had_one = len(found) > 0
            points = _not_beyond(_moved(beam, moves), found)
            points = points[self._plausible(points)]
            leads, crossed = self._scored(points)
            found = np.vstack([found, _first_of_each_set(self._in_order(points[crossed]))])
            if had_one or len(found) >= _ANSWERS:
                break
            ranked = points[np.argsort(-leads, kind="stable")]
            if depth == 0:
                moves = [self._later_moves(at, ranked) for at in range(len(moves))]
            beam = _first_of_each_set(_not_beyond(ranked, found))[:_BEAM]
        return found[:_ANSWERS]

    def _later_moves(self, at: int, ranked: Ints) -> Ints:
        best = ranked[ranked[:, at] > 0, at][:_BEST_VALUES]
        return np.union1d(best, self._spread(at, _LATER_VALUES))

    def _spread(self, at: int, count: int) -> Ints:
        """Pick options evenly from a column's lowest value to its highest."""
        by_value = np.argsort(self._options[at].values[1:]) + 1
        if len(by_value) <= count or self._model.schema.columns[self._positions[at]].is_discrete:
            return by_value if count == _FIRST_VALUES else by_value[:count]
        return by_value[_evenly(len(by_value), count)]

    def _on_grids(self, points: Ints) -> Ints:
        """Try other shares of the work among each point's columns, which the beam did not weigh."""
        grids = []
        for point in points:
            count = int(_GRID_POINTS ** (1 / np.count_nonzero(point)))
            axes = [
                np.union1d(_evenly(index, count) + 1, index) if index else [0] for index in point
            ]
            grids.append(self._stacked(list(product(*axes))))
        return self._best_of(points, grids)

    def _drawn_back(self, points: Ints) -> Ints:
        """Move one column of each point nearer to the row, until none can move."""
        points, moving = points.copy(), np.arange(len(points))
        while len(moving):
            nearer = [_moved(each[None], [*map(_below, each)]) for each in points[moving]]
            better = self._best_of(points[moving], nearer)
            moved = (better != points[moving]).any(axis=1)
            points[moving], moving = better, moving[moved]
        return points

    def _best_of(self, points: Ints, rivals: Sequence[Ints]) -> Ints:
        """Replace each point with the nearest of its rivals that crosses, all scored at once."""
        tried = np.vstack(rivals)
        owners = np.repeat(np.arange(len(points)), [len(each) for each in rivals])
        kept = np.flatnonzero(self._plausible(tried))
        kept = kept[self._scored(tried[kept])[1]]
        best = [
            self._in_order(np.vstack([point, tried[kept[owners[kept] == at]]]))[0]
            for at, point in enumerate(points)
        ]
        return self._stacked(best)

    def _plausible(self, points: Ints) -> Flags:
        if not self._plausibility:
            return np.ones(len(points), bool)
        return self._plausibility.holds(self._rows(points), self._row)

    def _scored(self, points: Ints) -> tuple[Floats, Flags]:
        """Give how far another class leads at each point, and which points cross."""
        model, scores = self._model, self._model.scorer.scores(self._rows(points))
        untied = model.untied(scores)
        leads = np.delete(untied, self._own_class, axis=1).max(axis=1) - untied[:, self._own_class]
        if len(leads) and leads.max() > self._nearest[1]:
            self._nearest = points[leads.argmax()], leads.max()
        predicted = model.predicted_classes(model.calibrator.probabilities(scores))
        return leads, predicted != self._own_class

    def _in_order(self, points: Ints) -> Ints:
        """Sort points by their number of changes, and then by their distance from the row."""
        distances = self._distances[points + self._starts].sum(axis=1)
        return points[np.lexsort((distances, np.count_nonzero(points, axis=1)))]

    def _rows(self, points: Ints) -> Floats:
        rows = self._row[None].repeat(len(points), axis=0)
        rows[:, self._positions] = self._values[points + self._starts]
        return rows

    def _stacked(self, points: Sequence[Sequence[int] | Ints]) -> Ints:
        return np.array(points, int).reshape(-1, len(self._options))


def _moved(points: Ints, moves: Sequence[Ints]) -> Ints:
    """Give all points that differ from one of these by a move of one column."""
    columns = np.repeat(np.arange(len(moves)), [len(each) for each in moves])
    moved = np.repeat(points[:, None], len(columns), axis=1)
    moved[:, np.arange(len(columns)), columns] = np.concatenate(moves)
    return moved.reshape(-1, len(moves))


@cache
def _evenly(size: int, count: int) -> Ints:
    """Pick evenly spaced indices below ``size``."""
    return np.linspace(0, size - 1, count).round().astype(int)


@cache
def _below(index: int) -> Ints:
    """Pick options that are nearer to the row than this one, most of them just below it."""
    steps = np.ceil(index ** np.linspace(0, 1, _STEPS_BACK if index else 0))
    return index - np.unique(np.minimum(steps, index)).astype(int)


def _not_beyond(points: Ints, found: Ints) -> Ints:
    """Drop the points that change all the columns of an answer, since those would do."""
    return points[((points == 0) @ (found > 0).T).all(axis=1)]


def _first_of_each_set(points: Ints) -> Ints:
    firsts: dict[bytes, int] = {}
    for at, changed in enumerate(points > 0):
        firsts.setdefault(changed.tobytes(), at)
    return points[list(firsts.values())]


class WhatIf(Result):
    """One way to another prediction."""

    changes: dict[str, Any]
    """Each changed column's new value."""
    probability: float
    """That of the class which the row's explanation is about, after the changes."""
    prediction: Any
    plausible: bool
    """Whether no new value is extreme, and each occurs in training beside the row's others."""
    text: str


class WhatIfs(Result):
    """A row's what-ifs, best first, and the best in words or why there is none."""

    what_if: list[WhatIf]
    what_if_text: str


class WhatIfFinder:
    """The search for the what-ifs of one model's rows, within its policy."""

    def __init__(self, model: CalibratedModel) -> None:
        if not model.policy.mutable:
            raise InputError(
                "A what-if changes only the columns in explain.mutable, and the model has none. "
                f"Name some of {listing(model.schema.names)} there. A served model has those that "
                "it was trained with; a command also takes --set, and Python mutable=."
            )
        allowed = by_position(model.policy.mutable, model.schema, "explain.mutable")
        self._model = model
        self._mutable = [MutableColumn(model, *each) for each in allowed.items()]
        self._plausibility = Plausibility(model, np.array(list(allowed)))

    def find(self, rows: Floats) -> list[WhatIfs]:
        """Give the what-ifs of each of the ``(rows, columns)`` values."""
        predicted = self._model.predicted_classes(self._model.probabilities(rows))
        return [*map(self._of_row, rows, predicted)]

    def _of_row(self, row: Floats, own_class: int) -> WhatIfs:
        """ChangeSearch a row's plausible changes and, if none crosses, the others."""
        for plausibility in (self._plausibility, None):
            search = ChangeSearch(self._model, row, own_class, self._mutable, plausibility)
            if answers := self._checked(row, search.run(), plausibility is not None):
                return WhatIfs(what_if=answers, what_if_text=answers[0].text)
        return WhatIfs(what_if=[], what_if_text=self._why_none(row, search.nearest))

    def _checked(self, row: Floats, changed: Floats, plausible: bool) -> list[WhatIf]:
        """Score changed rows as they would be served, and describe those that do cross."""
        probabilities = self._model.probabilities(np.vstack([row, changed]))
        predicted = self._model.predicted_classes(probabilities)
        return [
            self._described(row, changed[at - 1], probabilities[[0, at]], plausible)
            for at in np.flatnonzero(predicted != predicted[0]).tolist()
        ]

    def _described(
        self, row: Floats, changed: Floats, probabilities: Floats, plausible: bool
    ) -> WhatIf:
        """Word a change, given the ``(2, classes)`` probabilities before and after it."""
        model = self._model
        moved = ~((changed == row) | np.isnan(changed))
        changes = [(model.schema.columns[at], row[at], changed[at]) for at in np.flatnonzero(moved)]
        phrases = [
            f"{column.name} at {_spoken(column, new)} in place of {_spoken(column, old)}"
            for column, old, new in changes
        ]
        caution = "" if plausible else " Few training rows or none have such values."
        return WhatIf(
            changes={column.name: cell_of(column, new) for column, _, new in changes},
            probability=probabilities[1, _explained_class(probabilities[0])],
            prediction=model.decisions(probabilities).tolist()[1],
            plausible=plausible,
            text=f"With {joined(phrases)}, {self._outcome(*probabilities)}.{caution}",
        )

    def _why_none(self, row: Floats, nearest: Floats) -> str:
        names = [self._model.schema.names[each.position] for each in self._mutable]
        limit = f", up to {MOST_CHANGES} at once," if len(names) > MOST_CHANGES else ""
        outcome = self._outcome(*self._model.probabilities(np.vstack([row, nearest])))
        stuck = [
            f" {name} is missing, so it cannot rise or fall."
            for name, each in zip(names, self._mutable, strict=True)
            if each.is_directed and np.isnan(row[each.position])
        ]
        return (
            f"No allowed change of {listing(names)}{limit} was found that changes the prediction. "
            f"At the nearest, {outcome}.{''.join(stuck)}"
        )

    def _outcome(self, before: Floats, after: Floats) -> str:
        classes, threshold = self._model.target.classes, self._model.threshold
        own = _explained_class(before)
        if len(classes) > 2:
            rival = int(np.where(np.arange(len(classes)) == own, -1, after).argmax())
            theirs, ours = _told_apart(after[rival], after[own])
            return (
                f"the probability of {classes[rival]!r} is {theirs}, and of {classes[own]!r} {ours}"
            )
        share, limit = _told_apart(after[1], threshold or 0.5)
        side = "at" if share == limit else "below" if after[1] < (threshold or 0.5) else "above"
        whose = "your " if threshold else ""
        return f"the probability of {classes[1]!r} is {share}, {side} {whose}{limit}"


def _explained_class(probabilities: Floats) -> int:
    return 1 if len(probabilities) == 2 else int(probabilities.argmax())


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Write two shares as percentages, with as many decimals as it takes to see them differ."""
    for decimals in range(0 if min(first, second) >= 0.095 else 1, 7):
        one, other = (f"{round(100 * share, decimals):.9g}%" for share in (first, second))
        if one != other:
            break
    return one, other


def _spoken(column: Column, value: float) -> str:
    if column.kind == "number" and 1000 <= abs(column.numbers(np.array(value))) < 1e15:
        return f"{value:,.12g}"
    return column.text(value)
