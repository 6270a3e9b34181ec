"""Calibration inside the groups of the columns that the user names."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from calibrant.config import EvaluationConfig
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.cells import Cells
from calibrant.evaluation.predictions import Predictions

FEWEST_ROWS = 50
FEWEST_EVENTS = 5
TOO_FEW = "too few rows"
_COLUMNS = ["column", "group", "rows", "predicted", "observed", "gap", "gap_low", "gap_high"]
_COLUMNS += ["calibration_error", "calibration_error_floor", "status"]


def subgroup_table(
    predictions: Predictions, subgroups: pd.DataFrame, config: EvaluationConfig, seed: int = 0
) -> pd.DataFrame:
    """One row a group. Intervals and floors hold for all groups at once (Bonferroni)."""
    parts = {
        (column, str(group)): predictions.take((cells == group).to_numpy())
        for column, cells in subgroups.items()
        for group in cells.cat.remove_unused_categories().cat.categories
    }
    judged = [key for key, part in parts.items() if _is_large_enough(part)]
    rng, level = np.random.default_rng(seed), 0.05 / max(len(judged), 1)
    rows = [
        {"column": key[0], "group": key[1], "rows": len(part)}
        | (_judge(part, level, config, rng) if key in judged else {"status": TOO_FEW})
        for key, part in parts.items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _is_large_enough(part: Predictions) -> bool:
    """Whether each outcome is either expected or seen often enough."""
    forecast = part.headline()
    counts = np.array([forecast.probabilities.sum(), forecast.outcomes.sum()])
    return len(part) >= FEWEST_ROWS and min(counts.max(), len(part) - counts.min()) >= FEWEST_EVENTS


def _judge(
    part: Predictions, level: float, config: EvaluationConfig, rng: np.random.Generator
) -> dict[str, Any]:
    forecast = part.headline()
    p, residuals = forecast.probabilities, forecast.outcomes - forecast.probabilities
    gap, effect = forecast.mean(residuals), design_effect(residuals, forecast.weights, part.groups)
    # A group with no event has no spread of its own, so take at least what its forecast implies.
    variance = max(
        forecast.mean(forecast.weights * v) for v in ((residuals - gap) ** 2, p * (1 - p))
    )
    margin = ndtri(1 - level / 2) * np.sqrt(variance * effect / len(part))
    cells = Cells.of(forecast, config)
    draws = cells.draw(cells.probabilities, max(config.resamples, round(5 / level)), rng, effect)
    floor = float(np.quantile(cells.smooth_error(draws), 1 - level))
    error = float(cells.smooth_error(cells.frequencies[None])[0])
    status = "calibrated"
    if error > floor + config.tolerance:
        status = "miscalibrated" if abs(gap) < margin else "too low" if gap > 0 else "too high"
    return {
        "predicted": forecast.mean(p),
        "observed": forecast.mean(forecast.outcomes),
        "gap": gap,
        "gap_low": gap - margin,
        "gap_high": gap + margin,
        "calibration_error": error,
        "calibration_error_floor": floor,
        "status": status,
    }
