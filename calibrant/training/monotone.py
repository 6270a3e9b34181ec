"""The user names columns with which the probability may only rise or fall, and it is checked."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from calibrant.arrays import Ints
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError
from calibrant.models.libraries import booster_of
from calibrant.models.model import CalibratedModel

SIGNS = {"increasing": 1, "decreasing": -1}
HYPERPARAMETERS = ("monotonic_cst", "monotone_constraints")
"""The constraint's name in scikit-learn, and in LightGBM, XGBoost and CatBoost."""
_ROWS, _POINTS, _ROUNDING = 200, 60, 1e-9


def directions_of(wanted: Any, dataset: Dataset, setting: str) -> Ints:
    """Give 1, -1 or 0 for each column, from directions by name or from one for every column."""
    columns = dataset.schema.columns
    if isinstance(wanted, list | tuple) and len(wanted) == len(columns):
        wanted = dict(zip(dataset.schema.names, wanted, strict=True))
    if not isinstance(wanted, Mapping) or any(
        SIGNS.get(w, w) not in (1, 0, -1) for w in wanted.values()
    ):
        raise InputError(f"{setting} needs columns by name, as in monotone: {{age: increasing}}.")
    directions = np.zeros(len(columns), int)
    for name, direction in wanted.items():
        position = dataset.schema.position(str(name), setting)
        directions[position] = SIGNS.get(direction, direction)
        if directions[position] and columns[position].kind == "text":
            raise InputError(f"{setting} names {name!r}, which is text and has no order.")
        if directions[position] and columns[position].kind == "category":
            raise InputError(f"{setting} names {name!r}, a category, whose levels have no order.")
    if directions.any() and len(dataset.target.classes) > 2:
        raise InputError(f"{setting} needs two classes. Name the positive one in data.positive.")
    return directions


def constraint_of(kind: type) -> str | None:
    """Name the hyperparameter that constrains a class of estimator, if it has one."""
    if booster_of(kind):
        return "monotone_constraints"
    return next((name for name in HYPERPARAMETERS if name in signature(kind).parameters), None)


def broken_direction(model: CalibratedModel) -> str | None:
    """Sweep each monotone column beyond its range in many rows, and tell of any reversal."""
    sample = np.vstack([model.background.sample, model.reference.values])
    for name, direction in model.provenance.monotone.items():
        position = model.schema.names.index(name)
        seen = sample[~np.isnan(sample[:, position]), position]
        points = np.unique(np.quantile(seen, np.linspace(0, 1, _POINTS))) if len(seen) else [0, 1]
        reach = np.ptp(points) * (model.schema.columns[position].kind != "boolean")
        points = np.array([points[0] - reach, *points, points[-1] + reach])
        rows = np.repeat(sample[:_ROWS, None], len(points), axis=1)
        rows[..., position] = points
        swept = model.outputs(rows.reshape(-1, rows.shape[2])).reshape(len(rows), -1)
        if (np.diff(swept) * SIGNS[direction]).min() < -_ROUNDING:
            return f"its probability is not {direction} in {name!r}"
    return None
