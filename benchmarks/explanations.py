"""Calibrant's SHAP and LIME beside shap's general explainers and stock lime.

python -m benchmarks.explanations

The peers explain the same fitted model: scikit-learn's estimator in a pipeline with Calibrant's
encoder (which is faster than a ColumnTransformer), and then the same calibrator.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import shap
from lime.lime_tabular import LimeTabularExplainer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.harness import candidates_of, config_of, show, timed
from calibrant.config import LimeConfig
from calibrant.data.dataset import make_dataset
from calibrant.data.reading import read_table
from calibrant.data.splitting import split_rows
from calibrant.explanation.shapley import contributions
from calibrant.explanation.surrogate import Lime
from calibrant.models.model import Model
from calibrant.models.plans import make_plans
from calibrant.parallel import using_threads

ROWS, PEER_ROWS, LIME_ROWS, SEEDS = 200, 8, 20, 3
Predict = Callable[[np.ndarray], np.ndarray]


def as_pipeline(model: Model, estimator, values: np.ndarray, outcomes: np.ndarray) -> Predict:
    pipeline = make_pipeline(FunctionTransformer(model.scorer.encoder.transform), estimator)
    pipeline.fit(values, outcomes)

    def predict(rows: np.ndarray) -> np.ndarray:
        margin = model.scorer.link == "margin"
        scores = pipeline.decision_function(rows) if margin else pipeline.predict_proba(rows)[:, 1]
        return model.calibrator.outputs(scores[:, None])[:, 0]

    assert np.allclose(
        predict(values[:100]),
        model.predict_proba(model.schema.frame_of(values[:100]))[:, 1],
        atol=1e-2,
    )
    return predict


def shap_row(model: Model, predict: Predict, rows: np.ndarray) -> dict:
    few, background = rows[:PEER_ROWS], model.background.values
    reference = contributions(model, few, tolerance=1e-4).shapley[..., 0]

    def error(values: np.ndarray) -> float:
        return float(np.sqrt(np.mean((values - reference) ** 2) / np.mean(reference**2)))

    permutation = shap.PermutationExplainer(predict, background, seed=0)
    permutation(few[:1], max_evals=2 * rows.shape[1] + 1, silent=True)  # Compiles its own kernels.
    kernel = shap.KernelExplainer(predict, background)
    with using_threads(1):
        ours, found = timed(lambda: contributions(model, rows), 3)
        by_permutation, permuted = timed(lambda: permutation(few, silent=True).values)
        by_kernel, regressed = timed(lambda: kernel.shap_values(few, l1_reg=False, silent=True))
    with using_threads(2):
        two_threads, _ = timed(lambda: contributions(model, rows), 3)
    return {
        "ms a row": 1000 * ours / len(rows),
        "error": error(found.shapley[:PEER_ROWS, :, 0]),
        "Permutation ms": 1000 * by_permutation / len(few),
        "Permutation error": error(permuted),
        "times Permutation": by_permutation / len(few) / (ours / len(rows)),
        "Kernel ms": 1000 * by_kernel / len(few),
        "Kernel error": error(regressed),
        "times Kernel": by_kernel / len(few) / (ours / len(rows)),
        "a second thread, times": ours / two_threads,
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
            predict = as_pipeline(candidate.model, plan.estimator(), *train)
            case = {"table": name, "model": plan.name}
            shap_rows.append(case | shap_row(candidate.model, predict, rows))
            lime_rows.append(case | lime_row(candidate.model, predict, rows))
    show("SHAP, one thread", pd.DataFrame(shap_rows))
    show(
        f"LIME, one thread: the overlap of the top five between {SEEDS} seeds",
        pd.DataFrame(lime_rows),
    )


if __name__ == "__main__":
    main()
