"""Calibrant's SHAP and LIME beside shap's general explainers and stock lime.

python -m benchmarks.explanations [peers] [errors] [threads]

The peers explain the same model in the fastest form that they can be given: scikit-learn's bare
estimators, behind Calibrant's compiled encoder and before its calibrator.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import shap
from lime.lime_tabular import LimeTabularExplainer
from threadpoolctl import threadpool_limits

from benchmarks.harness import TABLES, config_of, cpu_timed, show, timed
from calibrant.arrays import sample_rows
from calibrant.config import LimeConfig
from calibrant.data.dataset import make_dataset
from calibrant.data.reader import read_table
from calibrant.explanation.shapley import contributions
from calibrant.explanation.surrogate import Lime
from calibrant.models.model import CalibratedModel
from calibrant.models.scorers import Kernel, Scorer
from calibrant.parallel import using_threads
from calibrant.training.pipeline import Setup, calibrate, fit_models, prepare
from calibrant.training.plans import Plan

ROWS, PEER_ROWS, LIME_ROWS, SEEDS = 100, 5, 10, 3
Predict = Callable[[np.ndarray], np.ndarray]


def bare_scores(scorer: Scorer, plan: Plan, setup: Setup) -> Predict:
    """Fit a plan's estimator again, and give its own way from values to scores."""
    if isinstance(scorer, Kernel):  # scikit-learn has no estimator that works on centroids.
        return scorer.scores
    encode, dataset, train = scorer.encoder.transform, setup.dataset, setup.split.everything
    estimator = plan.estimator().fit(encode(dataset.values[train]), dataset.outcomes[train])
    some = dataset.values[train[:500]]

    def logits(rows: np.ndarray) -> np.ndarray:
        return estimator.decision_function(encode(rows))[:, None]

    if not plan.recipe.overfits:
        return lambda rows: estimator.predict_proba(encode(rows))[:, 1:]
    line = np.polyfit(logits(some)[:, 0], scorer.totals(some)[:, 0], 1)  # Boosting is rescaled.
    return lambda rows: scorer.linked(np.polyval(line, logits(rows)))


def peer_of(model: CalibratedModel, setup: Setup) -> Predict:
    plans, scorer, made = {plan.name: plan for plan in setup.plans}, model.scorer, model.provenance
    names = [name for name, share in made.shares.items() if share] or [made.base]
    scorers = scorer.members if made.shares else [scorer]
    parts = [
        bare_scores(each, plans[name], setup) for each, name in zip(scorers, names, strict=True)
    ]

    def predict(rows: np.ndarray) -> np.ndarray:
        scores = [part(rows) for part in parts]
        joined = scorer.linked(scorer.totals_of_scores(scores)) if made.shares else scores[0]
        return model.calibrator.outputs(joined)[:, 0]

    rows = model.background.values
    assert np.allclose(predict(rows), model.outputs(rows)[:, 0], atol=1e-2)
    return predict


def relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    true = reference[: len(values)]
    return float(np.sqrt(np.mean((values - true) ** 2) / np.mean(true**2)))


def long_run(model: CalibratedModel, rows: np.ndarray) -> np.ndarray:
    """Give values from another seed, with about a fifth of the default's error."""
    other = replace(model, provenance=model.provenance.model_copy(update={"seed": 1}))
    tolerance = contributions(other, rows).errors.max() / 5
    return contributions(other, rows, tolerance or None).shapley


def shap_row(model: CalibratedModel, peer: Predict, rows: np.ndarray) -> dict:
    few, background = rows[:PEER_ROWS], model.background.values
    permutation, kernel = (
        shap.PermutationExplainer(peer, background, seed=0),
        shap.KernelExplainer(peer, background),
    )
    permutation(few[:1], max_evals=2 * few.shape[1] + 1, silent=True)  # It compiles too.
    reference = long_run(model, few)[..., 0]
    seconds, found = cpu_timed(lambda: contributions(model, rows))
    permuting, permuted = cpu_timed(lambda: permutation(few, silent=True))
    regressing, regressed = cpu_timed(
        lambda: kernel.shap_values(few[:1], l1_reg=False, silent=True)
    )
    ours, theirs = seconds / len(rows), permuting / len(few)
    error, their_error = (
        relative_error(each[: len(few)], reference)
        for each in (found.shapley[..., 0], permuted.values)
    )
    return {
        "ms a row": 1000 * ours,
        "error": error,
        "Permutation ms": 1000 * theirs,
        "its error": their_error,
        "times faster": theirs / ours,
        "Kernel ms": 1000 * regressing,
        "Kernel error": relative_error(regressed, reference),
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
        seconds, found = cpu_timed(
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


def cases(name: str, most: int = 7043) -> Iterator[tuple[CalibratedModel, Setup, np.ndarray]]:
    """Give each model of a table with the rows to explain."""
    config = config_of(name, {"calibrators": "platt", "data.test_path": None, "split.folds": 3})
    table = read_table(config.data)
    kept = np.sort(sample_rows(len(table), most))
    setup = prepare(make_dataset(replace(table, frame=table.frame.iloc[kept]), config), config)
    rows = setup.dataset.values[setup.split.test[:ROWS]]
    for fit in fit_models(setup):
        if fit.plan.calibrators:
            yield calibrate(fit, "platt", setup).model, setup, rows


def beside_peers(name: str) -> list[tuple[dict, dict]]:
    found = []
    with using_threads(1), threadpool_limits(1):
        for model, setup, rows in cases(name):
            peer, case = peer_of(model, setup), {"table": name, "model": model.provenance.base}
            found.append((case | shap_row(model, peer, rows), case | lime_row(model, peer, rows)))
    return found


def peers() -> None:
    shap_rows, lime_rows = zip(*beside_peers("telco"), strict=True)
    show("SHAP, one thread", pd.DataFrame(shap_rows))
    show(f"LIME, one thread, {SEEDS} seeds", pd.DataFrame(lime_rows))


def errors() -> None:
    def error(model: CalibratedModel, rows: np.ndarray) -> float:
        return relative_error(contributions(model, rows).shapley, long_run(model, rows))

    found = [
        {"table": name}
        | {model.provenance.base: error(model, rows[:20]) for model, _, rows in cases(name, 2000)}
        for name in TABLES
    ]
    show("The default SHAP error on 20 rows", pd.DataFrame(found))


def threads() -> None:
    def seconds(model: CalibratedModel, rows: np.ndarray, count: int) -> float:
        with using_threads(count):
            return timed(lambda: contributions(model, rows), 3)[0]

    found = [
        {"model": model.name, "times faster": seconds(model, rows, 1) / seconds(model, rows, 2)}
        for model, _, rows in cases("telco")
    ]
    show("SHAP on Telco, two threads against one", pd.DataFrame(found))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (peers, errors, threads)}
    for name in sys.argv[1:] or studies:
        studies[name]()
