"""False alarms, power and automatic recalibration of the nightly checks, on real tables.

python -m benchmarks.nights [quiet] [power] [replays]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.harness import config_of, show, winner_of
from calibrant.config import Config, make_config
from calibrant.data.reading import read_table
from calibrant.data.table import Table
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.checks import Evidence, run_checks
from calibrant.monitoring.history import Version
from calibrant.monitoring.replay import replay

NIGHTS = 100
SHUFFLED = ("adult", "bank", "taiwan", "elec")
in_parallel = Parallel(n_jobs=-1)


def rows_of(table: Table, rows: np.ndarray | slice) -> Table:
    return replace(table, frame=table.frame.iloc[rows])


def shuffled(name: str, seed: int) -> tuple[CalibratedModel, np.ndarray, np.ndarray]:
    """The winner on 5,000 random rows, and the values and outcomes of the other rows."""
    config = config_of(name, {"split.ordered": False, "seed": seed})
    table = read_table(config.data)
    order = np.random.default_rng(seed).permutation(len(table))
    model, rest = winner_of(rows_of(table, order[:5000]), config), rows_of(table, order[5000:])
    outcomes, _ = model.target.read(rest[model.target.name], rest.notation)
    return model, model.schema.read(rest).values, outcomes


def check(
    model: CalibratedModel, values: np.ndarray, outcomes: np.ndarray | None
) -> tuple[set, Evidence]:
    labelled = None if outcomes is None else Predictions(outcomes, model.probabilities(values))
    evidence = Evidence(model, Config().monitor, values, labelled)
    results = run_checks(evidence)
    assert all(result.status != "error" for result in results), results
    return {result.name for result in results if result.status == "alert"}, evidence


def quiet_nights(name: str, seed: int) -> list[dict]:
    (model, values, outcomes), rng, nights = shuffled(name, seed), np.random.default_rng(seed), []
    for rows in np.repeat([200, 1000, 5000], NIGHTS):
        batch = rng.choice(len(values), rows, replace=False)
        alerts, evidence = check(model, values[batch], outcomes[batch])
        naive = (evidence.drift["p_value"] < 0.05).any()
        nights.append(
            {"rows": rows, "nights": 1, "Calibrant": bool(alerts), "a test a column at 5%": naive}
        )
    return nights


def quiet() -> None:
    found = in_parallel(delayed(quiet_nights)(name, seed) for name in SHUFFLED for seed in (0, 1))
    nights = pd.DataFrame([night for case in found for night in case])
    show("Nights that alert, with no drift", nights.groupby("rows").sum().reset_index())


def power_trials(name: str) -> dict:
    (model, values, outcomes), rng = shuffled(name, 0), np.random.default_rng(0)

    def night(weights: np.ndarray, labelled: bool) -> set:
        batch = rng.choice(len(values), 1000, p=weights / weights.sum())
        return check(model, values[batch], outcomes[batch] if labelled else None)[0]

    doubled = 1.0 + outcomes  # Drawing positives twice as often doubles every row's odds.
    nearer = 1.5 - model.probabilities(values).max(axis=1)
    trials = [
        (
            any("calibration" in night(doubled, True) for _ in range(2)),
            "confidence" in night(nearer**2, False),
        )
        for _ in range(NIGHTS)
    ]
    caught, unsure = 100 * np.mean(trials, axis=0)
    return {
        "table": name,
        "odds doubled, within two nights": caught,
        "nearer the boundary, one night": unsure,
    }


def power() -> None:
    rows = in_parallel(delayed(power_trials)(name) for name in SHUFFLED)
    show(f"Caught, in % of {NIGHTS} trials of 1,000 rows a night", pd.DataFrame(rows))


def replay_of(name: str) -> dict:
    config = config_of(name, {"split.ordered": False})
    table = read_table(config.data)
    champion = Version("1", winner_of(rows_of(table, slice(12_000)), config))

    def nights(settings: dict) -> list:
        return list(
            replay(
                champion,
                [rows_of(table, slice(12_000, None))],
                [],
                1000,
                make_config(config, settings),
            )
        )

    frozen, automatic = (
        nights({"monitor.challenger": "none"}),
        nights({"monitor.promotion": "automatic"}),
    )
    before, after = (
        np.mean([night.metrics["calibration_error"] for night in run if night.assessment])
        for run in (frozen, automatic)
    )
    return {
        "table": name,
        "champion": champion.model.name,
        "batches": len(frozen),
        "alerts when frozen": sum(night.status == "alert" for night in frozen),
        "promotions": sum(night.promote for night in automatic),
        "error, frozen": before,
        "error, automatic": after,
        "cut, %": 100 * (1 - after / before),
    }


def replays() -> None:
    rows = in_parallel(delayed(replay_of)(name) for name in ("bank", "elec"))
    show("Trained on the first 12,000 rows, then 1,000 rows a night", pd.DataFrame(rows))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (quiet, power, replays)}
    for name in sys.argv[1:] or studies:
        studies[name]()
