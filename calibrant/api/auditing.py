"""Judging arrays of probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrant.api.notebook import Findings, Reported
from calibrant.arrays import SUM_ROUNDING, Flags, Floats, Ints, complete
from calibrant.columns.cells import cell_text
from calibrant.columns.notation import Notation
from calibrant.columns.numbers import read_numbers
from calibrant.columns.table import paired, to_pandas
from calibrant.columns.target import NO_OUTCOME, Target, find_target, probability_columns
from calibrant.config import Config, DataConfig
from calibrant.errors import InputError, listing
from calibrant.evaluation.audit import evaluate, probability_rules
from calibrant.evaluation.predictions import Predictions

_NOTATION = Notation(decimal=None)


@dataclass(frozen=True, repr=False)
class Audit(Reported):
    """What `audit` found."""

    winner: str
    tied: list[str]
    reason: str
    warnings: list[str]
    metrics: dict[str, float]
    """The winner's."""
    leaderboard: pd.DataFrame
    _findings: Findings | None = field(default=None, compare=False)

    def _repr_html_(self) -> str | None:
        return self._inline() if self._findings else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the curves out, whose classes a later release may change."""
        return vars(self) | {"_findings": None}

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
    order, such as a model's ``classes_``, and by default sorted, unless a frame's columns are named
    after them. ``positive`` is by default the second of two. Rows of one group may err together.

    >>> audit([1, 0, 0, 1], [0.9, 0.2, 0.4, 0.7]).metrics["brier"]
    0.075...
    """
    labels = pd.Series(np.asarray(outcomes).ravel(), name="outcome")
    order = (np.unique(labels.dropna()) if classes is None else np.asarray(classes)).tolist()
    if positive is None and len(order) == 2:
        positive = order[1]
    target = _target(labels, [] if classes is None else order, positive)
    weights, groups = paired(outcomes, weights, "weights"), paired(outcomes, groups, "groups")
    rows = _Rows.of(target.read(labels, _NOTATION)[0], weights, groups)
    forecasts = {}
    for name, given in _by_name(to_pandas(probabilities), order, positive).items():
        ordered = paired(outcomes, to_pandas(given), repr(name))
        forecasts[name] = rows.beside(name, _outputs(name, ordered, order, positive, target))
    found = evaluate(forecasts, target, Config())
    return Audit(
        found.winner.name,
        found.tied,
        found.reason,
        found.warnings,
        found.winner.metrics(),
        found.leaderboard(),
        Findings("an audit", found, Config()),
    )


def _target(labels: pd.Series, listed: list[Any], positive: object) -> Target:
    """Find the classes, counting those that are listed and do not occur."""
    wanted = [] if positive is None else list(map(str, np.ravel(np.array(positive, object))))
    cells = pd.concat([labels, pd.Series(listed, name=labels.name)]) if listed else labels
    return find_target(cells, _NOTATION, DataConfig(positive=wanted), fewest=1)


@dataclass(frozen=True)
class _Rows:
    """The rows of an audit. Those without an outcome or a weight are not ``used``."""

    used: Flags
    outcomes: Ints
    weights: Floats | None
    groups: Ints | None

    @classmethod
    def of(cls, outcomes: Ints, weights: ArrayLike | None, groups: ArrayLike | None) -> "_Rows":
        if any(each is not None and np.size(each) != len(outcomes) for each in (weights, groups)):
            raise InputError(
                f"There are {len(outcomes):,} outcomes, but not as many weights or groups."
            )
        used, sizes, codes = outcomes != NO_OUTCOME, None, None
        if weights is not None:
            sizes = _numbers(weights)
            _refuse("weights", weights, used & ~(sizes >= 0), "a weight of 0 or more")
            used &= sizes > 0
        if groups is not None:
            _refuse("groups", groups, used & pd.isna(np.ravel(groups)), "the row's group")
            codes = pd.factorize(np.ravel(groups)[used])[0]
        if not used.any():
            raise InputError("No row has both an outcome and a weight above 0.")
        return cls(used, outcomes[used], None if sizes is None else sizes[used], codes)

    def beside(self, name: str, given: np.ndarray) -> Predictions:
        """Check ``(rows, outputs)`` probabilities, and put them beside the outcomes."""
        if len(given) != len(self.used):
            raise InputError(
                f"There are {len(self.used):,} outcomes, but {name!r} has {len(given):,} rows."
            )
        matrix = _numbers(given).reshape(given.shape)
        for column, wrong, wanted in probability_rules(matrix):
            _refuse(name, given[:, column], wrong & self.used, wanted)
        return Predictions(self.outcomes, complete(matrix[self.used]), self.weights, self.groups)


def _numbers(cells: ArrayLike) -> Floats:
    return read_numbers(pd.Series(np.ravel(cells)), _NOTATION)[0]


def _refuse(name: str, cells: ArrayLike, wrong: Flags, wanted: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        found = repr(text[:60]) if (text := cell_text(np.ravel(cells)[row])) else "a blank"
        raise InputError(f"In row {row + 1}, {name!r} has {found}, but must hold {wanted}.")


def _outputs(
    name: str, given: Any, order: list[Any], positive: object, target: Target
) -> np.ndarray:
    """Give the positive class's column, or one column for each class in the target's order."""
    named = _class_columns(given, order)
    matrix = np.asarray(given) if named is None else named
    if matrix.ndim == 2 and matrix.shape[1] == len(order) and positive in order:
        return matrix[:, [order.index(positive)]]
    if len(target.classes) == 2 and matrix.squeeze().ndim < 2:
        return matrix.reshape(-1, 1)
    codes, _ = target.read(pd.Series(order, dtype=object), _NOTATION)
    if sorted(codes) == list(range(len(target.classes))) and matrix.shape[1:] == codes.shape:
        return matrix[:, np.argsort(codes)]
    raise InputError(
        f"The classes are {listing(target.classes)}, but {name!r} has the shape {matrix.shape}. "
        "Give a column for each class and list them all in classes, or name the positive one."
    )


def _class_columns(given: Any, order: list[Any]) -> np.ndarray | None:
    """Put a frame's columns in the classes' order, if each one's name ends in a class's."""
    if not isinstance(given, pd.DataFrame) or isinstance(given.columns, pd.RangeIndex):
        return None
    names = list(map(cell_text, given.columns))
    try:
        found = probability_columns(names, Target("outcome", tuple(map(cell_text, order)), ()))
    except InputError:
        return None
    return given.to_numpy()[:, list(map(names.index, found))]


def _by_name(probabilities: Any, order: list[Any], positive: object) -> dict[str, Any]:
    """Name each forecast. A frame holds several, unless it has one column a class."""
    if isinstance(probabilities, pd.DataFrame):
        named = _class_columns(probabilities, order)
        # Two models' columns may end in 0 and 1 too, but do not add up to 1.
        sums = np.zeros(1) if named is None else _numbers(named).reshape(named.shape).sum(axis=1)
        positional = positive is None and probabilities.shape[1] == len(order)
        if positional or not (np.abs(sums - 1) > SUM_ROUNDING).any():
            return {"probability": probabilities}
    if isinstance(probabilities, Mapping | pd.DataFrame):
        return {str(name): given for name, given in probabilities.items()}
    return {str(getattr(probabilities, "name", None) or "probability"): probabilities}
