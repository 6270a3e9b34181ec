"""How often the range of `predict --total` holds what then happens.

Each trial trains on a new table and scores new portfolios, so both kinds of luck are drawn.

    python -m benchmarks.totals --trials 200
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import show, winner_of
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.evaluation.totals import Portfolio

INTERCEPTS = {0.01: -5.31, 0.3: -1.1}
SIZES = (100, 1000, 10_000, 100_000)
DRAWS = 20


def loans(rows: int, rate: float, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw columns and true risks. No linear model gets these exactly right."""
    a, b, c, d = columns = rng.normal(size=(4, rows))
    logits = INTERCEPTS[rate] + 0.9 * a + 0.6 * b + 0.3 * (np.abs(c) - 0.8) + 0.25 * a * d
    return pd.DataFrame(dict(zip("abcd", columns, strict=True))), expit(logits)


def trial(rate: float, training_rows: int, models: list[str], seed: int) -> list[dict]:
    rng = np.random.default_rng(seed)
    frame, risks = loans(training_rows, rate, rng)
    settings = {"data.target": "y", "models": models, "seed": seed}
    quick = {"evaluation.resamples": 100, "evaluation.segments": False}
    table = Table(frame.assign(y=(rng.random(training_rows) < risks).astype(int)))
    model = winner_of(table, make_config(None, settings | quick))
    frame, risks = loans(max(SIZES), rate, rng)
    said = model.probabilities(model.schema.values_of(frame))[:, 1]
    exposures, found = rng.lognormal(9, 1, len(said)), []
    for size, column in product(SIZES, (None, "exposure")):
        covered = []
        for start in np.arange(DRAWS) * size % len(said):
            rows = slice(start, start + size)
            amounts = exposures[rows] if column else np.ones(size)
            total = Portfolio.of(said[rows], amounts).total(model, 1, column)
            covered.append(total.low <= amounts @ (rng.random(size) < risks[rows]) <= total.high)
        found.append({"rate": rate, "of": column or "events", "rows": size, "in": np.mean(covered)})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--training-rows", type=int, default=10_000)
    parser.add_argument("--models", nargs="+", default=["logistic"])
    given = parser.parse_args()
    found = pd.DataFrame(
        row
        for rate, seed in product(INTERCEPTS, range(given.trials))
        for row in trial(rate, given.training_rows, given.models, seed)
    )
    shares = found.pivot_table("in", ["rate", "of"], "rows").map("{:.1%}".format)
    show("Share of totals inside the 95% range, by portfolio size", shares.reset_index())


if __name__ == "__main__":
    main()
