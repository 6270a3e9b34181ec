"""A base model's fits: one a fold and one or two more, which all of its calibrators share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from calibrant.arrays import Flags, Floats, Ints, modelled_classes
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split, make_folds
from calibrant.models.calibrators import Calibrator, fit_calibrator
from calibrant.models.libraries import booster_of
from calibrant.models.made_up import Cases
from calibrant.models.scorers import PrefitScorer, Scorer, Trees
from calibrant.models.scorers.blend import as_logits
from calibrant.parallel import using_threads
from calibrant.training.column_fits import fit_on_columns, to_ship
from calibrant.training.features import encode_with_rates, fit_encoder
from calibrant.training.held_out import CrossFit, cross_fit, held_out_rows
from calibrant.training.pairs import with_best_pairs
from calibrant.training.plans import Plan
from calibrant.training.recipes import Examples

_SEARCH_FOLDS = 3
_FEWEST_PROBES = 50


@dataclass(frozen=True, eq=False)
class Part:
    """The rows that one fit learns from, and the rows that it then scores."""

    name: str
    fitted: Ints
    scored: Ints
    ships: bool = False
    """Whether this is the fit that is served. The others are only kept for their scores."""


@dataclass(frozen=True, eq=False)
class PartFit:
    """What remains of one fit."""

    scores: Floats
    probe_scores: Floats
    """The scores of `Split.probes`."""
    hyperparameters: dict[str, str]
    scorer: Scorer | None


@dataclass(frozen=True, eq=False)
class BaseFit:
    """A base model after all of its fits."""

    plan: Plan
    scorer: Scorer
    hyperparameters: dict[str, str]
    held_out: Floats
    """The scores of `held_out_rows`, each from a fit that did not see its row."""
    fold_scores: Floats
    """The ``(folds, rows, outputs)`` scores that each fold's fit gives `Split.probes`."""
    shares: dict[str, float] = field(default_factory=dict)
    """A blend gives each member this share of its weight."""


def parts_of(split: Split, refit: bool = False) -> list[Part]:
    """List the fits that each model needs: one a fold, one for the test set, and any refit."""
    folds = [
        Part(f"fold {number}" + f" of repeat {repeat}" * (repeat > 1), *fold)
        for repeat, folds in enumerate((split.folds, *split.repeats), 1)
        for number, fold in enumerate(folds, 1)
    ]
    folds += [Part(f"warm-up {number}", *fold) for number, fold in enumerate(split.warm_up, 1)]
    refit = refit and len(split.test) > 0
    tested = Part("training rows", split.train, split.test, ships=not refit)
    everything = Part("all rows", split.everything, split.test[:0], ships=True)
    return [*folds, tested, everything] if refit else [*folds, tested]


def fit_part(plan: Plan, part: Part, dataset: Dataset, split: Split) -> PartFit:
    """Fit a model on one thread, tuning it on the part's own rows where the config asks."""
    with using_threads(1):
        scorer, chosen = _fit_tuned(plan, dataset, part.fitted)
        if part.ships and plan.inputs and isinstance(scorer, PrefitScorer):
            scorer = to_ship(scorer, dataset.values[part.fitted])
        scores, probed = (
            scorer.scores(dataset.values[each]) for each in (part.scored, split.probes)
        )
    hyperparameters = {key: str(value) for key, value in chosen.items()}
    return PartFit(scores, probed, hyperparameters, scorer if part.ships else None)


def join_fits(plan: Plan, fits: Sequence[PartFit], split: Split) -> BaseFit:
    """Join a model's fits, which come in the order of `parts_of`."""
    shipped, scores = fits[-1], [each.scores for each in fits]
    scorer = shipped.scorer
    assert scorer is not None
    fold_scores = np.stack([each.probe_scores for each in fits[: len(split.folds)]])
    is_comparable = len(split.test) >= _FEWEST_PROBES and not split.warm_up
    if plan.recipe.overfits and isinstance(scorer, Trees) and is_comparable:
        tested = len(split.folds) * (1 + len(split.repeats))
        slope, shift = _towards(fold_scores, fits[tested].probe_scores)
        scores[tested] = scorer.linked(slope * _logits(scores[tested]) + shift)
        if len(fits) > tested + 1:
            slope, shift = _continued(slope, shift, split)
        scorer = replace(scorer, leaves=slope * scorer.leaves, bias=slope * scorer.bias + shift)
    return BaseFit(plan, scorer, shipped.hyperparameters, np.concatenate(scores), fold_scores)


def _towards(fold_scores: Floats, scores: Floats) -> tuple[float, Floats]:
    """Give the line that takes a fit's log odds to the mean and spread of the fold models'.

    Boosting is less sure of itself with more rows. A calibrator that learned from the folds would
    then be too high for the model that ships: by a fifth, at a rate of 1% in 10,000 rows.
    """
    theirs, ours = _logits(fold_scores), _logits(scores)
    slope = float(np.sqrt((theirs.var(axis=1).mean() + 1e-9) / (ours.var(axis=0).mean() + 1e-9)))
    return slope, theirs.mean(axis=(0, 1)) - slope * ours.mean(axis=0)


def _continued(slope: float, shift: Floats, split: Split) -> tuple[float, Floats]:
    """Carry the line of `_towards` on to the fit on all rows, which has no unseen ones to ask."""
    sizes = np.log([len(split.folds[0][0]), len(split.train), len(split.everything)])
    # The trend flattens, so the last step counts half.
    steps = 1 + min((sizes[2] - sizes[1]) / (sizes[1] - sizes[0]), 1) / 2
    return slope**steps, shift * steps * slope ** ((steps - 1) / 2)


def _logits(probabilities: Floats) -> Floats:
    logits = as_logits(probabilities, "logit", 1e-15)
    return logits - logits.mean(axis=-1, keepdims=True) if logits.shape[-1] > 1 else logits


def cross_calibrate(
    fit: BaseFit, method: str, dataset: Dataset, split: Split, refit: bool = False
) -> CrossFit[Calibrator]:
    """Fit the calibrator to ship, and give ``(rows, classes)`` probabilities of `held_out_rows`."""
    rows = held_out_rows(split)

    def fitted_on(part: Flags) -> Calibrator:
        outcomes, _, weights = dataset.labels_of(rows[part])
        return fit_calibrator(method, fit.scorer.link, fit.held_out[part], outcomes, weights)

    def applied(calibrator: Calibrator, part: Flags) -> Floats:
        return calibrator.probabilities(fit.held_out[part])

    return cross_fit(fitted_on, applied, split, refit)


def _fit_tuned(plan: Plan, dataset: Dataset, rows: Ints) -> tuple[Scorer, dict[str, Any]]:
    if plan.trained:
        return plan.trained, plan.settings.model_dump(exclude_defaults=True)
    chosen = _search(plan, dataset, rows) if plan.settings.search else {}
    hyperparameters = plan.estimator(**chosen).get_params(deep=False)
    return _fitter(plan, dataset, rows)(chosen), hyperparameters


def _fitter(plan: Plan, dataset: Dataset, rows: Ints) -> Callable[[dict[str, Any]], Scorer]:
    """Give a function that fits the model to these rows, with the values that a search chose."""
    # Weights average 1, so that their unit does not change the strength of a penalty.
    weights = (
        None if dataset.weights is None else dataset.weights[rows] / dataset.weights[rows].mean()
    )
    if plan.inputs:
        columns = np.array([dataset.schema.names.index(each.column) for each in plan.inputs])
        directions = np.array(plan.directions)[columns]
    else:
        examples = _examples(plan, dataset, rows, weights)
        columns, directions = examples.encoder.columns, examples.directions
    constraint = plan.constraint if directions.any() else None
    sequence = tuple if booster_of(plan.kind) == "xgboost" else list  # Each refuses the other.
    constrained = {constraint: sequence(directions.tolist())} if constraint else {}

    def fitted(chosen: dict[str, Any]) -> Scorer:
        estimator = plan.numbered(dataset, columns, **chosen, **constrained)
        with threadpool_limits(1, user_api="openmp"):
            if plan.inputs:
                return fit_on_columns(estimator, plan.inputs, dataset, rows, weights)
            return plan.recipe.fit(estimator, examples)

    return fitted


def _examples(plan: Plan, dataset: Dataset, rows: Ints, weights: Floats | None) -> Examples:
    outcomes, classes, _ = dataset.labels_of(rows)
    hits = (outcomes[:, None] == modelled_classes(classes)).astype(float)
    directions, numbers = np.array(plan.directions), plan.recipe.numbers
    monotone = np.flatnonzero(directions).tolist()
    cases = Cases.of(rows, dataset.groups, dataset.min_cases)
    encoder = fit_encoder(
        dataset.schema, dataset.values, rows, numbers, monotone, plan.unused, hits.shape[1], cases
    )
    groups = None if dataset.groups is None else dataset.groups[rows]
    encoder, features = encode_with_rates(
        encoder, dataset.values[rows], hits, weights, groups, dataset.min_cases
    )
    examples = Examples(dataset, rows, encoder, features, outcomes, weights, directions)
    return with_best_pairs(examples) if plan.recipe.takes_pairs else examples


def _search(plan: Plan, dataset: Dataset, rows: Ints) -> dict[str, Any]:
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
        fit = _fitter(plan, dataset, fitted)
        hits = dataset.outcomes[scored, None] == modelled_classes(classes)
        weights = None if dataset.weights is None else dataset.weights[scored]
        for at, trial in enumerate(trials):
            scores = fit(trial).scores(dataset.values[scored])
            merits[at] += roc_auc_score(hits.squeeze(), scores.squeeze(), sample_weight=weights)
    return trials[merits.argmax()]
