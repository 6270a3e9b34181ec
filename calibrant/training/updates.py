"""A stored model made again from new rows: all of it, or only its calibrator."""

from dataclasses import replace

import numpy as np

from calibrant.arrays import Ints
from calibrant.config import Config, DataConfig, EvaluationConfig, SplitConfig
from calibrant.config.training import GIVEN
from calibrant.data.dataset import Dataset
from calibrant.data.splits import bootstrap_counts
from calibrant.errors import InputError
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.totals import calibration_lines
from calibrant.models.calibrators import Calibrator, fit_calibrator
from calibrant.models.model import CalibratedModel, Refit
from calibrant.models.scorers import Scorer
from calibrant.training.monotone import broken_direction
from calibrant.training.pipeline import bootstraps, calibrate, fit_models, prepare


def retrain(model: CalibratedModel, dataset: Dataset, config: Config) -> CalibratedModel:
    """Make the same candidate again from other rows, none of which is held out for a test.

    The rows are taken to be the population's own, whatever base rate the first ones needed.
    """
    made, method = model.provenance, model.calibrator.method
    base = made.base_settings.model_copy(update={"members": [*made.members]})
    models = made.members | {made.base: base}
    for name, settings in models.items():
        if settings.came_trained or settings.estimator == GIVEN:
            came = "trained" if settings.came_trained else "as an object"
            raise InputError(f"{name} came {came}, so {made.base} can only be recalibrated.")
    same = Config(
        seed=config.seed,
        data=DataConfig(drop=made.unused),
        split=SplitConfig(test_size=0),
        models=models,
        calibrators=[method],
        calibrate_by=made.calibrate_by,
        monotone=made.monotone,
        evaluation=EvaluationConfig(capacity=made.capacity),
        explain=config.explain.model_copy(update={"ids": [], **dict(model.policy)}),
    )
    setup = prepare(dataset, same)
    again = calibrate(fit_models(setup)[-1], method, setup).model
    if cause := broken_direction(again):
        raise InputError(f"{again.name} cannot be trained on these rows, since {cause}.")
    refits = bootstraps(again, len(model.refits), setup)
    return replace(again, threshold=model.threshold, refits=refits)


def refit_calibrator(model: CalibratedModel, dataset: Dataset) -> CalibratedModel:
    """Put Platt's two numbers, for which a few hundred rows are enough, in the calibrator's place.

    The reference keeps the rows of training, so that no later fault can become the baseline.
    Each bootstrap refit is recalibrated on a bootstrap sample of the rows.
    """

    def platt(scorer: Scorer, rows: Ints) -> Calibrator:
        outcomes, _, weights = dataset.labels_of(rows)
        scores = scorer.scores(dataset.values[rows])
        return fit_calibrator("platt", scorer.link, scores, outcomes, weights)

    rows, reference, refits = np.arange(len(dataset)), model.reference, []
    for number, each in enumerate(model.refits):
        drawn = np.repeat(rows, bootstrap_counts(dataset, [rows], [model.provenance.seed, number]))
        refits.append(Refit(each.scorer, platt(each.scorer or model.scorer, drawn)))
    calibrator = platt(model.scorer, rows)
    fitted = calibrator.probabilities(model.scorer.scores(dataset.values))
    lines = calibration_lines(
        Predictions(dataset.outcomes, fitted, dataset.weights, dataset.groups, dataset.times)
    )
    changed = {"calibration_rows": len(dataset), "calibration_lines": lines, "result": None}
    refitted = replace(
        model,
        name=f"{model.provenance.base}+platt",
        calibrator=calibrator,
        provenance=model.provenance.model_copy(update=changed),
        refits=tuple(refits),
    )
    # The reference's probabilities are out of fold, and move as the model's own do.
    before, after = (each.probabilities(reference.values) for each in (model, refitted))
    columns = zip(reference.probabilities.T, np.sort(before.T), np.sort(after.T), strict=True)
    moved = np.column_stack([np.interp(*each) for each in columns])
    moved /= moved.sum(axis=1, keepdims=True)
    return replace(refitted, reference=replace(reference, probabilities=moved))
