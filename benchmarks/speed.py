"""Calibrant beside the plain script in baseline.py, on Telco.

python -m benchmarks.speed [training] [scoring]
"""

import sys
from itertools import product

import pandas as pd

from benchmarks import baseline
from benchmarks.harness import candidates_of, config_of, show, timed
from calibrant import Model
from calibrant.data.dataset import load_dataset
from calibrant.parallel import using_threads
from calibrant.training.fits import cross_calibrate
from calibrant.training.pipeline import fit_models, prepare

BATCH, CONFIG = 50_000, config_of("telco")


def compared(work: str, ours: float, theirs: float) -> dict:
    return {"work": work, "Calibrant": ours, "plain script": theirs, "times faster": theirs / ours}


def training() -> list[dict]:
    setup = prepare(load_dataset(CONFIG), CONFIG)
    frame, _, outcomes, _ = baseline.read_telco(CONFIG.data.path)

    def ours() -> None:
        for fit in fit_models(setup):
            for method in fit.plan.calibrators:
                cross_calibrate(fit, method, setup.dataset, setup.split)

    with using_threads(1):
        seconds = timed(ours)[0], timed(lambda: baseline.train(frame, outcomes))[0]
    return [compared("Training and calibration, one thread, s", *seconds)]


def scoring() -> list[dict]:
    frame, test, outcomes, _ = baseline.read_telco(CONFIG.data.path)
    theirs = baseline.train(frame, outcomes)
    ours = {each.name: Model(each.model) for each in candidates_of(load_dataset(CONFIG), CONFIG)}
    batch, row = test.sample(BATCH, replace=True, random_state=0), test[:1]
    sizes = {f"{BATCH:,} rows": (batch, 3), "one row": (row, 201)}
    found = []
    for (size, (rows, repeats)), name in product(sizes.items(), theirs):
        with using_threads(1):
            models = ours[f"{name}+platt"], theirs[name]["sigmoid"]
            ms = [
                1000 * timed(lambda m=model, r=rows: m.predict_proba(r), repeats)[0]
                for model in models
            ]
        found.append(compared(f"Scoring {size}, {name}, one thread, ms", *ms))
    return found


if __name__ == "__main__":
    studies = {study.__name__: study for study in (training, scoring)}
    show("Speed", pd.DataFrame(row for name in sys.argv[1:] or studies for row in studies[name]()))
