"""What a model gives away of its rows, and what it costs to store none of them.

python -m benchmarks.privacy [MOST_ROWS [SPLITS]]
"""

import sys

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.harness import compared_on, config_of, rows_apart, show
from calibrant.arrays import Floats, Ints
from calibrant.data.dataset import Dataset, load_dataset
from calibrant.explanation.shapley import contributions
from calibrant.models.model import CalibratedModel
from calibrant.parallel import using_threads
from calibrant.training.features import fit_encoder

TABLES = ("telco", "adult", "bank", "german", "hpc", "credit")
EXPLAINED_ROWS, REAL_BACKGROUNDS = 40, 4


def trained(table: str, most: int, settings: dict) -> tuple[dict, Dataset, Ints, Ints]:
    """Give the candidates with the winner first, the rows that they were given, and new rows."""
    quick = {"data.test_path": None, "calibrators": ["raw", "platt"], "evaluation.resamples": 100}
    dataset = load_dataset(config := config_of(table, quick | settings))
    given, outsiders = rows_apart(dataset, most, config.seed)
    ranked = compared_on(dataset, given, config).ranked
    return {each.name: each.model for each in ranked}, dataset, given, outsiders


def membership(stored: Floats, members: Floats, outsiders: Floats) -> float:
    """Give the AUC with which the distance to the nearest stored point tells who is a member."""
    distances = cdist(np.vstack([members, outsiders]), stored).min(axis=1)
    return roc_auc_score(np.arange(len(distances)) < len(members), -distances)


def distances(models: dict, dataset: Dataset, given: Ints, outsiders: Ints) -> dict[str, float]:
    model, values = next(iter(models.values())), dataset.values
    kernel = next(each.scorer for name, each in models.items() if name.startswith("svm"))
    encode = fit_encoder(dataset.schema, values, given).transform
    train, others = values[given], values[outsiders[:3000]]
    return {
        "background": membership(*map(encode, (model.background.sample, train, others))),
        "reference": membership(*map(encode, (model.reference.values, train, others))),
        "centroids": membership(kernel.vectors, *map(kernel.encoder.transform, (train, others))),
        "1,000 real rows": membership(*map(encode, (train[:1000], train, others))),
    }


def reasons(model: CalibratedModel, train: Floats, rows: Floats) -> dict[str, float]:
    """Compare SHAP's values with those against 1,000 real rows."""
    train = np.random.default_rng(0).permutation(train)
    truth = contributions(model, rows, background=train[:1000]).shapley

    def top_three(values: Floats) -> Ints:
        return np.argsort(-np.abs(values).sum(axis=2))[:, :3]

    def compared(background: Floats | None) -> tuple[float, float]:
        values = contributions(model, rows, background=background).shapley
        shared = top_three(values)[:, :, None] == top_three(truth)[:, None]
        return np.linalg.norm(values - truth) / np.linalg.norm(truth), 100 * shared.sum(2).mean()

    others = np.split(train[-100 * REAL_BACKGROUNDS :], REAL_BACKGROUNDS)
    real = np.mean([compared(each) for each in others], 0)
    error, agreement = compared(None)
    return {
        "error": error,
        "error, 100 real rows": real[0],
        "top three, %": agreement,
        "top three, 100 real rows": real[1],
    }


def trial(table: str, most: int, seed: int) -> dict[str, dict[str, float]]:
    models, dataset, given, outsiders = trained(table, most, {"seed": seed})
    free, whole, *_ = trained(table, most, {"seed": seed, "data.min_cases": 1})
    name, model = next(iter(models.items()))
    ours, theirs = (
        log_loss(rows.outcomes[outsiders], each.probabilities(rows.values[outsiders]))
        for each, rows in ((model, dataset), (free[name], whole))
    )
    explained = dataset.values[outsiders[:EXPLAINED_ROWS]]
    return {
        "AUC of membership, by the distance to": distances(models, dataset, given, outsiders),
        "Log loss, % over that with data.min_cases: 1": {"change": 100 * (ours / theirs - 1)},
        "SHAP against 1,000 real rows": reasons(model, dataset.values[given], explained),
    }


def study(most: int = 4000, splits: int = 1) -> None:
    with using_threads(1):
        trials = {table: [trial(table, most, seed) for seed in range(splits)] for table in TABLES}
    for title in trials[TABLES[0]][0]:
        means = pd.DataFrame(
            {table: pd.DataFrame(t[title] for t in found).mean() for table, found in trials.items()}
        ).T
        means.loc["mean"] = means.mean()
        show(title, means.reset_index(names="table"))


if __name__ == "__main__":
    study(*map(int, sys.argv[1:]))
