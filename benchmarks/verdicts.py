"""Whether what Calibrant says is true: coverage, false alarms, power and the choice of a winner.

python -m benchmarks.verdicts [coverage] [power] [selection] [scaling]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from scipy.optimize import brentq

from benchmarks.harness import candidates_of, show, timed
from benchmarks.simulation import FORECASTS, PROBLEMS, TRUTHS
from calibrant import Model, audit
from calibrant.config import EvaluationConfig, make_config
from calibrant.data.dataset import make_dataset
from calibrant.data.table import Table
from calibrant.evaluation.assessment import METRICS, Assessment, assess
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.selection import choose

SIZES = (500, 2000, 20_000)
TRIALS = 60
in_parallel = Parallel(n_jobs=-1)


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
    found = in_parallel(delayed(coverage_trials)(*case, seed) for seed, case in cases)
    trials = pd.DataFrame([trial for case in found for trial in case])
    # z grows with the rows, so a population has no value for its interval to cover.
    metrics = [name for name in METRICS if name != "spiegelhalter_z"]
    table = pd.concat([trials.groupby(by)[metrics].mean() for by in ("shape", "truth", "rows")]).T
    table.insert(0, "all", trials[metrics].mean())
    show(
        f"Coverage of 95% intervals, in % of {len(trials):,} trials",
        (100 * table).reset_index(names="metric"),
    )


def power_trials(shape: str, seed: int) -> dict:
    rng, draw = np.random.default_rng(seed), FORECASTS[shape]
    everyone = draw(rng, 200_000)

    def off_by_five(distort):
        size = brentq(lambda s: np.abs(distort(everyone, s) - everyone).mean() - 0.05, 0, 1)
        return lambda p: distort(p, size)

    def alarms(rows: int, true) -> float:
        forecasts = (draw(rng, rows) for _ in range(2 * TRIALS))
        return 100 * float(np.mean([not sampled(p, true(p), rng).calibrated for p in forecasts]))

    shifted = off_by_five(lambda p, size: special.expit(special.logit(p) + 2 * size))
    flattened = off_by_five(lambda p, size: special.expit((1 - size) * special.logit(p)))
    return (
        {"shape": shape}
        | {f"false alarms, {rows:,} rows": alarms(rows, lambda p: p) for rows in SIZES}
        | {
            "caught, shifted": alarms(2000, shifted),
            "caught, over-confident": alarms(2000, flattened),
        }
    )


def power() -> None:
    rows = in_parallel(delayed(power_trials)(shape, seed) for seed, shape in enumerate(FORECASTS))
    show(f"Called miscalibrated, in % of {2 * TRIALS} trials", pd.DataFrame(rows))


def trained_candidates(problem: str, rows: int, seed: int) -> tuple[dict, dict]:
    """Each candidate's assessment, and its true distance and calibration error on fresh rows."""
    rng = np.random.default_rng([seed, rows])
    x, fresh = rng.normal(size=(rows, 6)), rng.normal(size=(20_000, 6))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=(rng.random(rows) < PROBLEMS[problem](x)) * 1)
    config = make_config(None, {"data.target": "y", "split.test_size": 0, "seed": seed})
    assessments, truths, truth = {}, {}, PROBLEMS[problem](fresh)
    for candidate in candidates_of(make_dataset(Table(frame), config), config):
        p = Model(candidate.model).predict_proba(fresh)[:, 1]
        assessments[candidate.name] = candidate.assessment
        error = population(p, truth)["calibration_error"]
        truths[candidate.name] = (np.sqrt(np.mean((p - truth) ** 2)), error)
    return assessments, truths


def selection_trial(problem: str, rows: int, seed: int) -> list[dict]:
    assessments, truths = trained_candidates(problem, rows, seed)
    winners = {
        "Calibrant's": choose(assessments).ranked[0],
        "lowest ECE": min(assessments, key=lambda name: assessments[name]["ece"]),
        "lowest Brier": min(assessments, key=lambda name: assessments[name]["brier"]),
    }
    best = min(distance for distance, _ in truths.values())
    return [
        {
            "rule": rule,
            "rows": rows,
            "best": best,
            "distance": truths[name][0],
            "error": truths[name][1],
        }
        for rule, name in winners.items()
    ]


def selection() -> None:
    cases = [
        *product(PROBLEMS, SIZES[:2], range(100, 108)),
        *product(PROBLEMS, SIZES[2:], (100, 101)),
    ]
    found = in_parallel(delayed(selection_trial)(*case) for case in cases)
    trials = pd.DataFrame([rule for trial in found for rule in trial])
    trials["excess"] = 100 * (trials["distance"] / trials["best"] - 1)
    means = trials.groupby("rule")[["best", "distance", "error", "excess"]].mean()
    table = pd.DataFrame(
        {
            "mean distance": means["distance"],
            "% above the best's mean": 100 * (means["distance"] / means["best"] - 1),
            "mean of each trial's % above": means["excess"],
            "true calibration error": means["error"],
        }
    )
    show(f"The winner's distance from the truth, in {len(cases)} trials", table.reset_index())


def scaling() -> None:
    rng, table = np.random.default_rng(0), []
    for rows in (100_000, 1_000_000):
        p = FORECASTS["bell"](rng, rows)
        outcomes = (rng.random(rows) < p).astype(int)
        table.append({"rows": f"{rows:,}", "seconds": timed(lambda: audit(outcomes, p), 3)[0]})  # noqa: B023
    show("audit, with intervals", pd.DataFrame(table))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, power, selection, scaling)}
    for name in sys.argv[1:] or studies:
        studies[name]()
