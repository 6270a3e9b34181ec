"""What acting on the probabilities of two classes is worth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.config import Costs
from calibrant.evaluation.bootstrap import Bootstrap, Estimate
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.summary import Gain

GAIN_SHARES = (0.01, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Decision:
    """Mean costs a row. Acting from `threshold` up is cheapest if calibrated."""

    threshold: float
    share_acted_on: float
    cost: Estimate
    cost_acting_on_all: float
    cost_acting_on_none: float


def decide(forecast: Forecast, costs: Costs, bootstrap: Bootstrap) -> Decision:
    """Act from the costs' threshold up, and compare that with acting on all and on none."""
    acted = forecast.probabilities >= costs.threshold
    needless = costs.false_positive * (1 - forecast.outcomes)
    missed = costs.false_negative * forecast.outcomes
    paid = np.where(acted, needless, missed)
    cost = bootstrap.positive(forecast.mean(paid), bootstrap.means(paid, forecast.weights))
    return Decision(
        costs.threshold, forecast.mean(acted), cost, forecast.mean(needless), forecast.mean(missed)
    )


def net_benefit(forecast: Forecast, thresholds: Floats) -> pd.DataFrame:
    """Tabulate true positives a row, less false ones weighted by the threshold's odds.

    This is the decision curve of Vickers and Elkin (2006).
    """
    passed = np.searchsorted(thresholds, forecast.probabilities, side="right")

    def acted_on(rows: Floats) -> Floats:
        counts = np.bincount(passed, forecast.weights * rows, len(thresholds) + 1)
        return np.cumsum(counts[::-1])[::-1][1:] / len(rows)

    odds, rate = thresholds / (1 - thresholds), forecast.mean(forecast.outcomes)
    model = acted_on(forecast.outcomes) - odds * acted_on(1 - forecast.outcomes)
    return pd.DataFrame(
        {"threshold": thresholds, "model": model, "act_on_all": rate - odds * (1 - rate)}
    )


def gains(predictions: Predictions, table_rows: int | None, capacity: int | None) -> list[Gain]:
    """Say what acting on a table's likeliest rows reaches, at the usual shares and the capacity.

    The predicted rows stand for the table's. Where a cut falls among equal probabilities, those
    rows count in proportion, as they would if the cut among them were drawn by lot.
    """
    if not predictions.is_binary:
        return []
    forecast, rows = predictions.headline(), table_rows or len(predictions)
    levels, level_of = np.unique(-forecast.probabilities, return_inverse=True)

    def from_the_top(values: Floats | float) -> Floats:
        sums = np.bincount(level_of, forecast.weights * values).cumsum()
        return np.append(0, sums) * rows / len(forecast)

    acted = from_the_top(1)
    events, expected = map(from_the_top, (forecast.outcomes, forecast.probabilities))
    capacity = capacity and min(capacity, rows)
    counts = {round(share * rows) for share in GAIN_SHARES} | {capacity or 0}
    found = []
    for count in sorted(counts - {0}):
        reached = float(np.interp(count, acted, events))
        of_all = reached / events[-1] if events[-1] else np.nan
        gain = Gain(
            share=count / rows,
            rows=count,
            is_capacity=count == capacity,
            lowest_probability=-levels[np.searchsorted(acted[1:-1], count - 1e-6)],
            expected=float(np.interp(count, acted, expected)),
            events=reached,
            share_of_events=of_all,
            lift=of_all * rows / count,
        )
        found.append(gain)
    return found
