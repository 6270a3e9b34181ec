"""Models as teams train them, on a table with blanks and categories."""

import joblib
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import samples
from calibrant import Model
from calibrant.data.dataset import load_dataset
from calibrant.tracking.model_sources import open_configured
from calibrant.training.pipeline import prepare, run_pipeline
from samples import loans

CATEGORIES = ["region", "owner", "grade"]
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def table(rows=900, seed=0, source=loans):
    """It adds a category with blanks, and one whose levels are numbers."""
    frame, rng = source(rows, seed), np.random.default_rng([seed, 2])
    risky = frame["default"].isin(["yes", "a"])
    grade = np.where(risky & (rng.random(rows) < 0.3), 20, rng.choice([10, 20, 30], rows))
    return frame.assign(region=frame["region"].mask(rng.random(rows) < 0.05), grade=grade)


def features(frame, name):
    """The frame as that kind of model takes it."""
    rows = frame.drop(columns=["id", "default"], errors="ignore")
    if name.startswith("catboost"):
        return rows.assign(region=rows["region"].fillna("nan"))
    coded = name in ("lightgbm", "xgboost", "histogram")
    return rows.astype(dict.fromkeys(CATEGORIES, "category")) if coded else rows


def encoded(*steps):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((numbers, ["income", "age"]), (levels, CATEGORIES))
    return make_pipeline(columns, *steps)


def untrained(name, trees=20):
    catboost = {"iterations": trees, "depth": 4, "cat_features": CATEGORIES, **QUIET}
    return {
        "lightgbm": LGBMClassifier(n_estimators=trees, min_data_per_group=5, verbose=-1, n_jobs=1),
        "xgboost": XGBClassifier(
            n_estimators=trees, enable_categorical=True, max_cat_to_onehot=3, n_jobs=1
        ),
        "catboost": CatBoostClassifier(max_ctr_complexity=1, **catboost),
        "catboost with combinations": CatBoostClassifier(**catboost | {"iterations": 200}),
        "histogram": HistGradientBoostingClassifier(max_iter=trees),
        "forest": encoded(RandomForestClassifier(trees, min_samples_leaf=3, random_state=0)),
        "gradient": encoded(GradientBoostingClassifier(n_estimators=trees)),
    }[name]


def fitted(name, source=loans, trees=20):
    past = table(1500, 1, source)
    outcomes = past["default"]
    if name == "xgboost":  # It only takes numbered classes.
        outcomes = pd.factorize(outcomes, sort=True)[0]
    return untrained(name, trees).fit(features(past, name), outcomes)


def compared(trained, frame, settings=None, file="rows.csv"):
    """Calibrates a model or its file on a table that has been through a file, as a run does."""
    if not isinstance(trained, str | None):
        joblib.dump(trained, trained := "old.joblib")
    frame.to_csv(file, index=False) if file.endswith("csv") else frame.to_parquet(file)
    own = {"data.path": file, "models": {"old": {"trained": trained}}, "calibrators": "raw"}
    own |= {"split.test_size": 0, "split.folds": 2}
    config = samples.config_for(own | {"explain.background_rows": 10} | (settings or {}))
    return run_pipeline(prepare(load_dataset(config), config, given=open_configured(config)))


def adopted(*arguments, **options):
    return Model(compared(*arguments, **options).winner.model)


def assert_same(model, frame, own):
    np.testing.assert_allclose(model.predict_proba(frame), own, rtol=0, atol=1e-6)
