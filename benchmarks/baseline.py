"""The same models as a competent user trains and calibrates them with scikit-learn alone."""

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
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


def train(frame: pd.DataFrame, outcomes: pd.Series) -> dict[str, dict]:
    models = {}
    for name in ESTIMATORS:
        models[name] = {} if name == "svm" else {"raw": pipeline_of(name).fit(frame, outcomes)}
        for method in ("sigmoid", "isotonic"):
            calibrated = CalibratedClassifierCV(pipeline_of(name), method=method, ensemble=False)
            models[name][method] = calibrated.fit(frame, outcomes)
    return models
