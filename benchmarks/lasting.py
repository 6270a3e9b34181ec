"""Whether a run's verdicts and bounds still hold in an audit of the shipped models on new rows.

python -m benchmarks.lasting [SPLITS]
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import compared_on, config_of, show
from calibrant.arrays import sample_rows
from calibrant.data.dataset import load_dataset
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.verdict import forecasts_of, judge

TABLES = ("adult", "bank", "taiwan", "elec")


def trials(table: str, splits: int) -> Iterator[dict]:
    """Give a run 4,000 rows at random, and audit each of its candidates on all the others."""
    settings = {"data.test_path": None, "split.ordered": False, "evaluation.resamples": 100}
    dataset = load_dataset(config_of(table, settings))
    for seed in range(splits):
        config, given = (
            config_of(table, settings | {"seed": seed}),
            sample_rows(len(dataset), 4000, seed),
        )
        new = np.setdiff1d(np.arange(len(dataset)), given)
        found, scores = compared_on(dataset, np.sort(given), config), {}
        for each in found.ranked:
            if each.base not in scores:
                scores[each.base] = each.model.scorer.scores(dataset.values[new])
            rows = Predictions(
                dataset.outcomes[new], each.model.calibrator.probabilities(scores[each.base])
            )
            said, seen = each.assessment.judgement, judge(forecasts_of(rows, "01"), 1.25)
            (low, high), (new_low, new_high) = said.error.factors, seen.error.factors
            yield {
                "method": each.method,
                "wins": each is found.winner,
                "reversed": {said.verdict, seen.verdict} == {"calibrated", "miscalibrated"},
                "bound refuted": new_low > high or new_high < low,
                **{name: said.verdict == name for name in ("calibrated", "inconclusive")},
                "calibrated on new rows": seen.verdict == "calibrated",
            }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10
    table = pd.DataFrame(each for name in TABLES for each in trials(name, count))
    parts = {"all": table, "winners": table[table["wins"]], **dict(iter(table.groupby("method")))}
    shares = [
        {"candidates": name, "count": len(part)} | dict(100 * part.iloc[:, 2:].mean())
        for name, part in parts.items()
    ]
    show("Verdicts on new rows, in % of candidates", pd.DataFrame(shares))
