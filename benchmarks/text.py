"""Free text: held-out log loss beside three peers, and the cost of ten times the text.

python -m benchmarks.text [accuracy] [peers] [scale]

The peers need ``pip install skrub catboost``.
"""

import sys
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from benchmarks.harness import DATA, cpu_timed, show, winner_of
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.parallel import using_threads

TABLES = {"tate.csv": ("title", "on_paper"), "job_titles.csv": ("emp_title", "high_income")}
SPLITS = 5

Method = Callable[[pd.DataFrame, pd.Series, pd.DataFrame, str], Any]
"""Gives the test rows' probabilities from training rows, their outcomes and the text's name."""


def calibrant(train: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, text: str) -> Any:
    config = make_config(None, {"data.target": "outcome", "split.test_size": 0})
    with using_threads(1):
        model = winner_of(Table.of(train.assign(outcome=outcomes)), config)
        return model.probabilities(model.schema.values_of(test))


def tf_idf(train: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, text: str) -> Any:
    """Fit on every word, pair and character n-gram, with the penalty tuned in five folds."""
    grams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    numbers = train.select_dtypes("number").columns
    columns = make_column_transformer(
        (grams, text),
        (SplineTransformer(knots="quantile"), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    tuned = LogisticRegressionCV(
        Cs=np.geomspace(0.1, 30, 6),
        l1_ratios=(0,),
        scoring="neg_log_loss",
        solver="liblinear",
        use_legacy_attributes=False,
    )
    return make_pipeline(columns, tuned).fit(train, outcomes).predict_proba(test)


def catboost(train: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, text: str) -> Any:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(
        text_features=[text],
        cat_features=train.select_dtypes(exclude="number").columns.drop(text).tolist(),
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    )
    return model.fit(train, outcomes).predict_proba(test)


def skrub(train: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, text: str) -> Any:
    from skrub import tabular_pipeline

    return tabular_pipeline("classifier").fit(train, outcomes).predict_proba(test)


def trials(file: str, method: Method) -> Iterator[dict[str, float]]:
    text, target = TABLES[file]
    rows = pd.read_csv(DATA / file).fillna({text: ""})
    outcomes = rows.pop(target) == "yes"
    for seed in range(SPLITS):
        train, test, known, truth = train_test_split(
            rows, outcomes, test_size=0.2, random_state=seed, stratify=outcomes
        )
        seconds, found = cpu_timed(lambda: method(train, known, test, text))  # noqa: B023
        yield {
            "log loss": log_loss(truth, found),
            "AUC": roc_auc_score(truth, found[:, 1]),
            "CPU seconds": seconds,
        }


def accuracy(*methods: Method) -> None:
    for file in TABLES:
        for method in methods:
            found = pd.DataFrame(trials(file, method))
            found.loc["mean"] = found.mean()
            show(
                f"{file}: {method.__name__}", found.map("{:.4f}".format).reset_index(names="split")
            )


def reviews(rows: int, words: int) -> pd.DataFrame:
    """Make up texts whose words follow Zipf's law, so that more text has more different words."""
    rng = np.random.default_rng(0)
    drawn = rng.zipf(1.3, (rows, words)) % 1_000_000
    letters = str.maketrans("0123456789", "aeioulnrst")
    texts = [" ".join(map(str, each * 7919)).translate(letters) for each in drawn]
    logits = np.sin(drawn).sum(axis=1) / np.sqrt(words)
    liked = logits - logits.mean() + rng.logistic(size=rows) / 2 > 0
    return pd.DataFrame({"review": texts, "age": rng.normal(size=rows), "liked": liked})


def scale() -> None:
    config, found = make_config(None, {"data.target": "liked", "models": ["logistic"]}), []

    def train(table: Table) -> None:
        with using_threads(1):
            winner_of(table, config)

    train(Table.of(reviews(500, 10)))  # The kernels are compiled.
    for rows, words in ((2000, 20), (20_000, 20), (2000, 200)):
        table = Table.of(reviews(rows, words))
        seconds = cpu_timed(lambda: train(table))[0]  # noqa: B023
        tracemalloc.start()
        train(table)
        found.append((f"{rows:,}", words, seconds, tracemalloc.get_traced_memory()[1] / 2**20))
        tracemalloc.stop()
    columns = ["rows", "words a row", "CPU seconds", "peak MB"]
    show("Training the logistic model alone", pd.DataFrame(found, columns=columns))


if __name__ == "__main__":
    studies = {
        "accuracy": lambda: accuracy(calibrant),
        "peers": lambda: accuracy(tf_idf, skrub, catboost),
        "scale": scale,
    }
    for name in sys.argv[1:] or studies:
        studies[name]()
