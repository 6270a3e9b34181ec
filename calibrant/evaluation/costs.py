"""What acting on the probabilities of two classes is worth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.config import Costs
from calibrant.evaluation.bootstrap import Bootstrap, Estimate
from calibrant.evaluation.predictions import Forecast


@dataclass(frozen=True)
class Decision:
    """A decision has mean costs a row. Acting from `threshold` up is cheapest if calibrated."""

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
