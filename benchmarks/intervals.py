"""How often the 95% intervals cover the truth.

python -m benchmarks.intervals
"""

from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.harness import show
from benchmarks.simulation import FORECASTS, TRUTHS
from calibrant.config import EvaluationConfig
from calibrant.evaluation.assessment import METRICS, Assessment, assess
from calibrant.evaluation.predictions import Predictions

SIZES = (500, 2000, 20_000)
TRIALS = 25


def sampled(p: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> Assessment:
    predictions = Predictions((rng.random(len(p)) < truth).astype(int), np.column_stack([1 - p, p]))
    return assess(predictions, ("0", "1"), EvaluationConfig(), int(rng.integers(2**31)))


def population(p: np.ndarray, truth: np.ndarray) -> Assessment:
    """The metrics without noise: each row comes with both outcomes, weighted by their chances."""
    both = np.tile(np.column_stack([1 - p, p]), (2, 1))
    predictions = Predictions(np.repeat([0, 1], len(p)), both, np.concatenate([1 - truth, truth]))
    return assess(predictions, ("0", "1"), EvaluationConfig(resamples=100))


def coverage_trials(shape: str, truth: str, seed: int) -> list[dict]:
    rng, true = np.random.default_rng(seed), TRUTHS[truth]
    everyone = FORECASTS[shape](rng, 1_000_000)
    real = population(everyone, true(everyone))
    trials = []
    for rows, _ in product(SIZES, range(TRIALS)):
        p = FORECASTS[shape](rng, rows)
        found = sampled(p, true(p), rng)
        covered = {
            name: low - 1e-6 <= real[name] <= high + 1e-6
            for name, (_, low, high) in found.estimates.items()
        }
        trials.append({"shape": shape, "truth": truth, "rows": rows} | covered)
    return trials


def coverage() -> None:
    cases = enumerate(product(FORECASTS, TRUTHS))
    found = Parallel(n_jobs=-1)(delayed(coverage_trials)(*case, seed) for seed, case in cases)
    trials = pd.DataFrame([trial for case in found for trial in case])
    # z grows with the rows, so a population has no value for its interval to cover.
    metrics = [name for name in METRICS if name != "spiegelhalter_z"]
    table = pd.concat([trials.groupby(by)[metrics].mean() for by in ("shape", "truth", "rows")]).T
    table.insert(0, "all", trials[metrics].mean())
    show(
        f"Coverage of 95% intervals, in % of {len(trials):,} trials",
        (100 * table).reset_index(names="metric"),
    )


if __name__ == "__main__":
    coverage()
