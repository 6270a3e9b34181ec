"""Calibrant's SHAP and LIME beside shap's general explainers and stock lime.

python -m benchmarks.explanations

The peers explain the same fitted model, with the same calibrator, in two forms. "pipeline" is what
users have: a scikit-learn pipeline on the table's own text, decoded from the codes that shap needs.
"bare" is the fastest that shap can be made: the estimator alone behind Calibrant's encoder.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import shap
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
from calibrant.models.model import Model
from calibrant.models.plans import make_plans
from calibrant.parallel import using_threads

ROWS, PEER_ROWS, LIME_ROWS, SEEDS = 200, 6, 20, 3
Predict = Callable[[np.ndarray], np.ndarray]


def encoder_of(model: Model, frame: pd.DataFrame) -> Pipeline:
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
    model: Model, estimator, values: np.ndarray, outcomes: np.ndarray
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
        assert np.allclose(peer(values[:300]), model._outputs(values[:300])[:, 0], atol=1e-2)
    return peers


def shap_row(model: Model, pipeline: Predict, bare: Predict, rows: np.ndarray) -> dict:
    few, background = rows[:PEER_ROWS], model.background.values
    reference = contributions(model, few, tolerance=3e-4).shapley[..., 0]

    def error(values: np.ndarray) -> float:
        return float(np.sqrt(np.mean((values - reference) ** 2) / np.mean(reference**2)))

    def by_permutation(predict: Predict, rows: np.ndarray) -> tuple[float, np.ndarray]:
        explainer = shap.PermutationExplainer(predict, background, seed=0)
        explainer(rows[:1], max_evals=2 * rows.shape[1] + 1, silent=True)  # It compiles too.
        seconds, found = timed(lambda: explainer(rows, silent=True))
        return seconds / len(rows), found.values

    kernel = shap.KernelExplainer(pipeline, background)
    with using_threads(1):
        seconds, found = timed(lambda: contributions(model, rows), 3)
        permutation, permuted = by_permutation(pipeline, few)
        bare_permutation, _ = by_permutation(bare, few[:2])
        regression, regressed = timed(lambda: kernel.shap_values(few, l1_reg=False, silent=True))
    with using_threads(2):
        two_threads, _ = timed(lambda: contributions(model, rows), 3)
    ours = seconds / len(rows)
    return {
        "ms a row": 1000 * ours,
        "error": error(found.shapley[:PEER_ROWS, :, 0]),
        "Permutation ms": 1000 * permutation,
        "its error": error(permuted),
        "times faster": permutation / ours,
        "than bare": bare_permutation / ours,
        "Kernel ms": 1000 * regression / len(few),
        "Kernel error": error(regressed),
        "than Kernel": regression / len(few) / ours,
        "2 threads": seconds / two_threads,
    }


def lime_row(model: Model, predict: Predict, rows: np.ndarray) -> dict:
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


def main() -> None:
    shap_rows, lime_rows = [], []
    for name in ("telco", "adult"):
        config = config_of(name, {"calibrators": "platt", "data.test_path": None})
        table = read_table(config.data)
        # As many rows as Telco has, so that the SVM is the exact one.
        dataset = make_dataset(replace(table, frame=table.frame[:7043]), config)
        split = split_rows(dataset, config.split, config.seed)
        train, rows = (
            (dataset.values[split.train], dataset.outcomes[split.train]),
            dataset.values[split.test[:ROWS]],
        )
        for plan, candidate in zip(
            make_plans(config, dataset), candidates_of(dataset, config), strict=True
        ):
            pipeline, bare = peers_of(candidate.model, plan.estimator(), *train)
            case = {"table": name, "model": plan.name}
            shap_rows.append(case | shap_row(candidate.model, pipeline, bare, rows))
            lime_rows.append(case | lime_row(candidate.model, pipeline, rows))
    show("SHAP, one thread", pd.DataFrame(shap_rows))
    show(
        f"LIME, one thread: the overlap of the top five between {SEEDS} seeds",
        pd.DataFrame(lime_rows),
    )


if __name__ == "__main__":
    main()
