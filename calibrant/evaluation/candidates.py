"""A candidate: a base model with one calibrator, and how its probabilities fared."""

from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.evaluation.assessment import Assessment, assess
from calibrant.evaluation.predictions import Predictions
from calibrant.models.calibrators import Calibrator, fit_calibrator
from calibrant.models.model import (
    REFERENCE_ROWS,
    Background,
    CalibratedModel,
    Provenance,
    Reference,
    representative_rows,
)
from calibrant.models.training import BaseFit
from calibrant.parallel import using_threads

_FEWEST_REFERENCE_ROWS = 200


@dataclass(frozen=True, eq=False)
class Contender:
    """Whatever gives probabilities: a candidate of ours, or a column in an audit."""

    name: str
    predictions: Predictions
    assessment: Assessment


@dataclass(frozen=True, eq=False)
class Candidate(Contender):
    """Its `predictions` and `assessment` are out of fold, for the rows of `Split.scored`."""

    model: CalibratedModel
    test: Assessment | None

    @property
    def base(self) -> str:
        return self.name.rpartition("+")[0]

    @property
    def method(self) -> str:
        return self.model.calibrator.method


def metrics_of(contender: Contender) -> dict[str, float]:
    tested = contender.test if isinstance(contender, Candidate) else None
    return contender.assessment.metrics() | (tested.metrics("test_") if tested else {})


def make_candidate(
    fit: BaseFit,
    method: str,
    dataset: Dataset,
    split: Split,
    background: Background,
    config: Config,
) -> Candidate:
    with using_threads(1):
        calibrator, cross_fitted = cross_calibrate(fit, method, dataset, split)
    out_of_fold = _predictions(dataset, split.scored, cross_fitted)
    test = _predictions(dataset, split.test, calibrator.probabilities(fit.full.test_scores))
    # Test rows are scored by the very model that ships, so they make the better reference.
    enough = len(test) >= min(_FEWEST_REFERENCE_ROWS, len(out_of_fold))
    rows, held_out = (split.test, test) if enough else (split.scored, out_of_fold)
    kept = representative_rows(len(rows), held_out.weights, REFERENCE_ROWS, config.seed)
    costs = config.evaluation.costs
    model = CalibratedModel(
        f"{fit.plan.name}+{method}",
        dataset.schema,
        dataset.target,
        fit.full.scorer,
        calibrator,
        background,
        Reference(
            dataset.values[rows[kept]], held_out.outcomes[kept], held_out.probabilities[kept]
        ),
        costs.threshold if costs else None,
        Provenance(
            calibrant=version("calibrant"),
            scikit_learn=version("scikit-learn"),
            data=dataset.origin,
            data_digest=dataset.digest,
            training_rows=len(split.train),
            seed=config.seed,
            base=fit.plan.name,
            base_settings=fit.plan.settings,
            hyperparameters={key: str(value) for key, value in fit.full.hyperparameters.items()},
        ),
    )
    how = (dataset.target.classes, config.evaluation, config.seed)
    tested = assess(test, *how) if len(test) else None
    return Candidate(model.name, out_of_fold, assess(out_of_fold, *how), model, tested)


def cross_calibrate(
    fit: BaseFit, method: str, dataset: Dataset, split: Split
) -> tuple[Calibrator, Floats]:
    """The calibrator to ship, and out-of-fold probabilities from calibrators that saw other folds.

    Judged on the scores that it was fitted to, isotonic regression would always look best.
    """
    scores, rows, folds = fit.out_of_fold, split.scored, split.fold_of_scored

    def fitted_on(part: Ints) -> Calibrator:
        weights = None if dataset.weights is None else dataset.weights[rows[part]]
        outcomes = dataset.outcomes[rows[part]]
        return fit_calibrator(method, fit.full.scorer.link, scores[part], outcomes, weights)

    cross_fitted = [
        fitted_on(np.flatnonzero(folds != fold)).probabilities(scores[folds == fold])
        for fold in range(len(split.folds))
    ]
    return fitted_on(np.arange(len(rows))), np.concatenate(cross_fitted)


def _predictions(dataset: Dataset, rows: Ints, probabilities: Floats) -> Predictions:
    return Predictions(
        dataset.outcomes[rows],
        probabilities,
        None if dataset.weights is None else dataset.weights[rows],
        None if dataset.groups is None else dataset.groups[rows],
        None if dataset.times is None else dataset.times[rows],
    )
