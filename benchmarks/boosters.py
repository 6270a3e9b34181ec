"""Users' own boosters after conversion: how exact they are, and how fast they are explained.

python -m benchmarks.boosters [exactness] [speed]

The peer explains the same calibrated LightGBM in the fastest form that it can be given: the bare
booster on an array of codes, before Calibrant's calibrator.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.explanations import Predict, long_run, relative_error
from benchmarks.harness import config_of, cpu_timed, show
from calibrant import CalibratedSearchCV, Model
from calibrant.api.model import unwrapped
from calibrant.data.dataset import load_dataset
from calibrant.explanation.shapley import contributions
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Trees
from calibrant.parallel import using_threads

TREES, MOST_ROWS, EXPLAINED_ROWS, BLANKS = 300, 7043, 12, 0.05
USUAL_EVALUATIONS = 500


def table(name: str, blanks: float = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Give shuffled rows with categories as pandas has them, and their numbered classes."""
    dataset, rng = load_dataset(config_of(name, {"data.test_path": None})), np.random.default_rng(0)
    kept = rng.permutation(len(dataset))[:MOST_ROWS]
    rows = dataset.schema.frame_of(dataset.values[kept])
    rows = rows.mask(rng.random(rows.shape) < blanks)
    words = rows.select_dtypes(exclude="number").columns
    return rows.astype(dict.fromkeys(words, "category")), dataset.outcomes[kept]


def calibrated(
    booster: Any, rows: pd.DataFrame, outcomes: np.ndarray, method: str
) -> tuple[Model, pd.DataFrame]:
    """Train on a third of the rows and calibrate on another. Give the model and the last third."""
    past, recent, later = np.array_split(np.arange(len(rows)), 3)
    frozen = FrozenEstimator(booster.fit(rows.iloc[past], outcomes[past]))
    search = CalibratedSearchCV([frozen], [method]).fit(rows.iloc[recent], outcomes[recent])
    assert isinstance(unwrapped(search.best_model_).scorer, Trees)
    return search.best_model_, rows.iloc[later]


def lightgbm() -> LGBMClassifier:
    return LGBMClassifier(n_estimators=TREES, verbose=-1, n_jobs=1)


def differences(name: str) -> dict:
    rows, outcomes = table(name, BLANKS)
    words = list(rows.select_dtypes("category"))
    filled = rows.assign(**{each: rows[each].astype(object).fillna("nan") for each in words})
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    boosters = {
        "LightGBM": lightgbm(),
        "XGBoost": XGBClassifier(n_estimators=TREES, enable_categorical=True, n_jobs=1),
        "CatBoost": CatBoostClassifier(TREES, cat_features=words, max_ctr_complexity=1, **quiet),
    }
    found: dict = {"table": name, "classes": outcomes.max() + 1}
    for library, booster in boosters.items():
        given = filled if library == "CatBoost" else rows  # It refuses a blank category.
        model, later = calibrated(booster, given, outcomes, "raw")
        found[library] = np.abs(model.predict_proba(later) - booster.predict_proba(later)).max()
    return found


def beside_permutation(name: str) -> dict:
    held, later = calibrated(booster := lightgbm(), *table(name), "platt")
    model = unwrapped(held)
    codes = {
        at: later[column.name].cat.categories.get_indexer([*column.levels, None])
        for at, column in enumerate(model.schema.columns)
        if later[column.name].dtype == "category"
    }

    def peer(values: np.ndarray) -> np.ndarray:
        values = values.copy()
        for at, own in codes.items():
            values[:, at] = own[np.nan_to_num(values[:, at], nan=-1).astype(int)]
        scores = booster.booster_.predict(values, num_threads=1)
        return model.calibrator.outputs(scores[:, None])[:, 0]

    rows = model.schema.values_of(later[:EXPLAINED_ROWS])
    assert np.allclose(peer(rows), model.outputs(rows)[:, 0])
    return {"table": name} | at_equal_error(model, peer, rows)


def at_equal_error(model: CalibratedModel, peer: Predict, rows: np.ndarray) -> dict:
    """Time both at their defaults, and the peer again with enough orders to match our error."""
    explainer = shap.PermutationExplainer(peer, model.background.values, seed=0)
    an_order = 2 * rows.shape[1] + 1
    explainer(rows[:1], max_evals=an_order, silent=True)  # It compiles too.
    reference = long_run(model, rows)[..., 0]

    def measure(explain: Callable[[], np.ndarray]) -> tuple[float, float]:
        seconds, values = cpu_timed(explain)
        return 1000 * seconds / len(rows), relative_error(values, reference)

    def permuted(orders: int) -> tuple[float, float]:
        return measure(lambda: explainer(rows, max_evals=orders * an_order, silent=True).values)

    ours, error = measure(lambda: contributions(model, rows).shapley[..., 0])
    usual, usual_error = permuted(orders := USUAL_EVALUATIONS // an_order)
    matched, matched_error = permuted(round(orders * (usual_error / error) ** 2))
    return {
        "ms a row": ours,
        "error": error,
        "Permutation ms": usual,
        "its error": usual_error,
        "with more orders, ms": matched,
        "their error": matched_error,
        "times faster": matched / ours,
    }


def exactness() -> None:
    found = pd.DataFrame(map(differences, ["telco", "hpc"]))
    show("The largest difference from the library's own probabilities", found)


def speed() -> None:
    found = pd.DataFrame(map(beside_permutation, ["telco", "adult", "taiwan"]))
    show(f"SHAP of a calibrated LightGBM of {TREES} trees, one thread", found)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (exactness, speed)}
    with using_threads(1), threadpool_limits(1):
        for name in sys.argv[1:] or studies:
            studies[name]()
