"""Predictions with their reasons, sets, intervals, flags and what-ifs."""

from typing import Any

import pandas as pd

from calibrant.api.model import Model, unwrapped
from calibrant.config import Policy, make_config
from calibrant.data.requests import read_request
from calibrant.errors import InputError, suggestion
from calibrant.explanation.answers import Request, answer
from calibrant.models.policy import with_policy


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
    table = answer(served, read_request(served.schema, rows), request)
    return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table
