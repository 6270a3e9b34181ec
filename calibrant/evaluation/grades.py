"""A validator's table of rating grades."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc

from calibrant.data.breakdown import ranges
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.subgroups import is_large_enough
from calibrant.evaluation.summary import GradeSummary
from calibrant.evaluation.verdict import judge


def grade_table(
    predictions: Predictions, grades: pd.Categorical | list[float] | None
) -> pd.DataFrame:
    """Tabulate each grade, with the keys of `GradeSummary`.

    ``grades`` gives each row's grade, or the probabilities at which grades end. Verdicts hold for
    all grades at once. The Jeffreys test stands alone in each.
    """
    columns = list(GradeSummary.model_fields)
    if grades is None:
        return pd.DataFrame(columns=columns)
    forecast = predictions.headline()
    of_row = _cut(forecast, grades) if isinstance(grades, list) else grades
    names = of_row.remove_unused_categories().categories
    rows = [_grade(name, forecast.take(of_row == name), len(names)) for name in names]
    table = pd.DataFrame(rows, columns=columns)
    # The alphabet puts AAA after A, so a scale of risk is put in order of risk.
    is_scale = table["predicted"].max() > 2 * table["predicted"].min()
    return table.sort_values("predicted", ignore_index=True) if is_scale else table


def jeffreys_p(forecast: Forecast) -> float:
    """Give the Jeffreys p value, which is small where the mean probability is too low.

    That is ``BetaCDF(mean probability; events + 1/2, rows - events + 1/2)``, as in the ECB's 2019
    instructions for validating internal models. Weights and groups lower the counts by Kish's rule.
    """
    sampled = forecast.as_sampled()
    residuals, weights = sampled.outcomes - sampled.probabilities, sampled.weights
    rows = len(sampled) / sampled.mean(weights) / design_effect(residuals, weights, sampled.groups)
    events = rows * sampled.mean(sampled.outcomes)
    mean = np.clip(sampled.mean(sampled.probabilities), 0, 1)
    return float(betainc(events + 0.5, rows - events + 0.5, mean))


def _cut(forecast: Forecast, cuts: list[float]) -> pd.Categorical:
    return ranges(forecast.probabilities, cuts, [f"{100 * cut:g}%" for cut in cuts])


def _grade(name: str, forecast: Forecast, among: int) -> dict[str, Any]:
    found = judge({name: forecast}, among)
    return {
        "grade": name,
        "rows": len(forecast),
        "events": found.events,
        "predicted": forecast.mean(forecast.probabilities),
        "observed": forecast.mean(forecast.outcomes),
        "jeffreys_p": jeffreys_p(forecast),
        "verdict": found.verdict if is_large_enough(forecast) else "inconclusive",
        "events_needed": found.events_needed,
    }
