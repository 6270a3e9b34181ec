"""Calibrant's SHAP and LIME beside shap's general explainers and stock lime.

python -m benchmarks.explanations [peers] [threads]

The peers explain the same fitted model, with the same calibrator, in two forms. "pipeline" is what
users have: a scikit-learn pipeline on the table's own text, decoded from the codes that shap needs.
"bare" is the fastest that shap can be made: the estimator alone behind Calibrant's encoder.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import shap
from joblib import Parallel, delayed
from lime.lime_tabular import LimeTabularExplainer
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from benchmarks.harness import candidates_of, config_of, show, timed
from calibrant.config import LimeConfig
from calibrant.data.dataset import make_dataset
from calibrant.data.reading import read_table
from calibrant.data.splitting import split_rows
from calibrant.explanation.shapley import contributions
from calibrant.explanation.surrogate import Lime
from calibrant.models.encoding import BLANK, EQUALS, SCALED
from calibrant.models.model import CalibratedModel
from calibrant.models.plans import Plan, make_plans
from calibrant.parallel import using_threads

ROWS, PEER_ROWS, KERNEL_ROWS, LIME_ROWS, SEEDS = 200, 5, 2, 20, 3
Predict = Callable[[np.ndarray], np.ndarray]


def encoder_of(model: CalibratedModel, frame: pd.DataFrame) -> Pipeline:
    """scikit-learn's usual encoders, with their outputs arranged and scaled as the model's are."""
    columns, encoder = model.schema.columns, model.scorer.encoder
    text = [column.name for column in columns if frame[column.name].dtype.kind == "O"]
    numbers = [column.name for column in columns if column.name not in text]
    usual = ColumnTransformer(
        [
            ("text", OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
            ("numbers", SimpleImputer(strategy="median", add_indicator=True), numbers),
        ],
        verbose_feature_names_out=False,
    )
    names, wanted = list(usual.fit(frame).get_feature_names_out()), []
    for position, operation, a in zip(encoder.columns, encoder.operations, encoder.a, strict=True):
        column = columns[position]
        if column.name in numbers:
            wanted.append("missingindicator_" * int(operation == BLANK) + column.name)
        else:
            level = "nan" if operation == BLANK else column.text(a if operation == EQUALS else 1)
            wanted.append(f"{column.name}_{level}")
    order, scaled = [names.index(name) for name in wanted], encoder.operations == SCALED
    centre, spread = np.where(scaled, encoder.a, 0), np.where(scaled, encoder.b, 1)
    return make_pipeline(
        usual, FunctionTransformer(lambda x: ((x[:, order] - centre) / spread).astype("f"))
    )


def peers_of(
    model: CalibratedModel, estimator, values: np.ndarray, outcomes: np.ndarray
) -> tuple[Predict, Predict]:
    frame_of, bare = model.schema.frame_of, model.scorer.encoder.transform
    usual = encoder_of(model, frame_of(values)).fit(frame_of(values))
    estimator.fit(bare(values), outcomes)

    def predict(features: np.ndarray) -> np.ndarray:
        margin = model.scorer.link == "margin"
        scores = (
            estimator.decision_function(features)
            if margin
            else estimator.predict_proba(features)[:, 1]
        )
        return model.calibrator.outputs(scores[:, None])[:, 0]

    peers = (
        lambda rows: predict(usual.transform(frame_of(rows))),
        lambda rows: predict(bare(rows)),
    )
    for peer in peers:
        assert np.allclose(peer(values[:300]), model.outputs(values[:300])[:, 0], atol=1e-2)
    return peers


def shap_row(model: CalibratedModel, pipeline: Predict, bare: Predict, rows: np.ndarray) -> dict:
    few, background = rows[:PEER_ROWS], model.background.values
    reference = contributions(model, few, tolerance=3e-4).shapley[..., 0]

    def error(values: np.ndarray) -> float:
        true = reference[: len(values)]
        return float(np.sqrt(np.mean((values - true) ** 2) / np.mean(true**2)))

    def by_permutation(predict: Predict, rows: np.ndarray) -> tuple[float, np.ndarray]:
        explainer = shap.PermutationExplainer(predict, background, seed=0)
        explainer(rows[:1], max_evals=2 * rows.shape[1] + 1, silent=True)  # It compiles too.
        seconds, found = timed(lambda: explainer(rows, silent=True))
        return seconds / len(rows), found.values

    kernel = shap.KernelExplainer(pipeline, background)
    with using_threads(1):
        seconds, found = timed(lambda: contributions(model, rows), 3)
        permutation, permuted = by_permutation(pipeline, few)
        bare_permutation, _ = by_permutation(bare, few[:1])
        regression, regressed = timed(
            lambda: kernel.shap_values(few[:KERNEL_ROWS], l1_reg=False, silent=True)
        )
    ours = seconds / len(rows)
    return {
        "ms a row": 1000 * ours,
        "error": error(found.shapley[:PEER_ROWS, :, 0]),
        "Permutation ms": 1000 * permutation,
        "its error": error(permuted),
        "times faster": permutation / ours,
        "than bare": bare_permutation / ours,
        "Kernel ms": 1000 * regression / KERNEL_ROWS,
        "Kernel error": error(regressed),
        "than Kernel": regression / KERNEL_ROWS / ours,
    }


def lime_row(model: CalibratedModel, predict: Predict, rows: np.ndarray) -> dict:
    sample = model.background.sample
    discrete = [at for at, column in enumerate(model.schema.columns) if column.is_discrete]
    fill = np.nanmedian(sample, axis=0).round()  # Stock lime fails on a blank.
    sample, rows = (np.where(np.isnan(each), fill, each) for each in (sample, rows[:LIME_ROWS]))
    lime, no_shap = Lime(model, LimeConfig()), np.zeros(rows.shape[1])

    def ours(row: np.ndarray, seed: int) -> tuple[set, float]:
        found = lime.explain(row, no_shap, seed)
        return set(found.rules["column"][:5]), found.fidelity

    def stock(row: np.ndarray, seed: int) -> tuple[set, float]:
        explainer = LimeTabularExplainer(sample, categorical_features=discrete, random_state=seed)
        found = explainer.explain_instance(
            row, lambda x: np.column_stack([1 - (p := predict(x)), p])
        )
        return {at for at, _ in found.as_map()[1][:5]}, found.score

    def measure(explain: Callable, prefix: str) -> dict:
        with using_threads(1):
            seconds, found = timed(
                lambda: [[explain(row, seed) for seed in range(SEEDS)] for row in rows]
            )
        overlaps = [
            len(a & b) / len(a | b) for row in found for (a, _), (b, _) in combinations(row, 2)
        ]
        return {
            f"{prefix}ms a row": 1000 * seconds / len(rows) / SEEDS,
            f"{prefix}Jaccard": float(np.mean(overlaps)),
            f"{prefix}R²": float(np.mean([fidelity for row in found for _, fidelity in row])),
        }

    return measure(ours, "") | measure(stock, "stock ")


def cases(name: str) -> Iterator[tuple[Plan, CalibratedModel, tuple, np.ndarray]]:
    """Each model of a table, with its training rows and the rows to explain."""
    config = config_of(name, {"calibrators": "platt", "data.test_path": None})
    table = read_table(config.data)
    # As many rows as Telco has, so that the SVM is the exact one.
    dataset = make_dataset(replace(table, frame=table.frame[:7043]), config)
    split = split_rows(dataset, config.split, config.seed)
    train = dataset.values[split.train], dataset.outcomes[split.train]
    plans, candidates = make_plans(config, dataset), candidates_of(dataset, config)
    for plan, candidate in zip(plans, candidates, strict=True):
        yield plan, candidate.model, train, dataset.values[split.test[:ROWS]]


def beside_peers(name: str) -> list[tuple[dict, dict]]:
    found = []
    for plan, model, train, rows in cases(name):
        pipeline, bare = peers_of(model, plan.estimator(), *train)
        case = {"table": name, "model": plan.name}
        shapley, lime = shap_row(model, pipeline, bare, rows), lime_row(model, pipeline, rows)
        found.append((case | shapley, case | lime))
    return found


def peers() -> None:
    telco, adult = Parallel(n_jobs=2)(delayed(beside_peers)(name) for name in ("telco", "adult"))
    shap_rows, lime_rows = zip(*telco, *adult, strict=True)
    show("SHAP, one thread", pd.DataFrame(shap_rows))
    show(f"LIME, one thread, {SEEDS} seeds", pd.DataFrame(lime_rows))


def threads() -> None:
    def seconds(model: CalibratedModel, rows: np.ndarray, count: int) -> float:
        with using_threads(count):
            return timed(lambda: contributions(model, rows), 3)[0]

    found = [
        {"model": plan.name, "times faster": seconds(model, rows, 1) / seconds(model, rows, 2)}
        for plan, model, _, rows in cases("telco")
    ]
    show("SHAP on Telco, two threads against one", pd.DataFrame(found))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (peers, threads)}
    for name in sys.argv[1:] or studies:
        studies[name]()
