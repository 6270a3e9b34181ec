"""Calibration, ranking and error rates inside the groups that the user names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from calibrant.arrays import Flags
from calibrant.config import Config, EvaluationConfig
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.gaps import draw_calibrated
from calibrant.evaluation.odds import recalibrated
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.scores import Tally
from calibrant.evaluation.summary import SubgroupSummary
from calibrant.evaluation.verdict import Judgement, by_tolerance, forecasts_of, judge
from calibrant.parallel import using_threads

FEWEST_ROWS = 50
FEWEST_EVENTS = 5
TOO_FEW = "too few rows"


def subgroup_table(
    predictions: Predictions, classes: Sequence[str], subgroups: pd.DataFrame, config: Config
) -> pd.DataFrame:
    """Tabulate each group of each categorical column, with the keys of `SubgroupSummary`.

    Verdicts, intervals and floors hold for all groups at once (Bonferroni).
    """
    members = {
        (column, str(group)): (labels == group).to_numpy()
        for column, labels in subgroups.items()
        for group in labels.cat.remove_unused_categories().cat.categories
    }
    forecasts = forecasts_of(predictions, classes) if members else {}
    among, rng = max(len(members), 1), np.random.default_rng(config.seed)
    with using_threads(1):
        mended = {name: recalibrated(each) for name, each in forecasts.items()}
        rows = [
            {"column": column, "group": group, "rows": int(inside.sum())}
            | _judged(
                _part(forecasts, inside), _part(mended, inside), among, config.evaluation, rng
            )
            | {"roc_auc": _auc(predictions.take(inside))}
            | (_decisions(predictions.take(inside), config) if predictions.is_binary else {})
            for (column, group), inside in members.items()
        ]
    return pd.DataFrame(rows, columns=list(SubgroupSummary.model_fields))


def is_large_enough(forecast: Forecast) -> bool:
    """Say whether there are rows enough, with each outcome either expected or seen often enough."""
    counts = np.array([forecast.as_sampled().probabilities.sum(), forecast.outcomes.sum()])
    rows = len(forecast)
    return rows >= FEWEST_ROWS and min(counts.max(), rows - counts.min()) >= FEWEST_EVENTS


def _part(forecasts: Mapping[str, Forecast], inside: Flags) -> dict[str, Forecast]:
    return {name: each.take(inside) for name, each in forecasts.items()}


def _judged(
    forecasts: Mapping[str, Forecast],
    mended: Mapping[str, Forecast],
    among: int,
    config: EvaluationConfig,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Judge one group. ``mended`` has its forecasts without the error that all groups share."""
    event = next(iter(forecasts))
    if not is_large_enough(forecasts[event]):
        unjudged = {"verdict": "inconclusive", "status": TOO_FEW, "beyond_overall": False}
        return _rates(event, forecasts[event]) | unjudged
    found = judge(forecasts, among)
    event = found.event if found.verdict == "miscalibrated" else event
    forecast, level = forecasts[event], 0.05 / among
    bins, draws = draw_calibrated(forecast, config, rng, round(5 / level))
    floor = float(np.quantile(bins.smooth_error(draws), 1 - level))
    error = float(bins.smooth_error(bins.frequencies[None])[0])
    found = by_tolerance(found, config.tolerance, error, error + floor, floor)
    gap = forecast.mean(forecast.outcomes - forecast.probabilities)
    margin = ndtri(1 - level / 2) * _standard_error(forecast)
    # Taking out the overall error overshoots in a group that is less off than the others.
    left = mended[event].mean(mended[event].outcomes - mended[event].probabilities)
    worse = found.verdict == "miscalibrated" and (abs(gap) < margin or gap * left > 0)
    return _rates(event, forecast) | {
        "gap": gap,
        "gap_low": gap - margin,
        "gap_high": gap + margin,
        "calibration_error": error,
        "calibration_error_floor": floor,
        "calibration_slope": found.error.slope,
        "verdict": found.verdict,
        "status": _status(found, gap, margin),
        "events_needed": found.events_needed,
        "beyond_overall": worse and judge(mended, among).error.low > 0,
    }


def _rates(event: str, forecast: Forecast) -> dict[str, Any]:
    return {
        "event": event,
        "predicted": forecast.mean(forecast.probabilities),
        "observed": forecast.mean(forecast.outcomes),
    }


def _standard_error(forecast: Forecast) -> float:
    """Give that of the mean gap: as seen, but at least as implied, since no event has no spread."""
    p, weights = forecast.probabilities, forecast.weights
    residuals = forecast.outcomes - p
    implied = p * (1 - p) * forecast.class_weight(1 - p) / forecast.class_weight(forecast.outcomes)
    seen = (residuals - forecast.mean(residuals)) ** 2
    variance = max(forecast.mean(weights * each) for each in (seen, implied))
    return np.sqrt(variance * design_effect(residuals, weights, forecast.groups) / len(forecast))


def _status(found: Judgement, gap: float, margin: float) -> str:
    if found.verdict != "miscalibrated" or abs(gap) < margin:
        return found.verdict
    return "too low" if gap > 0 else "too high"


def _auc(part: Predictions) -> float:
    """Average the AUC over the classes that occur beside another."""
    aucs = [Tally.exact(part.of_class(at)).roc_auc()[0] for at in part.outputs]
    return float(pd.Series(aucs).mean())


def _decisions(part: Predictions, config: Config) -> dict[str, float]:
    """Give the shares at the threshold of the costs, or at one half without them."""
    costs, weights = config.evaluation.costs, part.row_weights
    acted = part.probabilities[:, 1] >= (costs.threshold if costs else 0.5)

    def share(hits: Flags, of: Flags) -> float:
        return float(np.average(hits[of], weights=weights[of])) if of.any() else np.nan

    return {
        "acted_on": float(np.average(acted, weights=weights)),
        "false_positive_rate": share(acted, part.outcomes == 0),
        "false_negative_rate": share(~acted, part.outcomes == 1),
    }
