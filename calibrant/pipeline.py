"""The method, as steps: prepare, train, calibrate and compare.

The flow submits these steps as tasks. All else that trains a model calls `run_pipeline`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

from calibrant.arrays import Floats, Ints
from calibrant.config import Config, SplitConfig
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split, split_rows
from calibrant.errors import InputError
from calibrant.evaluation.assessment import Assessment, assess
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison, compare_candidates
from calibrant.evaluation.predictions import Predictions
from calibrant.models.background import make_background
from calibrant.models.model import (
    REFERENCE_ROWS,
    Background,
    CalibratedModel,
    Provenance,
    Reference,
    representative_rows,
)
from calibrant.models.plans import Plan, make_plans, short_cuts
from calibrant.models.training import (
    BaseFit,
    Part,
    PartFit,
    cross_calibrate,
    fit_part,
    gather_fits,
    parts_of,
)
from calibrant.parallel import map_blocks

_FEWEST_REFERENCE_ROWS = 200


@dataclass(frozen=True, eq=False)
class Setup:
    """A setup holds all that is settled before the first fit."""

    config: Config
    dataset: Dataset
    split: Split
    plans: list[Plan]
    background: Background

    @property
    def parts(self) -> list[Part]:
        """List the fits that each model needs."""
        return parts_of(self.split)


def prepare(dataset: Dataset, config: Config, split: Split | None = None) -> Setup:
    """Split the rows and check the models, so that bad input is refused before any fit."""
    dataset.find_rows(config.explain.ids)
    split = split or split_rows(dataset, config.split, config.seed)
    plans = make_plans(config, dataset)
    background = make_background(dataset, split.train, config.explain, config.seed)
    return Setup(config, dataset, split, plans, background)


def train(plan: Plan, part: Part, setup: Setup) -> PartFit:
    """Fit one model on one part of the rows."""
    return fit_part(plan, part, setup.dataset, setup.split)


def fit_model(plan: Plan, setup: Setup) -> BaseFit:
    """Fit one model on all of its parts, one after another."""
    return gather_fits(plan, [train(plan, part, setup) for part in setup.parts])


def calibrate(fit: BaseFit, method: str, setup: Setup) -> Candidate:
    """Calibrate a base model, and assess the result out of fold and on the test set."""
    dataset, split, costs = setup.dataset, setup.split, setup.config.evaluation.costs
    calibrator, cross_fitted = cross_calibrate(fit, method, dataset, split)
    out_of_fold = _predictions(dataset, split.scored, cross_fitted)
    test = _predictions(dataset, split.test, calibrator.probabilities(fit.test_scores))
    model = CalibratedModel(
        f"{fit.plan.name}+{method}",
        dataset.schema,
        dataset.target,
        fit.scorer,
        calibrator,
        setup.background,
        _reference(out_of_fold, test, setup),
        costs.threshold if costs else None,
        _provenance(fit, setup),
    )
    tested = _assess(test, setup) if len(test) else None
    return Candidate(model.name, out_of_fold, _assess(out_of_fold, setup), tested, model)


def compare(
    candidates: Sequence[Candidate], failures: Mapping[str, str], setup: Setup
) -> Comparison[Candidate]:
    """Rank the candidates. ``failures`` gives the cause for each model that could not be fitted."""
    problems = [f"{name} failed and was left out. {cause}" for name, cause in failures.items()]
    if not candidates:
        raise InputError(f"No model could be trained. {' '.join(problems)}")
    warnings = [*problems, *short_cuts(setup.plans, len(setup.split.train))]
    return compare_candidates(candidates, setup.dataset, setup.split, setup.config, warnings)


def run_pipeline(setup: Setup) -> Comparison[Candidate]:
    """Take every step in this process, with a thread for each core. Any failure is raised."""

    def candidates_of(block: slice) -> list[Candidate]:
        (plan,) = setup.plans[block]
        fit = fit_model(plan, setup)
        return [calibrate(fit, method, setup) for method in plan.calibrators]

    by_model = map_blocks(candidates_of, len(setup.plans), 1)
    return compare([each for candidates in by_model for each in candidates], {}, setup)


def retrain(model: CalibratedModel, dataset: Dataset, config: Config) -> CalibratedModel:
    """Make the same candidate again from other rows, none of which is held out for a test."""
    made = model.provenance
    if made.base_settings.trained:
        raise InputError(f"{made.base} came trained, so it can only be recalibrated.")
    same = Config(
        seed=config.seed,
        split=SplitConfig(test_size=0),
        models={made.base: made.base_settings},
        calibrators=[model.calibrator.method],
        explain=config.explain.model_copy(update={"ids": []}),
    )
    return replace(run_pipeline(prepare(dataset, same)).winner.model, threshold=model.threshold)


def _predictions(dataset: Dataset, rows: Ints, probabilities: Floats) -> Predictions:
    return Predictions(
        dataset.outcomes[rows],
        probabilities,
        None if dataset.weights is None else dataset.weights[rows],
        None if dataset.groups is None else dataset.groups[rows],
        None if dataset.times is None else dataset.times[rows],
    )


def _assess(predictions: Predictions, setup: Setup) -> Assessment:
    config = setup.config
    return assess(predictions, setup.dataset.target.classes, config.evaluation, config.seed)


def _reference(out_of_fold: Predictions, test: Predictions, setup: Setup) -> Reference:
    """Prefer the test rows as monitoring's reference, since the model that ships scored them."""
    enough = len(test) >= min(_FEWEST_REFERENCE_ROWS, len(out_of_fold))
    rows, held_out = (setup.split.test, test) if enough else (setup.split.scored, out_of_fold)
    kept = representative_rows(len(rows), held_out.weights, REFERENCE_ROWS, setup.config.seed)
    values = setup.dataset.values[rows[kept]]
    return Reference(values, held_out.outcomes[kept], held_out.probabilities[kept])


def _provenance(fit: BaseFit, setup: Setup) -> Provenance:
    return Provenance(
        calibrant=version("calibrant"),
        scikit_learn=version("scikit-learn"),
        data=setup.dataset.origin,
        data_digest=setup.dataset.digest,
        training_rows=len(setup.split.train),
        seed=setup.config.seed,
        base=fit.plan.name,
        base_settings=fit.plan.settings,
        hyperparameters=fit.hyperparameters,
    )
