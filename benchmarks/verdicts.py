"""Whether what an audit says is true: its verdicts, its segments and its cost.

python -m benchmarks.verdicts [verdicts] [segments] [scaling]
"""

import sys
import time
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.harness import show
from benchmarks.simulation import DISTORTIONS, at_rate
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.config import EvaluationConfig, make_config
from calibrant.evaluation.audit import audit_table
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.segments import find_segments
from calibrant.evaluation.verdict import forecasts_of, judge

RATES = (0.003, 0.03, 0.3)
EVENTS = (15, 50, 200, 1000)
SPREADS = (1.0, 1.5)
"""These deviations of the true log odds give an AUC of about 0.75 and 0.83."""
CLASSES, MARGIN = ("0", "1"), EvaluationConfig().margin


def drawn(truth: np.ndarray, p: np.ndarray, rng: np.random.Generator) -> Predictions:
    """Draw outcomes from the truth, and put a forecast beside them."""
    return Predictions((rng.random(len(p)) < truth).astype(int), np.column_stack([1 - p, p]))


def verdict_shares(kind: str, rate: float, events: int, trials: int) -> dict[str, float]:
    """Give each verdict's share of the trials, in %, for one kind of forecast."""
    rng, seen = np.random.default_rng([events, round(1000 * rate)]), Counter[str]()
    for spread in SPREADS:
        truth = at_rate(rng.normal(0, spread, round(events / rate)), rate)
        p = DISTORTIONS[kind](truth)
        for _ in range(trials // len(SPREADS)):
            seen[judge(forecasts_of(drawn(truth, p, rng), CLASSES), MARGIN).verdict] += 1
    names = ("calibrated", "inconclusive", "miscalibrated")
    return {name: 100 * seen[name] / trials for name in names}


def verdicts(trials: int = 200) -> None:
    """Show how often each forecast gets each verdict."""
    table = []
    for kind, events in product(DISTORTIONS, EVENTS):
        shares = {rate: verdict_shares(kind, rate, events, trials) for rate in RATES}
        cells = {f"{r:.1%}": " / ".join(f"{s:g}" for s in shares[r].values()) for r in RATES}
        table.append({"forecast": kind, "events": events} | cells)
    title = f"Calibrated / inconclusive / miscalibrated by base rate, in % of {trials} trials"
    show(title, pd.DataFrame(table))


def customers(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Draw 20 columns, a forecast at a rate of 30%, and a tenth of the rows by two columns."""
    numbers, levels = rng.normal(size=(rows, 14)), rng.integers(4, size=(rows, 6))
    frame = pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(levels).add_prefix("c"))
    p = at_rate(numbers[:, :4] @ [0.6, -0.5, 0.4, 0.3] + 0.4 * (levels[:, 1] == 0), 0.3)
    return frame, p, (levels[:, 0] == 2) & (numbers[:, 0] > 0.2533)


def segment_trial(seed: int, odds: float, overall: float, rows: int = 20_000) -> dict[str, bool]:
    """Search a table whose odds are ``overall`` times off, and ``odds`` times more in a tenth."""
    rng = np.random.default_rng(seed)
    frame, p, inside = customers(rows, rng)
    truth = expit(logit(p) + np.log(overall) + np.log(odds) * inside)
    columns = {
        Column(name, "category", tuple("abcd")) if name[0] == "c" else Column(name, "number"): cells
        for name, cells in zip(frame, frame.to_numpy(float).T, strict=True)
    }
    found = find_segments(drawn(truth, p, rng), CLASSES, columns, seed)
    named = bool(found) and set(found[0].columns) == {"c0", "x0"} and "c0 is c" in found[0].rule
    return {"any segment": bool(found), "that one first": named, "a second": len(found) > 1}


def segments(trials: int = 200) -> None:
    """Show how often a segment is named, where there is one and where there is none."""
    cases = {
        "a tenth has doubled odds": (2, 1),
        "the same, and all odds are 1.5 times off": (2, 1.5),
        "nothing is wrong": (1, 1),
        "all odds are 2 times off": (1, 2),
    }
    shares = {
        name: 100 * pd.DataFrame(segment_trial(seed, *case) for seed in range(trials)).mean()
        for name, case in cases.items()
    }
    show(f"Segments named, in % of {trials} trials", pd.DataFrame(shares).T.reset_index(names=""))


def scaling() -> None:
    """Show the processor time of an audit with 20 columns to search, one segment among them."""
    rng, config, table = np.random.default_rng(0), make_config(None, {"data.target": "y"}), []
    for rows in (10_000, 100_000, 1_000_000):
        frame, p, inside = customers(rows, rng)
        frame = frame.assign(p=p, y=rng.random(rows) < expit(logit(p) + np.log(2) * inside))
        seconds = []
        for _ in range(3):
            start = time.process_time()
            audit_table(Table(frame), ["p"], config)
            seconds.append(time.process_time() - start)
        table.append({"rows": f"{rows:,}", "seconds": np.median(seconds)})
    show("An audit, with intervals and the search", pd.DataFrame(table))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (verdicts, segments, scaling)}
    for name in sys.argv[1:] or studies:
        studies[name]()
