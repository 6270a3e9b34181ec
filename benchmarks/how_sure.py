"""How often sets of classes and intervals hold the truth.

python -m benchmarks.how_sure [sets | intervals]. The sets need an environment that also has crepes.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import calibrant
from benchmarks.harness import config_of, show
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.data.dataset import load_dataset, make_dataset
from calibrant.training.pipeline import Setup, prepare, run_pipeline

COVERAGE, SAMPLE_ROWS = 0.9, 1000
SPLITS = {"credit": 20, "mammography": 20, "hpc": 8}
BLEND = ["logistic", "boosting", "blend"]
INTERVALS = [  # The table, the true model, the fitted one, its calibrator, and the trials.
    ("telco", "logistic", "logistic", "platt", 4),
    ("credit", "logistic", "logistic", "platt", 8),
    ("credit", "boosting", "logistic", "platt", 4),
    ("credit", "logistic", "logistic", "isotonic", 3),
]


def rows_of(table: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Give a table's features and outcomes."""
    dataset = load_dataset(config_of(table))
    outcomes = np.array(dataset.target.classes)[dataset.outcomes]
    return dataset.schema.frame_of(dataset.values), outcomes


def trained(
    rows: pd.DataFrame, outcomes: np.ndarray, models: Any, settings: dict[str, Any] | None = None
) -> tuple[calibrant.Model, Setup]:
    """Give the winner of a run on these rows, by default with Platt's calibrator alone."""
    usual = {"data.target": "outcome", "calibrators": "platt", "evaluation.resamples": 100}
    config = make_config(None, usual | {"models": models} | (settings or {}))
    setup = prepare(make_dataset(Table(rows.assign(outcome=outcomes)), config), config)
    return calibrant.Model(run_pipeline(setup).winner.model), setup


def sets_of_a_split(rows: pd.DataFrame, outcomes: np.ndarray, seed: int) -> Iterator[dict]:
    """Give a random quarter of the rows their sets. crepes calibrates on the run's test set."""
    from crepes import WrapClassifier
    from sklearn.model_selection import train_test_split

    old, new, known, truth = train_test_split(rows, outcomes, stratify=outcomes, random_state=seed)
    model, setup = trained(old.reset_index(drop=True), known, BLEND, {"seed": seed})
    labels, test = model.classes_.astype(str), setup.split.test
    sets = calibrant.predict(model, new, coverage=COVERAGE)["prediction_set"]
    ours = np.array([np.isin(model.classes_, members) for members in sets])
    peer = WrapClassifier(model)
    peer.calibrate(old.iloc[test], model.classes_[setup.dataset.outcomes[test]], class_cond=True)
    theirs = peer.predict_set(new, labels=False, confidence=COVERAGE, seed=seed)
    for at, label in enumerate(labels):
        yield {
            "class": label,
            "share, %": 100 * np.mean(truth == label),
            "coverage": 100 * ours[truth == label, at].mean(),
            "crepes' coverage": 100 * theirs[truth == label, at].mean(),
            "size": ours.sum(axis=1).mean(),
            "crepes' size": theirs.sum(axis=1).mean(),
        }


def sets(table: str) -> pd.DataFrame:
    """Average each class's coverage, and the size of all rows' sets, over the splits."""
    rows, outcomes = rows_of(table)
    seeds = range(SPLITS[table])
    found = [each for seed in seeds for each in sets_of_a_split(rows, outcomes, seed)]
    by_class = pd.DataFrame(found).groupby("class")
    means = by_class.mean().assign(**{"standard error": by_class["coverage"].sem()})
    return means.assign(ratio=means["size"] / means["crepes' size"]).reset_index()


def intervals(table: str, true: str, fitted: str, calibrator: str, trials: int) -> dict[str, Any]:
    """Draw outcomes from a model of the whole table, train on a sample, and judge other rows."""
    rows, outcomes = rows_of(table)
    truth = trained(rows, outcomes, true)[0].predict_proba(rows)[:, 1]
    covered, widths = [], []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        old, new, _ = np.split(rng.permutation(len(rows)), [SAMPLE_ROWS, 2 * SAMPLE_ROWS])
        drawn = (rng.random(SAMPLE_ROWS) < truth[old]).astype(int)
        settings = {"seed": seed, "calibrators": calibrator, "explain.bootstrap": 40}
        model, _ = trained(rows.iloc[old].reset_index(drop=True), drawn, fitted, settings)
        found = calibrant.predict(model, rows.iloc[new], interval=True)
        low, high = found["probability_1_low"], found["probability_1_high"]
        covered.append(100 * np.mean((low <= truth[new]) & (truth[new] <= high)))
        widths.append(100 * np.median(high - low))
    return {
        "table": table,
        "truth": true,
        "model": f"{fitted}+{calibrator}",
        "trials": trials,
        "coverage": np.mean(covered),
        "lowest": min(covered),
        "highest": max(covered),
        "median width": np.mean(widths),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = sys.argv[1:] or ["sets", "intervals"]
    for table in SPLITS if "sets" in parts else ():
        show(f"Sets on {table}", sets(table))
    for case in INTERVALS if "intervals" in parts else ():
        show("Intervals", pd.DataFrame([intervals(*case)]))
