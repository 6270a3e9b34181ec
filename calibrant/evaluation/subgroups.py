"""Calibration, ranking and error rates inside the groups and rating grades that the user names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri

from calibrant.arrays import Flags
from calibrant.config import Config, EvaluationConfig
from calibrant.data.breakdown import ranges
from calibrant.evaluation.bootstrap import design_effect
from calibrant.evaluation.gaps import draw_calibrated
from calibrant.evaluation.metrics import Tally
from calibrant.evaluation.odds import recalibrated
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.summary import GradeSummary, SubgroupSummary
from calibrant.evaluation.verdict import forecasts_of, judge
from calibrant.parallel import using_threads

FEWEST_ROWS = 50
FEWEST_EVENTS = 5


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
        unjudged = {"verdict": "inconclusive", "beyond_overall": False}
        return _rates(event, forecasts[event]) | unjudged
    found = judge(forecasts, config.margin, among)
    event = found.event if found.verdict == "miscalibrated" else event
    forecast, level = forecasts[event], 0.05 / among
    bins, draws = draw_calibrated(forecast, config, rng, round(5 / level))
    floor = float(np.quantile(bins.smooth_error(draws), 1 - level))
    error = float(bins.smooth_error(bins.frequencies[None])[0])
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
        "events_needed": found.events_needed,
        "beyond_overall": worse and judge(mended, config.margin, among).error.low > 0,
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


def in_words(group: Any) -> str:
    """Word the verdict of a line of the subgroups' table, with the error's direction if clear."""
    if pd.isna(group.gap):
        return "too few rows"
    if group.verdict != "miscalibrated" or group.gap_low < 0 < group.gap_high:
        return str(group.verdict)
    return "too low" if group.gap > 0 else "too high"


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


def grade_table(
    predictions: Predictions, grades: pd.Categorical | list[float] | None, margin: float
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
    rows = [_grade(name, forecast.take(of_row == name), margin, len(names)) for name in names]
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


def _grade(name: str, forecast: Forecast, margin: float, among: int) -> dict[str, Any]:
    found = judge({name: forecast}, margin, among)
    return {
        "grade": name,
        "rows": len(forecast),
        "events": found.events,
        "predicted": forecast.mean(forecast.probabilities),
        "observed": forecast.mean(forecast.outcomes),
        "jeffreys_p": jeffreys_p(forecast),
        "verdict": found.verdict if is_large_enough(forecast) else "inconclusive",
        "events_needed": found.events_needed,
        "too_few_rows": not is_large_enough(forecast),
    }
