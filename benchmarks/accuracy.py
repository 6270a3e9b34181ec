"""The default winner's log loss on new rows, beside that of boosters that got the same rows.

python -m benchmarks.accuracy [small] [full] [ratio]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

from benchmarks.harness import compared_on, config_of, cpu_timed, rows_apart, show, winner_of
from benchmarks.simulation import loans
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.config.training import BLEND_MEMBERS
from calibrant.data.dataset import Dataset, load_dataset

TABLES = ("telco", "adult", "bank", "german", "hpc", "mammography", "heart", "taiwan")


def peer_losses(dataset: Dataset, given: np.ndarray, new: np.ndarray, seed: int, bag: bool) -> dict:
    """Fit the peers as they come. They get the categories as such, and the blanks."""
    columns, frame = dataset.schema.columns, pd.DataFrame(dataset.values).add_prefix("x")
    categories = [f"x{at}" for at, column in enumerate(columns) if column.kind == "category"]
    frame[categories] = frame[categories].fillna(-1).astype(int).astype("category")
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}

    def rows(positions: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        return frame.iloc[positions], dataset.outcomes[positions]

    def catboost() -> CatBoostClassifier:
        return CatBoostClassifier(cat_features=categories, random_seed=seed, **quiet)

    fits = {
        "CatBoost": [catboost().fit(*rows(given))],
        "LightGBM": [LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1).fit(*rows(given))],
    }
    if bag:
        folds = StratifiedKFold(8, shuffle=True, random_state=seed).split(*rows(given))
        fits["bagged CatBoost"] = [
            catboost().fit(*rows(given[a]), eval_set=rows(given[b]), early_stopping_rounds=50)
            for a, b in folds
        ]
    x, y = rows(new)
    return {
        name: log_loss(y, np.mean([each.predict_proba(x) for each in own], axis=0))
        for name, own in fits.items()
    }


def trial(table: str, seed: int, most: int) -> dict:
    """Keep a fifth of the rows as new ones, and give everyone at most so many of the others."""
    config = config_of(table, {"data.test_path": None, "seed": seed})
    dataset = load_dataset(config)
    given, new = rows_apart(dataset, most, seed)
    seconds, found = cpu_timed(lambda: compared_on(dataset, given, config))
    ours = log_loss(dataset.outcomes[new], found.winner.model.probabilities(dataset.values[new]))
    peers = peer_losses(dataset, given, new, seed, bag=seed == 0 and len(given) <= 4000)
    print(table, seed, found.winner.name, f"{seconds:.0f} s", ours, peers, flush=True)
    return {"table": table, "Calibrant": ours} | peers


def study(title: str, splits: int, most: int) -> None:
    """Show each log loss over CatBoost's. The bagged one is fitted on the first split alone."""
    trials = pd.DataFrame(
        trial(table, seed, most) for seed, table in product(range(splits), TABLES)
    )
    losses = trials.set_index("table")
    ratios = losses.drop(columns="CatBoost").div(losses["CatBoost"], axis=0)
    table = ratios.groupby("table", sort=False).agg(gmean, nan_policy="omit")
    table.loc["geometric mean"], table.loc["median"] = gmean(table), table.median()
    show(f"{title}: log loss over CatBoost's", table.map("{:.3f}".format).reset_index())


def ratio(trials: int = 4) -> None:
    """Show how far the winner is from the truth where risk follows debt over income."""
    found = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        (frame, risk), (new, truth) = loans(4000, rng), loans(20_000, rng)
        table, distances = Table(frame.assign(y=(rng.random(4000) < risk) * 1)), {}
        without = {"models.blend.members": [each for each in BLEND_MEMBERS if each != "pairs"]}
        for name, settings in (("default", {}), ("without pairs", without)):
            model = winner_of(table, make_config(None, {"data.target": "y"} | settings))
            gaps = model.probabilities(model.schema.values_of(new))[:, 1] - truth
            distances[name] = np.sqrt(np.mean(gaps**2))
        found.append(distances)
    show("Distance from the true risks", pd.DataFrame(found).agg(["mean"]))


if __name__ == "__main__":
    studies = {
        "small": lambda: study("At most 4,000 rows", 3, 4000),
        "full": lambda: study("All rows", 1, sys.maxsize),
        "ratio": ratio,
    }
    for name in sys.argv[1:] or studies:
        studies[name]()
