"""Predictions, SHAP and LIME for the rows of a frame."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from calibrant.api.model import Model, unwrapped
from calibrant.columns.requests import read_request, shown_cells
from calibrant.config import Policy, make_config
from calibrant.decisions.answers import Request, answer
from calibrant.decisions.policy import with_policy
from calibrant.errors import InputError, suggestion
from calibrant.explanation.shapley import contributions
from calibrant.explanation.surrogate import Lime, LimeExplanation

if TYPE_CHECKING:
    import shap


def predict(
    model: Model,
    rows: pd.DataFrame,
    *,
    explain: bool = False,
    reasons: str | None = None,
    coverage: float | None = None,
    interval: bool = False,
    unusual: bool = False,
    what_if: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Give the table that `calibrant predict` writes, with the index of ``rows``.

    It has ``probability_<class>`` and ``prediction``. ``explain`` adds SHAP values, ``reasons``
    (``"largest"`` or ``"adverse"``) adds them in words, ``coverage`` a ``prediction_set``,
    ``interval`` each probability's ``_low`` and ``_high``, ``unusual`` the cells that training
    never had, and ``what_if`` the changes that would give another prediction.

    ``settings`` replace the model's own ``mutable``, ``reason_codes`` and ``adverse_class``.
    """
    request = Request(explain, reasons, coverage, interval, unusual, what_if)
    for name in settings.keys() - Policy.model_fields.keys():
        known = [*vars(request), *Policy.model_fields]
        raise InputError(f"predict has no argument {name!r}. {suggestion(name, known)}")
    served = unwrapped(model)
    if settings:
        served = with_policy(served, make_config(None, {"explain": settings}).explain)
    table = answer(served, read_request(served.schema, rows).warned(), request)
    return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table


def explain_shap(
    model: Model,
    rows: pd.DataFrame,
    background: pd.DataFrame | None = None,
    *,
    tolerance: float | None = None,
) -> "shap.Explanation":
    """Split each row's probability into the background's mean and one part a column.

    ``values`` is ``(rows, columns)`` for the positive class of two, and else
    ``(rows, columns, classes)``. ``error_std`` holds the standard errors, and sampling goes on
    until all are below ``tolerance``. ``background`` replaces the one stored with the model.
    ``data`` holds the rows' own cells.
    """
    explained = unwrapped(model)
    values = explained.schema.values_of(rows)
    others = None if background is None else explained.schema.values_of(background)
    if not len(values) or (others is not None and not len(others)):
        raise InputError("SHAP needs at least one row to explain and one background row.")
    cells = shown_cells(explained.schema, rows, values)
    return contributions(explained, values, tolerance, others).explanation(cells)


def explain_lime(
    model: Model, row: pd.DataFrame, *, seed: int = 0, **settings: Any
) -> LimeExplanation:
    """Explain a one-row frame. The same row and seed give the same answer.

    ``settings`` are those of a config's ``explain.lime``: ``samples``, ``max_samples``, ``width``,
    ``features``, ``feature_selection`` and ``discretizer``.
    """
    explained = unwrapped(model)
    values = explained.schema.values_of(row)
    if len(values) != 1:
        raise InputError(f"LIME explains one row at a time, and this frame has {len(values):,}.")
    if "rows" in settings:
        raise InputError("rows is a setting of whole runs. Call explain_lime once for each row.")
    lime = Lime(explained, make_config(None, {"explain.lime": settings}).explain.lime)
    found = contributions(explained, values)
    return lime.explain(values[0], found.of_explained_class(found.shapley)[0], seed)
