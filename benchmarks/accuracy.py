"""The winner's held-out log loss beside default CatBoost's and LightGBM's.

python -m benchmarks.accuracy [small] [full]
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from sklearn.metrics import log_loss

from benchmarks.harness import config_of, show
from calibrant.arrays import sample_rows
from calibrant.data.dataset import Dataset, load_dataset
from calibrant.data.splits import Split, make_folds, split_rows
from calibrant.parallel import using_threads
from calibrant.training.pipeline import prepare, run_pipeline

TABLES = ("telco", "adult", "bank", "german", "hpc", "mammography", "heart", "taiwan")


def peer_losses(dataset: Dataset, split: Split, seed: int) -> dict[str, float]:
    """Fit both peers as they come. They get the categories as such, and the blanks."""
    columns = dataset.schema.columns
    frame = pd.DataFrame(dataset.values).add_prefix("x")
    categories = [f"x{at}" for at, column in enumerate(columns) if column.kind == "category"]
    frame[categories] = frame[categories].fillna(-1).astype(int).astype("category")
    peers = {
        "CatBoost": CatBoostClassifier(
            cat_features=categories,
            random_seed=seed,
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        ),
        "LightGBM": LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1),
    }
    train, test = frame.iloc[split.train], frame.iloc[split.test]
    known, truth = dataset.outcomes[split.train], dataset.outcomes[split.test]
    return {
        name: log_loss(truth, peer.fit(train, known).predict_proba(test))
        for name, peer in peers.items()
    }


def split_of(table: str, seed: int, most: int) -> tuple[Dataset, Split]:
    """Hold out a fifth of the rows, and train on at most so many of the others."""
    config = config_of(table, {"data.test_path": None})
    dataset = load_dataset(config)
    split = split_rows(dataset, config.split, seed)
    train = np.sort(split.train[sample_rows(len(split.train), most, seed)])
    folds = make_folds(dataset, train, config.split.folds, seed)
    return dataset, replace(split, train=train, folds=folds)


def our_losses(table: str, dataset: Dataset, split: Split, seed: int) -> dict:
    with using_threads(1):
        found = run_pipeline(prepare(dataset, config_of(table, {"seed": seed}), split))
    blend = next(each for each in found.ranked if each.name == "blend+raw")
    return {
        "winner": found.winner.name,
        "Calibrant": found.winner.test["log_loss"],
        "optimism": blend.test["log_loss"] / blend.assessment["log_loss"] - 1,
    }


def trial(table: str, seed: int, most: int) -> dict:
    dataset, split = split_of(table, seed, most)
    losses = our_losses(table, dataset, split, seed) | peer_losses(dataset, split, seed)
    return {"table": table} | losses


def report(title: str, trials: pd.DataFrame) -> None:
    ratios = trials[["Calibrant", "LightGBM"]].div(trials["CatBoost"], axis=0)
    table = ratios.groupby(trials["table"], sort=False).agg(gmean)
    table.loc["geometric mean"] = gmean(table)
    table["blend wins"] = trials["winner"].str.startswith("blend").groupby(trials["table"]).sum()
    show(f"{title}: log loss over CatBoost's", table.fillna("").reset_index())
    optimism = 100 * trials["optimism"]
    print(f"\nThe blend's test log loss over its own estimate: {optimism.mean():+.1f}%", end=" ")
    print(f"(standard error {optimism.sem():.1f})")


def study(title: str, splits: int, most: int) -> None:
    cases = product(TABLES, range(splits))
    report(title, pd.DataFrame(Parallel(2)(delayed(trial)(*case, most) for case in cases)))


if __name__ == "__main__":
    studies = {"small": ("At most 4,000 rows", 5, 4000), "full": ("All rows", 1, sys.maxsize)}
    for name in sys.argv[1:] or studies:
        study(*studies[name])
