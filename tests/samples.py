"""Tables and models that many tests share."""

from functools import cache
from itertools import product
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from benchmarks.harness import DATA, candidates_of
from calibrant import Model
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.data.dataset import make_dataset
from calibrant.evaluation.audit import audit_table
from calibrant.models.calibrators import METHODS
from calibrant.training.pipeline import prepare, run_pipeline

ROOT = Path(__file__).parents[1]
BUILT_IN = ["tree", "svm", "forest", "logistic", "boosting", "naive_bayes"]
SMALL = {name: {} for name in BUILT_IN} | {
    "forest": {"n_estimators": 15},
    "boosting": {"max_iter": 15},
}
QUICK = {
    "models": ["tree", "logistic"],
    "calibrators": ["platt"],
    "split.folds": 3,
    "evaluation.resamples": 100,
    "explain.candidates": "none",
}
"""Settings for a job whose point is not the models."""


def public_file(path):
    """A published table, from the folder that CALIBRANT_TABLES names or from beside it."""
    if not (DATA / path).exists():
        pytest.skip(f"the public table {Path(path).name} is not here")
    return DATA / path


def loans(rows=1200, seed=0, odds=1.0):
    """Numbers, a category, a boolean and blanks. ``odds`` multiplies those of a default."""
    rng = np.random.default_rng(seed)
    income, age = rng.normal(50, 15, rows).round(2), rng.integers(18, 80, rows)
    region = rng.choice(["north", "south", "east", "west"], rows)
    owner = rng.choice(["yes", "no"], rows)
    logit = (50 - income) / 12 + (45 - age) / 30 + (region == "south") - (owner == "yes") - 0.6
    frame = pd.DataFrame({"id": [f"L{seed}-{row:05}" for row in range(rows)]})
    return frame.assign(
        income=np.where(rng.random(rows) < 0.02, np.nan, income),
        age=age,
        region=region,
        owner=owner,
        default=np.where(rng.random(rows) < expit(logit + np.log(odds)), "yes", "no"),
    )


def graded(rows=1200, seed=0):
    """The same features, with an outcome of three classes."""
    frame, rng = loans(rows, seed), np.random.default_rng([seed, 1])
    logits = [(frame["income"].fillna(50) - 50) / 10, (frame["age"] - 45) / 15, frame["age"] * 0]
    chances = softmax(np.column_stack(logits), axis=1).cumsum(axis=1)
    return frame.assign(default=np.array([*"abc"])[(rng.random((rows, 1)) > chances).sum(axis=1)])


def config_for(settings=None):
    return make_config(None, {"data.target": "default", "data.id": "id"} | QUICK | (settings or {}))


def dataset_of(frame, settings=None):
    return make_dataset(Table(frame), config_for(settings))


def trained(frame, settings=None):
    """Every candidate, by name."""
    found = candidates_of(dataset_of(frame, settings), config_for(settings))
    return {candidate.name: candidate for candidate in found}


def compared(frame, settings=None, test=None):
    """The comparison of a run, by default of logistic regression alone."""
    config = config_for({"models": "logistic"} | (settings or {}))
    dataset = make_dataset(Table(frame), config, None if test is None else Table(test))
    return run_pipeline(prepare(dataset, config))


def audited(frame, settings=None, columns=("p",)):
    """The comparison of an audit, whose outcome is the column y."""
    config = make_config(None, {"data.target": "y", "evaluation.resamples": 100} | (settings or {}))
    return audit_table(Table(frame), columns, config)[0]


@cache
def model(base="logistic", method="platt", table=loans):
    settings = {"models": {base: SMALL[base]}, "calibrators": method, "explain.background_rows": 20}
    return trained(table(), settings)[f"{base}+{method}"].model


def served(*which):
    """That model as a user holds it."""
    return Model(model(*which))


def metrics_of(summary):
    return {candidate["name"]: candidate["metrics"] for candidate in summary["candidates"]}


def brute_force(model, row):
    """Shapley's formula, over every set of columns."""
    background, columns = model.background, len(row)
    worth = {
        kept: background.weights @ model.outputs(np.where(kept, row, background.values))
        for kept in product([False, True], repeat=columns)
    }
    return np.array(
        [
            sum(
                (worth[(*kept[:at], True, *kept[at + 1 :])] - worth[kept])
                / (columns * comb(columns - 1, sum(kept)))
                for kept in worth
                if not kept[at]
            )
            for at in range(columns)
        ]
    )


def varied(source, rows, seed):
    """Add a skewed number with infinities, moments around 1970, and a category of many levels."""
    frame, rng = source(rows, seed), np.random.default_rng([seed, 3])
    debt = rng.lognormal(8, 1.5, rows) * np.where(frame["default"].isin(["yes", "a"]), 2, -0.1)
    return frame.assign(
        debt=np.where(rng.random(rows) < 0.05, np.inf, debt),
        opened=pd.to_datetime(rng.integers(-2000, 2000, rows) * 6, unit="h"),
        shop=[f"Shop {number}" for number in rng.integers(55, size=rows)],
        insured=rng.integers(2, size=rows),
    )


def awkward(source):
    """New rows with blanks, unknown categories and extreme numbers."""
    frame, rng = varied(source, 300, 1), np.random.default_rng(1)
    frame.loc[:20, ["region", "shop", "owner"]] = "new"
    frame.loc[15:18, "debt"] = [-np.inf, 1e300, -1e300, 0]
    return frame.mask(rng.random(frame.shape) < 0.1)


def every_model_and_calibrator(frame, models):
    """Each model with the two usual calibrators, and logistic regression with every other."""
    usual = {"models": models, "calibrators": ["platt", "isotonic"], "split.folds": 2}
    return trained(frame, usual | {"models": "logistic", "calibrators": [*METHODS]}) | trained(
        frame, usual
    )
