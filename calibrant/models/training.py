"""The K+1 fits of a base model, which all of its calibrators share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from calibrant.arrays import Floats, Ints, modelled_classes
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split, make_folds
from calibrant.models.calibrators import Calibrator, fit_calibrator
from calibrant.models.encoding import fit_encoder
from calibrant.models.plans import Plan
from calibrant.models.recipes import Examples
from calibrant.models.scorers import Scorer
from calibrant.parallel import using_threads

_SEARCH_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Part:
    """A part names the rows that one fit learns from, and the rows that it then scores."""

    name: str
    fitted: Ints
    scored: Ints
    ships: bool = False
    """Whether this is the fit that is served. The others are only kept for their scores."""


@dataclass(frozen=True, eq=False)
class PartFit:
    """This is what remains of one fit."""

    scores: Floats
    hyperparameters: dict[str, str]
    scorer: Scorer | None


@dataclass(frozen=True, eq=False)
class BaseFit:
    """This is a base model after all of its fits."""

    plan: Plan
    scorer: Scorer
    hyperparameters: dict[str, str]
    out_of_fold: Floats
    """Scores for `Split.scored`, each from a fit that did not see its row."""
    test_scores: Floats


def parts_of(split: Split) -> list[Part]:
    """List the fits that each model needs: one a fold, and last one on all training rows."""
    folds = [Part(f"fold {number}", *fold) for number, fold in enumerate(split.folds, 1)]
    return [*folds, Part("all rows", split.train, split.test, ships=True)]


def fit_part(plan: Plan, part: Part, dataset: Dataset, split: Split) -> PartFit:
    """Fit a model on one thread, tuning it on the part's own rows where the config asks."""
    with using_threads(1):
        scorer, chosen = _fit_tuned(plan, dataset, part.fitted, len(split.train))
        scores = scorer.scores(dataset.values[part.scored])
    hyperparameters = {key: str(value) for key, value in chosen.items()}
    return PartFit(scores, hyperparameters, scorer if part.ships else None)


def gather_fits(plan: Plan, fits: Sequence[PartFit]) -> BaseFit:
    """Join a model's fits, which come in the order of `parts_of`."""
    *folds, full = fits
    assert full.scorer is not None
    out_of_fold = np.concatenate([fold.scores for fold in folds])
    return BaseFit(plan, full.scorer, full.hyperparameters, out_of_fold, full.scores)


def cross_calibrate(
    fit: BaseFit, method: str, dataset: Dataset, split: Split
) -> tuple[Calibrator, Floats]:
    """Fit the calibrator to ship, and give cross-fitted probabilities for `Split.scored`.

    Each fold's ``(rows, classes)`` probabilities come from a calibrator that saw the other folds
    alone. Judged on the scores that it was fitted to, isotonic regression would always look best.
    """
    scores, rows, folds = fit.out_of_fold, split.scored, split.fold_of_scored

    def fitted_on(part: Ints) -> Calibrator:
        weights = None if dataset.weights is None else dataset.weights[rows[part]]
        outcomes = dataset.outcomes[rows[part]]
        return fit_calibrator(method, fit.scorer.link, scores[part], outcomes, weights)

    with using_threads(1):
        cross_fitted = [
            fitted_on(np.flatnonzero(folds != fold)).probabilities(scores[folds == fold])
            for fold in range(len(split.folds))
        ]
        return fitted_on(np.arange(len(rows))), np.concatenate(cross_fitted)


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
    """Pick the values with the best AUC in folds of these rows. A calibrator keeps only ranks."""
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
