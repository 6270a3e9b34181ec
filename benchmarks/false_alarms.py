"""How often each warning fires when nothing is wrong.

python -m benchmarks.false_alarms
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.harness import show
from benchmarks.simulation import at_rate
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.data.dataset import make_dataset
from calibrant.evaluation.audit import audit_table
from calibrant.training.pipeline import prepare, run_pipeline

TRIALS = 100
WARNINGS = {
    "miscalibrated": "at face value",
    "no better than the base rate": "better than the base rate",
    "a segment or subgroup": "^Where (?!the grade)",
    "a grade": "^Where the grade",
    "off on the test set": "^The test set .*miscalibrated",
    "another wins the test set": "disagrees with the choice",
    "any": "",
}
"""These patterns find each warning. Those of leaks, ids and copies count under "any"."""
SETTINGS = {
    "data.target": "y",
    "evaluation.subgroups": ["region", "x0"],
    "evaluation.grades": [0.02, 0.05, 0.1, 0.2, 0.4],
    "evaluation.resamples": 100,
}


def sound_table(rng: np.random.Generator, rows: int, rate: float) -> pd.DataFrame:
    """Draw six columns, the true probability ``p``, and outcomes that follow it."""
    x = rng.normal(size=(rows, 5))
    p = at_rate(x[:, :3] @ [0.9, -0.6, 0.4], rate)
    frame = pd.DataFrame(x).add_prefix("x").assign(region=rng.choice([*"abcd"], rows))
    return frame.assign(p=p, y=rng.random(rows) < p)


def audited(frame: pd.DataFrame, settings: dict[str, object] | None = None) -> list[str]:
    """Give the warnings of an audit of the true probabilities."""
    config = make_config(None, SETTINGS | (settings or {}))
    return audit_table(Table(frame), ["p"], config)[0].warnings


def plain(rng: np.random.Generator, rows: int, rate: float) -> list[str]:
    """Audit independent rows."""
    return audited(sound_table(rng, rows, rate))


def weighted(rng: np.random.Generator) -> list[str]:
    """Audit rows whose weights vary tenfold."""
    frame = sound_table(rng, 3000, 0.3).assign(w=rng.lognormal(0, 0.7, 3000))
    return audited(frame, {"data.weight": "w"})


def thinned(rng: np.random.Generator) -> list[str]:
    """Audit all events and a tenth of the other rows, weighted back to the base rate."""
    frame = sound_table(rng, 20_000, 0.03)
    return audited(frame[frame["y"] | (rng.random(20_000) < 0.1)], {"data.base_rate": 0.03})


def grouped(rng: np.random.Generator) -> list[str]:
    """Audit 60 groups, each with an effect of its own that the forecast averages over."""
    frame, groups = sound_table(rng, 3000, 0.3), rng.integers(60, size=3000)
    logits, effects = logit(frame["p"].to_numpy()), rng.normal(0, 0.7, 60)
    nodes, shares = np.polynomial.hermite_e.hermegauss(15)
    p = np.average(expit(logits[:, None] + 0.7 * nodes), axis=1, weights=shares)
    outcomes = rng.random(3000) < expit(logits + effects[groups])
    return audited(frame.assign(p=p, y=outcomes, g=groups), {"data.group": "g"})


def trained(rng: np.random.Generator) -> list[str]:
    """Train six candidates, among them the true model, and hold out a test set."""
    config = make_config(None, SETTINGS | {"models": ["logistic", "tree"]})
    dataset = make_dataset(Table(sound_table(rng, 3000, 0.3).drop(columns="p")), config)
    return run_pipeline(prepare(dataset, config)).warnings


CASES: dict[str, Callable[[np.random.Generator], list[str]]] = {
    "300 rows": partial(plain, rows=300, rate=0.3),
    "3,000 rows": partial(plain, rows=3000, rate=0.3),
    "10,000 at 0.5%": partial(plain, rows=10_000, rate=0.005),
    "weights": weighted,
    "down-sampled": thinned,
    "groups": grouped,
    "a run": trained,
}


def rates(case: str, trials: int = TRIALS) -> dict[str, float]:
    """Give the share of trials, in %, in which each warning fires."""
    runs = [CASES[case](np.random.default_rng(seed)) for seed in range(trials)]
    return {
        name: 100 * sum(any(re.search(pattern, each) for each in run) for run in runs) / trials
        for name, pattern in WARNINGS.items()
    }


if __name__ == "__main__":
    table = pd.DataFrame({case: rates(case) for case in CASES}).reset_index(names="warning")
    show(f"Warnings where nothing is wrong, in % of {TRIALS} trials", table)
