"""Judging arrays of probabilities, by laying them out as the table that the command would read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrant.config import make_config
from calibrant.data.cells import cell_text
from calibrant.data.table import Table
from calibrant.errors import InputError
from calibrant.evaluation.auditing import audit_table


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found."""

    winner: str
    tied: list[str]
    reason: str
    warnings: list[str]
    metrics: dict[str, float]
    """The winner's."""
    leaderboard: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([self.reason, *self.warnings])


def audit(
    outcomes: ArrayLike,
    probabilities: ArrayLike | Mapping[str, ArrayLike],
    weights: ArrayLike | None = None,
    *,
    positive: object = None,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Audit:
    """Say how well probabilities are calibrated, and how sure that is.

    ``probabilities`` are ``(rows,)`` for the positive class, or ``(rows, classes)`` as
    ``predict_proba`` gives them. A dict or frame of several is compared. ``classes`` is their
    order, such as a model's ``classes_``, and by default sorted. ``positive`` is by default the
    second of two. Rows of one group may err together.

    >>> audit([1, 0, 0, 1], [0.9, 0.2, 0.4, 0.7]).metrics["brier"]
    0.075...
    """
    labels = pd.Series(np.asarray(outcomes).ravel())
    order = (np.unique(labels.dropna()) if classes is None else np.asarray(classes)).tolist()
    if positive is None and len(order) == 2:
        positive = order[1]
    given = {"weight": weights, "group": groups}
    roles = {role: np.asarray(cells) for role, cells in given.items() if cells is not None}
    if any(len(cells) != len(labels) for cells in roles.values()):
        raise InputError(f"There are {len(labels):,} outcomes, but not as many weights or groups.")
    forecasts = {
        name: _columns(name, np.asarray(matrix), len(labels), order, positive)
        for name, matrix in _by_name(probabilities, order, positive).items()
    }
    frame = pd.concat([pd.DataFrame({"outcome": labels} | roles), *forecasts.values()], axis=1)
    settings = {"target": "outcome", "positive": _texts(positive)} | {role: role for role in roles}
    found, _, _ = audit_table(
        Table(frame, "The input"),
        {name: list(columns) for name, columns in forecasts.items()},
        make_config(None, {"data": settings}),
    )
    metrics = found.winner.assessment.metrics()
    return Audit(
        found.winner.name, found.tied, found.reason, found.warnings, metrics, found.leaderboard()
    )


def _columns(
    name: str, matrix: np.ndarray, rows: int, classes: list[Any], positive: object
) -> pd.DataFrame:
    """One forecast's columns. A space keeps its name apart from "outcome" and the roles."""
    if matrix.ndim == 2 and matrix.shape[1] == len(classes) and positive in classes:
        matrix = matrix[:, classes.index(positive)]
    by_class = matrix.squeeze().ndim == 2
    names = [f"{name} of {cell_text(label)}" for label in classes] if by_class else [f"{name} "]
    if matrix.size != rows * len(names):
        raise InputError(
            f"There are {rows:,} outcomes of {len(classes)} classes, "
            f"but {name!r} has the shape {matrix.shape}."
        )
    return pd.DataFrame(matrix.reshape(rows, len(names)), columns=names)


def _texts(positive: object) -> list[str]:
    return [] if positive is None else list(map(str, np.ravel(np.array(positive, object))))


def _by_name(probabilities: Any, classes: list[Any], positive: object) -> dict[str, Any]:
    """A frame holds several forecasts, unless it has one column for each of many classes."""
    several = isinstance(probabilities, pd.DataFrame) and (
        positive is not None or probabilities.shape[1] != len(classes)
    )
    if several or isinstance(probabilities, Mapping):
        return {str(name): given for name, given in probabilities.items()}
    return {str(getattr(probabilities, "name", None) or "probability"): probabilities}
