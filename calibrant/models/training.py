"""The K+1 fits of a base model, which all of its calibrators share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from calibrant.arrays import Floats, Ints, modelled_classes
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split, make_folds
from calibrant.models.encoding import fit_encoder
from calibrant.models.plans import Plan
from calibrant.models.recipes import Examples
from calibrant.models.scorers import Scorer
from calibrant.parallel import using_threads

_SEARCH_FOLDS = 3


@dataclass(frozen=True, eq=False)
class FullFit:
    """A base model fitted on all training rows, with its scores for the test rows."""

    scorer: Scorer
    hyperparameters: dict[str, Any]
    test_scores: Floats


@dataclass(frozen=True, eq=False)
class BaseFit:
    plan: Plan
    full: FullFit
    out_of_fold: Floats
    """Scores for `Split.scored`, each from a model that did not see its row."""


def fit_fold(plan: Plan, dataset: Dataset, split: Split, fold: int) -> Floats:
    fitted, scored = split.folds[fold]
    with using_threads(1):
        scorer, _ = _fit_tuned(plan, dataset, fitted, len(split.train))
        return scorer.scores(dataset.values[scored])


def fit_full(plan: Plan, dataset: Dataset, split: Split) -> FullFit:
    with using_threads(1):
        scorer, hyperparameters = _fit_tuned(plan, dataset, split.train, len(split.train))
        return FullFit(scorer, hyperparameters, scorer.scores(dataset.values[split.test]))


def gather_fits(plan: Plan, full: FullFit, folds: Sequence[Floats]) -> BaseFit:
    return BaseFit(plan, full, np.concatenate(folds))


def fit_base(plan: Plan, dataset: Dataset, split: Split) -> BaseFit:
    """All K+1 fits, one after the other."""
    folds = [fit_fold(plan, dataset, split, fold) for fold in range(len(split.folds))]
    return gather_fits(plan, fit_full(plan, dataset, split), folds)


def _fit_tuned(
    plan: Plan, dataset: Dataset, rows: Ints, size: int
) -> tuple[Scorer, dict[str, Any]]:
    if plan.trained:
        return plan.trained, {"trained": plan.settings.trained}
    chosen = _search(plan, dataset, rows, size) if plan.settings.search else {}
    hyperparameters = plan.estimator(**chosen).get_params(deep=False)
    return _fit(plan, chosen, _examples(dataset, rows, size)), hyperparameters


def _examples(dataset: Dataset, rows: Ints, size: int) -> Examples:
    encoder = fit_encoder(dataset.schema, dataset.values, rows)
    # Weights average 1, so that their unit does not change the strength of a penalty.
    weights = (
        None if dataset.weights is None else dataset.weights[rows] / dataset.weights[rows].mean()
    )
    return Examples(
        encoder, encoder.transform(dataset.values[rows]), dataset.outcomes[rows], weights, size
    )


def _fit(plan: Plan, chosen: dict[str, Any], examples: Examples) -> Scorer:
    estimator = plan.estimator(**chosen)
    with threadpool_limits(1, user_api="openmp"):
        return plan.recipe.fit(estimator, examples)


def _search(plan: Plan, dataset: Dataset, rows: Ints, size: int) -> dict[str, Any]:
    """The values with the best AUC in folds of these rows alone. A calibrator keeps only ranks."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import ParameterGrid, ParameterSampler

    grid = plan.settings.search
    count = min(plan.settings.search_trials, len(ParameterGrid(grid)))
    trials = list(ParameterSampler(grid, count, random_state=plan.seed))
    classes, merits = len(dataset.target.classes), np.zeros(count)
    for fitted, scored in make_folds(dataset, rows, _SEARCH_FOLDS, plan.seed):
        if any(len(np.unique(dataset.outcomes[part])) < classes for part in (fitted, scored)):
            continue
        examples = _examples(dataset, fitted, size)
        hits = dataset.outcomes[scored, None] == modelled_classes(classes)
        weights = None if dataset.weights is None else dataset.weights[scored]
        for at, trial in enumerate(trials):
            scores = _fit(plan, trial, examples).scores(dataset.values[scored])
            merits[at] += roc_auc_score(hits.squeeze(), scores.squeeze(), sample_weight=weights)
    return trials[merits.argmax()]
