"""A scorecard's log loss on new rows, beside optbinning's and the default blend's.

It needs an environment that also has optbinning.

    python -m benchmarks.scorecards
"""

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.harness import compared_on, config_of, rows_apart, show
from calibrant.data.dataset import Dataset, load_dataset

SPLITS, MOST_ROWS = 3, 8000


def peer(dataset: Dataset, given: np.ndarray, new: np.ndarray, most: int | None) -> np.ndarray:
    """Fit optbinning's scorecard as its tutorial does, on the most informative columns or all."""
    frame = pd.DataFrame(dataset.values, columns=dataset.schema.names)
    categories = [each.name for each in dataset.schema.columns if each.kind == "category"]
    best = {"iv": {"strategy": "highest", "top": most}} if most else None
    binning = BinningProcess(list(frame), categorical_variables=categories, selection_criteria=best)
    card = Scorecard(binning, LogisticRegression(max_iter=1000))
    card.fit(frame.iloc[given], dataset.outcomes[given], metric_missing="empirical")
    return card.predict_proba(frame.iloc[new])


def trial(table: str, seed: int) -> dict:
    config = config_of(table, {"models.scorecard": {}, "evaluation.resamples": 100, "seed": seed})
    given, new = rows_apart(dataset := load_dataset(config), MOST_ROWS, seed)
    ranked = compared_on(dataset, given, config).ranked
    best = {each.base: each.model for each in ranked[::-1]}
    said = {name: best[name].probabilities(dataset.values[new]) for name in ("scorecard", "blend")}
    said["optbinning, 15 columns"] = peer(dataset, given, new, min(15, dataset.values.shape[1]))
    said["optbinning, all"] = peer(dataset, given, new, None)
    losses = {name: log_loss(dataset.outcomes[new], each) for name, each in said.items()}
    return {"table": table, "columns": len(best["scorecard"].scorer.positions)} | losses


if __name__ == "__main__":
    tables = ("german", "taiwan", "credit")
    found = pd.DataFrame(trial(table, seed) for table in tables for seed in range(SPLITS))
    means = found.groupby("table", sort=False).mean().map("{:.4f}".format)
    show(f"Log loss on new rows, the mean of {SPLITS} splits", means.reset_index())
