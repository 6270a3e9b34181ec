"""How near the winner of a default run is to the true probabilities, beside other rules.

python -m benchmarks.selection
"""

from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.harness import candidates_of, show
from benchmarks.simulation import PROBLEMS
from calibrant import Model
from calibrant.config import make_config
from calibrant.data.dataset import make_dataset
from calibrant.data.table import Table
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.selection import choose

CASES = [
    *product(PROBLEMS, (500, 2000), range(100, 108)),
    *product(PROBLEMS, (20_000,), (100, 101)),
]
Trial = tuple[dict[str, Assessment], dict[str, float]]


def trained(problem: str, rows: int, seed: int) -> Trial:
    """Give each candidate's assessment, and its distance from the truth on fresh rows."""
    rng = np.random.default_rng([seed, rows])
    x, fresh = rng.normal(size=(rows, 6)), rng.normal(size=(20_000, 6))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=(rng.random(rows) < PROBLEMS[problem](x)) * 1)
    config = make_config(None, {"data.target": "y", "split.test_size": 0, "seed": seed})
    assessments, distances, fresh = {}, {}, fresh[:5000]
    for candidate in candidates_of(make_dataset(Table(frame), config), config):
        gaps = Model(candidate.model).predict_proba(fresh)[:, 1] - PROBLEMS[problem](fresh)
        assessments[candidate.name] = candidate.assessment
        distances[candidate.name] = float(np.sqrt(np.mean(gaps**2)))
    return assessments, distances


def excesses(assessments: dict[str, Assessment], distances: dict[str, float]) -> dict[str, float]:
    """Say how much farther from the truth each rule's winner is than the best candidate, in %."""
    winners = {"Calibrant's": choose(assessments).ranked[0]} | {
        f"lowest {metric}": min(assessments, key=lambda name: assessments[name][metric])
        for metric in ("brier", "log_loss", "ece")
    }
    best = min(distances.values())
    return {rule: 100 * (distances[name] / best - 1) for rule, name in winners.items()}


def summarise(trials: list[Trial]) -> None:
    """Show the mean of each trial's excess, over all of `CASES` and by their rows."""
    found = pd.DataFrame(excesses(*trial) for trial in trials)
    table = found.groupby([f"{rows:,} rows" for _, rows, _ in CASES], sort=False).mean().T
    table.insert(0, "all", found.mean())
    title = f"The winner's distance from the truth, in % above the best's, in {len(CASES)} trials"
    show(title, table.reset_index(names="rule"))


if __name__ == "__main__":
    summarise(Parallel(n_jobs=-1)(delayed(trained)(*case) for case in CASES))
