"""A model's answer for some rows, with whatever was asked for beside the probabilities.

The command, Python and the served model all answer through `answer`. It imports neither MLflow,
scikit-learn nor Prefect, and shap only to explain an estimator that is not converted to arrays.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from ..columns.schema import Reading
from ..errors import InputError, suggestion
from ..explanation.shapley import Contributions, contributions
from ..models.model import CalibratedModel
from ..results import Result
from .reasons import reasons_of
from .uncertainty import bootstrap_intervals, prediction_sets, unusual_cells
from .what_ifs import WhatIf, WhatIfFinder

_REASONS = ("largest", "adverse")


@dataclass(frozen=True)
class Request:
    """What to add to the probabilities. Its fields are the served ``params``."""

    explain: bool = False
    reasons: str | None = None
    coverage: float | None = None
    interval: bool = False
    unusual: bool = False
    what_if: bool = False

    def __post_init__(self) -> None:
        if self.reasons not in (None, *_REASONS):
            raise InputError(
                f"There are no reasons of the kind {self.reasons!r}. "
                f"{suggestion(self.reasons, _REASONS)}"
            )
        share = self.coverage
        if share is not None and not (isinstance(share, float | np.floating) and 0 < share < 1):
            raise InputError(f"The coverage is {share!r}, but must be a number between 0 and 1.")


def answer(
    model: CalibratedModel,
    reading: Reading,
    request: Request,
    tolerance: float | None = None,
) -> pd.DataFrame:
    """Give ``probability_<class>``, ``prediction`` and the request's columns for each row."""
    values, labels = reading.values, model.target.classes
    table = model.prediction_table(values)
    added: dict[str, object] = {}
    if request.interval:
        low, high = bootstrap_intervals(model, values, table.iloc[:, : len(labels)].to_numpy())
        for at, label in enumerate(labels):
            added |= {
                f"probability_{label}_low": low[:, at],
                f"probability_{label}_high": high[:, at],
            }
    if request.coverage:
        sets = prediction_sets(model, values, request.coverage)
        added["prediction_set"] = [model.classes[members].tolist() for members in sets]
    if request.unusual:
        added["unusual"] = unusual_cells(model, reading)
    parts = [table, pd.DataFrame(added)] if added else [table]
    if request.explain or request.reasons:
        found = contributions(model, values, tolerance)
        parts += [found.table()] if request.explain else []
        parts.append(reasons_of(found, model, request.reasons))
    if request.what_if:
        rows = [each.document() for each in WhatIfFinder(model).find(values)]
        parts.append(pd.DataFrame(rows, columns=["what_if", "what_if_text"]))
    return pd.concat(parts, axis=1) if parts[1:] else table


class RowAnswer(Result):
    """What `calibrant explain` says of one row, beside its SHAP values and LIME's rules."""

    prediction: Any
    adverse: bool = Field(exclude=True)
    """Whether the reasons are only those that raised the risk."""
    reasons: list[str]
    reason_codes: list[str] | None = None
    unusual: list[str]
    interval: tuple[float, float] | None = None
    """The range of the explained class's probability."""
    coverage: float | None = None
    prediction_set: list[Any] | None = None
    what_if: list[WhatIf] | None = None
    what_if_text: str | None = None


def answer_row(
    model: CalibratedModel, reading: Reading, request: Request, found: Contributions
) -> RowAnswer:
    """Answer for a reading of one row, whose SHAP values have been ``found``."""
    (cells,) = answer(model, reading, replace(request, reasons=None, unusual=True)).to_dict(
        "records"
    )
    words = reasons_of(found, model, request.reasons).iloc[0]
    texts, codes = words.filter(regex=r"reason_\d"), words.filter(like="code")
    given = (texts != "").to_numpy()
    name = f"probability_{found.outputs[found.explained_class[0]]}"
    return RowAnswer(
        **cells,
        adverse=request.reasons == "adverse",
        reasons=texts[given].tolist(),
        reason_codes=codes[given].tolist() if len(codes) else None,
        interval=(cells[f"{name}_low"], cells[f"{name}_high"]) if request.interval else None,
        coverage=request.coverage,
    )
