"""The plain script that a competent user writes today. It tracks nothing and draws nothing."""

import numpy as np
import pandas as pd
import shap
from lime.lime_tabular import LimeTabularExplainer
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

ESTIMATORS = {
    "tree": lambda: DecisionTreeClassifier(random_state=0),
    "svm": SVC,
    "forest": lambda: RandomForestClassifier(min_samples_leaf=5, random_state=0),
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "boosting": lambda: HistGradientBoostingClassifier(
        max_iter=200,
        max_leaf_nodes=16,
        max_features=0.3,
        l2_regularization=1,
        min_samples_leaf=3,
        random_state=0,
    ),
    "blend": lambda: StackingClassifier(
        [(name, ESTIMATORS[name]()) for name in ("logistic", "svm", "forest", "boosting")],
        final_estimator=LogisticRegression(),
    ),
}


def read_telco(path: str) -> list:
    frame = pd.read_csv(path, na_values=" ").drop(columns="customerID")
    outcomes = frame.pop("Churn") == "Yes"
    return train_test_split(frame, outcomes, test_size=0.2, stratify=outcomes, random_state=0)


def pipeline_of(name: str) -> Pipeline:
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", drop="if_binary", sparse_output=False),
    )
    return make_pipeline(encoder, ESTIMATORS[name]())


def train(frame: pd.DataFrame, outcomes: pd.Series, threads: int) -> dict[str, dict]:
    models = {}
    for name in ESTIMATORS:
        models[name] = {} if name == "svm" else {"raw": pipeline_of(name).fit(frame, outcomes)}
        for method in ("sigmoid", "isotonic"):
            calibrated = CalibratedClassifierCV(
                pipeline_of(name), method=method, ensemble=False, n_jobs=threads
            )
            models[name][method] = calibrated.fit(frame, outcomes)
    return models


def explain(model, training: pd.DataFrame, rows: pd.DataFrame) -> None:
    """shap and lime take neither text nor blanks, so they get codes and medians."""
    levels = {name: np.unique(cells) for name, cells in training.select_dtypes("str").items()}

    def coded(frame: pd.DataFrame) -> np.ndarray:
        frame = frame.assign(
            **{name: np.searchsorted(known, frame[name]) for name, known in levels.items()}
        )
        return frame.fillna(training.median(numeric_only=True)).to_numpy(float)

    def predict(codes: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(codes, columns=training.columns)
        return model.predict_proba(
            frame.assign(**{n: known[frame[n].astype(int)] for n, known in levels.items()})
        )

    shap.PermutationExplainer(lambda codes: predict(codes)[:, 1], coded(training)[:100], seed=0)(
        coded(rows), silent=True
    )
    categories = [training.columns.get_loc(name) for name in levels]
    lime = LimeTabularExplainer(coded(training), categorical_features=categories, random_state=0)
    for row in coded(rows):
        lime.explain_instance(row, predict)


def fit_and_choose(path: str, threads: int) -> tuple[list, pd.DataFrame, pd.DataFrame]:
    """Give each model's best candidate, with the training and the test rows."""
    frame, test, outcomes, test_outcomes = read_telco(path)
    best = []
    for candidates in train(frame, outcomes, threads).values():
        briers = {}
        for model in candidates.values():
            probabilities = model.predict_proba(test)[:, 1]
            calibration_curve(test_outcomes, probabilities, n_bins=10, strategy="quantile")
            briers[model] = brier_score_loss(test_outcomes, probabilities)
        best.append(min(briers, key=briers.get))
    return best, frame, test
