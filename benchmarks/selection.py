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
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.data.dataset import make_dataset
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.selection import Standing, choose, standings_of

CASES = [
    *product(PROBLEMS, (500, 2000), range(200, 208)),
    *product(PROBLEMS, (20_000,), (200, 201)),
]
Trial = tuple[dict[str, Assessment], dict[str, float], dict[str, Standing]]


def trained(problem: str, rows: int, seed: int) -> Trial:
    """Give each candidate's assessment, and its distance from the truth on fresh rows."""
    rng = np.random.default_rng([seed, rows])
    x, fresh = rng.normal(size=(rows, 6)), rng.normal(size=(20_000, 6))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=(rng.random(rows) < PROBLEMS[problem](x)) * 1)
    config = make_config(None, {"data.target": "y", "split.test_size": 0, "seed": seed})
    assessments, distances, fresh = {}, {}, fresh[:5000]
    candidates = candidates_of(make_dataset(Table(frame), config), config)
    for candidate in candidates:
        gaps = Model(candidate.model).predict_proba(fresh)[:, 1] - PROBLEMS[problem](fresh)
        assessments[candidate.name] = candidate.assessment
        distances[candidate.name] = float(np.sqrt(np.mean(gaps**2)))
    return assessments, distances, standings_of(candidates)


def distances_of(trial: Trial) -> dict[str, float]:
    """Give the distance from the truth of each rule's winner, and of the best candidate."""
    assessments, distances, standings = trial
    winners = {
        "Calibrant's": choose(assessments, standings).ranked[0],
        "without handicaps": choose(assessments).ranked[0],
    } | {
        f"lowest {metric}": min(assessments, key=lambda name: assessments[name][metric])
        for metric in ("brier", "log_loss", "ece")
    }
    found = {rule: distances[name] for rule, name in winners.items()}
    return found | {"best": min(distances.values())}


def summarise(trials: list[Trial]) -> None:
    """Show each rule's excess over the best candidate, over all of `CASES` and by their kind."""
    found, cases = pd.DataFrame(map(distances_of, trials)), pd.DataFrame(CASES)
    excess = 100 * (found.div(found["best"], axis=0) - 1)
    overall = {"distance": found.mean(), "mean": excess.mean(), "median": excess.median()}
    parts = [pd.DataFrame(overall), *(excess.groupby(cases[by]).mean().T for by in (1, 0))]
    title = f"Distance from the truth, and its excess in % over the best's, in {len(CASES)} trials"
    show(title, pd.concat(parts, axis=1).rename(columns=str).reset_index(names="rule"))


if __name__ == "__main__":
    summarise(Parallel(n_jobs=-1)(delayed(trained)(*case) for case in CASES))
