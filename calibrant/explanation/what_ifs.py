"""What-ifs: the smallest few changes that would take a row across its threshold, in words."""

from typing import Any

import numpy as np

from calibrant.arrays import Floats
from calibrant.data.schema import Column
from calibrant.errors import InputError, listing
from calibrant.explanation.mutable import MutableColumn, Plausibility, cell_of
from calibrant.explanation.search import MOST_CHANGES, Search
from calibrant.formatting import joined
from calibrant.models.model import CalibratedModel
from calibrant.models.policy import by_position
from calibrant.results import Result


class WhatIf(Result):
    """This is one way to another prediction."""

    changes: dict[str, Any]
    """Each changed column's new value."""
    probability: float
    """That of the class which the row's explanation is about, after the changes."""
    prediction: Any
    plausible: bool
    """Whether no new value is extreme, and each occurs in training beside the row's others."""
    text: str


class WhatIfs(Result):
    """These are a row's what-ifs, best first, and the best in words or why there is none."""

    what_if: list[WhatIf]
    what_if_text: str


class WhatIfFinder:
    """This finds the what-ifs of one model's rows, within its policy."""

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
        """Search a row's plausible changes and, if none crosses, the others."""
        for plausibility in (self._plausibility, None):
            search = Search(self._model, row, own_class, self._mutable, plausibility)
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
        outcome = self._outcome(*self._model.probabilities(np.array([row, nearest])))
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
