"""Calibrant beside the plain script in baseline.py, on Telco.

python -m benchmarks.speed [training] [scoring] [job]
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks import baseline
from benchmarks.harness import candidates_of, config_of, run_job, show, timed
from calibrant import Model
from calibrant.data.dataset import load_dataset
from calibrant.parallel import cores, using_threads
from calibrant.training.fits import cross_calibrate
from calibrant.training.pipeline import fit_models, prepare

EXPLAINED, BATCH = 100, 50_000
TIMED = 5
"""The script explains one row after another, so it is timed on a few, and that is scaled up."""
CONFIG = config_of("telco", {"explain.rows": EXPLAINED, "explain.lime.rows": EXPLAINED})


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
        seconds = timed(ours)[0], timed(lambda: baseline.train(frame, outcomes, 1))[0]
    return [compared("Training and calibration, one thread, s", *seconds)]


def scoring() -> list[dict]:
    frame, test, outcomes, _ = baseline.read_telco(CONFIG.data.path)
    theirs = baseline.train(frame, outcomes, 1)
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


def job() -> list[dict]:
    fitting, (models, frame, test) = timed(
        lambda: baseline.fit_and_choose(CONFIG.data.path, cores())
    )
    baseline.explain(models[0], frame, test[:1])  # shap compiles its code once.
    explaining, _ = timed(lambda: [baseline.explain(each, frame, test[:TIMED]) for each in models])
    theirs = fitting + explaining * EXPLAINED / TIMED
    with tempfile.TemporaryDirectory() as folder:
        uncached = CONFIG.model_copy(
            update={"compute": CONFIG.compute.model_copy(update={"cache_mb": 0})}
        )
        first, later = (run_job(uncached, Path(folder)) for _ in range(2))
    show(
        "Where the first job's time goes",
        pd.DataFrame(first.steps.items(), columns=["step", "done at second"]),
    )
    return [
        compared("The whole job in a new folder, s", first.seconds, theirs),
        compared("The whole job once the stores exist, no fit reused, s", later.seconds, theirs),
    ]


if __name__ == "__main__":
    studies = {study.__name__: study for study in (training, scoring, job)}
    show("Speed", pd.DataFrame(row for name in sys.argv[1:] or studies for row in studies[name]()))
