"""The method's five steps: prepare, train, blend, calibrate and compare.

The flow submits these steps as tasks. All else that trains a model calls `run_pipeline`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from calibrant.arrays import Floats, Ints, fewest_groups
from calibrant.config import Config, Policy
from calibrant.data.dataset import Dataset, at_base_rate
from calibrant.data.kinds import common_levels
from calibrant.data.splits import Split, resampled_split, split_rows, with_copies_grouped
from calibrant.decisions.policy import check_policy
from calibrant.errors import InputError
from calibrant.evaluation.assessment import Assessment, assess, with_repeats
from calibrant.evaluation.candidates import Candidate, fold_movement
from calibrant.evaluation.comparison import Comparison, compare_candidates
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.totals import calibration_lines
from calibrant.evaluation.verdict import luck_of_training
from calibrant.models.calibrators import METHODS, Calibrator
from calibrant.models.model import (
    Background,
    CalibratedModel,
    HeldOut,
    Provenance,
    Refit,
    fingerprints_of,
    group_size,
)
from calibrant.parallel import map_each, using_threads
from calibrant.training.background import (
    ReferenceRows,
    balanced_background,
    made_up_held_out,
    make_background,
)
from calibrant.training.blends import fit_blend
from calibrant.training.fits import (
    BaseFit,
    Part,
    PartFit,
    cross_calibrate,
    fit_part,
    join_fits,
    parts_of,
)
from calibrant.training.group_terms import add_group_terms, group_columns
from calibrant.training.held_out import CrossFit, by_repeat, held_out_rows
from calibrant.training.monotone import broken_direction
from calibrant.training.plans import Plan, make_plans, short_cuts


@dataclass(frozen=True, eq=False)
class Setup:
    """All that is settled before the first fit."""

    config: Config
    dataset: Dataset
    """Its weights follow ``data.base_rate``."""
    sample: Dataset
    """The same rows with the user's own weights. Base models learn best from them."""
    split: Split
    plans: list[Plan]
    """The models that are trained."""
    blends: list[Plan]
    grouped_by: list[int]
    """The positions of the columns in ``calibrate_by``."""
    background: Background
    reference: ReferenceRows
    fingerprints: Ints
    warnings: list[str]

    @property
    def refit(self) -> bool:
        """Say whether what ships learns from the test rows too. A test file is only for testing."""
        wanted = self.config.split.refit
        return not self.dataset.test_rows if wanted is None else wanted

    @property
    def parts(self) -> list[Part]:
        """List the fits that each model needs."""
        return parts_of(self.split, self.refit)


def prepare(
    sample: Dataset,
    config: Config,
    split: Split | None = None,
    given: Mapping[str, Any] | None = None,
) -> Setup:
    """Split the rows and check the models, so that bad input is refused before any fit.

    ``given`` holds those of the config's models that are objects already, by name.
    """
    sample.find_rows(config.explain.ids)
    split = split or split_rows(sample, config.split, config.seed)
    plans, sample, left_out = make_plans(config, sample, given or {})
    check_policy(config.explain, sample.schema, sample.target)
    dataset = at_base_rate(sample, config.data.base_rate)
    return Setup(
        config,
        dataset,
        sample,
        split,
        [plan for plan in plans if not plan.members],
        [plan for plan in plans if plan.members],
        group_columns(config, dataset),
        make_background(dataset, split.train, config.explain, config.seed),
        ReferenceRows.of(dataset, split, config.seed),
        np.unique(fingerprints_of(dataset.values)),
        [*left_out, *short_cuts(plans, len(split.train))],
    )


def train(plan: Plan, part: Part, setup: Setup) -> PartFit:
    """Fit one model on one part of the rows."""
    return fit_part(plan, part, setup.sample, setup.split)


def fit_model(plan: Plan, setup: Setup) -> BaseFit:
    """Fit one model on all of its parts, one after another."""
    return join_fits(plan, [train(plan, part, setup) for part in setup.parts], setup.split)


def blend(plan: Plan, fits: Sequence[BaseFit], setup: Setup) -> BaseFit:
    """Weigh those of a blend's members that are among the fits."""
    members = [fit for fit in fits if fit.plan.name in plan.members]
    if not members:
        raise InputError("None of its members could be trained.")
    return fit_blend(plan, members, setup.dataset, setup.split, setup.refit)


def fit_models(setup: Setup) -> list[BaseFit]:
    """Fit every model in this process, with a thread for each core, and then the blends."""
    fits = map_each(lambda plan: fit_model(plan, setup), setup.plans)
    return [*fits, *(blend(plan, fits, setup) for plan in setup.blends)]


def calibrate(fit: BaseFit, method: str, setup: Setup) -> Candidate:
    """Calibrate a base model, and assess the result out of fold and on the test set."""
    dataset, split, costs = setup.dataset, setup.split, setup.config.evaluation.costs
    fit, found = _calibrated(fit, method, setup)
    (first, *further), on_test = by_repeat(found.held_out, split)
    out_of_fold = _predictions(dataset, split.scored, first)
    test = _predictions(dataset, split.test, on_test)
    luck = _luck(fit, found.fitted, out_of_fold, setup)
    own = {plan.name for plan in setup.plans if plan.trained} & {fit.plan.name, *fit.plan.members}
    model = CalibratedModel(
        f"{fit.plan.name}+{method}",
        dataset.schema if own else replace(dataset.schema, refusals=()),
        dataset.target,
        fit.scorer,
        found.fitted,
        setup.background,
        setup.reference.with_predictions(out_of_fold, test),
        costs.threshold if costs else None,
        _provenance(fit, _grouped_by(method, setup), out_of_fold, luck, setup),
        setup.config.explain.over(Policy()),
        _held_out(fit, setup),
        fingerprints=setup.fingerprints,
    )
    if setup.config.explain.background != "kmeans":
        means = np.average(out_of_fold.probabilities, axis=0, weights=out_of_fold.weights)
        model = replace(model, background=balanced_background(model, means))
    movement = None if fit.plan.trained else fold_movement(model, fit.fold_scores)
    tested = _assess(test, setup) if len(test) else None
    assessed = _assess(out_of_fold, setup, luck)
    assessed = with_repeats(assessed, further, setup.config.evaluation, setup.config.seed)
    result = (tested if tested and setup.reference.are_of_test else assessed).stored()
    model = replace(model, provenance=model.provenance.model_copy(update={"result": result}))
    return Candidate(model.name, out_of_fold, assessed, tested, model, movement)


def compare(
    candidates: Sequence[Candidate], failures: Mapping[str, str], setup: Setup
) -> Comparison[Candidate]:
    """Rank the candidates. ``failures`` gives the cause for each model that could not be fitted."""
    problems = [f"{name} failed and was left out. {cause}" for name, cause in failures.items()]
    broken = {each.name: cause for each in candidates if (cause := broken_direction(each.model))}
    problems += [f"{name} was left out, since {cause}." for name, cause in broken.items()]
    if not (kept := [each for each in candidates if each.name not in broken]):
        raise InputError(f"No model could be trained. {' '.join(problems)}")
    slow = {each.base: why for each in kept if (why := getattr(each.model.scorer, "why_slow", ""))}
    problems += [
        f"{name} is kept as it is, since {why}. It needs its library, and is slow to explain."
        for name, why in slow.items()
    ]
    warnings = [*problems, *setup.warnings]
    found = compare_candidates(kept, setup.dataset, setup.split, setup.config, warnings)
    unsteady = found.winner.movement.warnings(found.winner.name) if found.winner.movement else []
    return replace(found, warnings=[*found.warnings, *unsteady])


def bootstrap(model: CalibratedModel, number: int, setup: Setup) -> Refit:
    """Take a model through all of its steps again, on one bootstrap sample of the rows."""
    made, sample = model.provenance, with_copies_grouped(setup.sample)
    again = replace(
        setup,
        sample=sample,
        split=resampled_split(sample, setup.split, [setup.config.seed, number]),
        plans=[plan for plan in setup.plans if plan.name in (made.base, *made.members)],
        blends=[plan for plan in setup.blends if plan.name == made.base],
    )
    with using_threads(1):
        fit, found = _calibrated(fit_models(again)[-1], model.calibrator.method, again)
    return Refit(None if fit.plan.trained and not made.calibrate_by else fit.scorer, found.fitted)


def bootstraps(model: CalibratedModel, count: int, setup: Setup) -> tuple[Refit, ...]:
    """Make that many bootstrap refits in this process, with a thread for each core."""
    return tuple(map_each(lambda number: bootstrap(model, number, setup), range(count)))


def with_refits(
    comparison: Comparison[Candidate], refits: Sequence[Refit]
) -> Comparison[Candidate]:
    """Give the winner its bootstrap refits."""
    winner, *others = comparison.ranked
    model = replace(winner.model, refits=tuple(refits))
    return replace(comparison, ranked=[replace(winner, model=model), *others])


def run_pipeline(setup: Setup) -> Comparison[Candidate]:
    """Take every step in this process, with a thread for each core. Any failure is raised."""
    pairs = [(fit, method) for fit in fit_models(setup) for method in fit.plan.calibrators]
    found = compare(map_each(lambda pair: calibrate(*pair, setup), pairs), {}, setup)
    return with_refits(found, bootstraps(found.winner.model, setup.config.explain.bootstrap, setup))


def _calibrated(fit: BaseFit, method: str, setup: Setup) -> tuple[BaseFit, CrossFit[Calibrator]]:
    """Add any terms of ``calibrate_by`` to a fit, and fit its calibrator."""
    dataset, split, refit = setup.dataset, setup.split, setup.refit
    if grouped_by := _grouped_by(method, setup):
        fit = add_group_terms(fit, grouped_by, dataset, split, refit)
    return fit, cross_calibrate(fit, method, dataset, split, refit)


def _grouped_by(method: str, setup: Setup) -> list[int]:
    return setup.grouped_by if METHODS[method].calibrates else []


def _held_out(fit: BaseFit, setup: Setup) -> HeldOut:
    """Pool the out-of-fold scores with the test set's, since a rare class needs all its rows."""
    rows, firsts = np.unique(held_out_rows(setup.split), return_index=True)
    return made_up_held_out(setup.dataset, rows, fit.held_out[firsts], setup.config.seed)


def _predictions(dataset: Dataset, rows: Ints, probabilities: Floats) -> Predictions:
    return Predictions(
        dataset.outcomes[rows],
        probabilities,
        None if dataset.weights is None else dataset.weights[rows],
        None if dataset.groups is None else dataset.groups[rows],
        None if dataset.times is None else dataset.times[rows],
    )


def _assess(
    predictions: Predictions, setup: Setup, luck: Mapping[str, float] | None = None
) -> Assessment:
    config, classes = setup.config, setup.dataset.target.classes
    return assess(predictions, classes, config.evaluation, config.seed, luck=luck)


def _luck(
    fit: BaseFit, calibrator: Calibrator, out_of_fold: Predictions, setup: Setup
) -> dict[str, float]:
    split, classes = setup.split, setup.dataset.target.classes
    shipped = calibrator.probabilities(fit.held_out[: len(out_of_fold)])
    share = np.mean([len(fitted) for fitted, _ in split.folds]) / len(setup.parts[-1].fitted)
    return luck_of_training(
        out_of_fold, shipped, classes, min(float(share), 0.99), trains=not fit.plan.trained
    )


def _provenance(
    fit: BaseFit,
    grouped_by: list[int],
    out_of_fold: Predictions,
    luck: dict[str, float],
    setup: Setup,
) -> Provenance:
    plan, dataset, names = fit.plan, setup.dataset, setup.dataset.schema.names
    roles, times = setup.dataset.roles, setup.dataset.times
    return Provenance(
        calibrant=version("calibrant"),
        scikit_learn=version("scikit-learn"),
        data=setup.dataset.origin,
        data_digest=setup.sample.digest,
        training_rows=len(setup.parts[-1].fitted),
        seed=setup.config.seed,
        base=plan.name,
        base_settings=plan.settings,
        hyperparameters=fit.hyperparameters,
        members={each.name: each.settings for each in setup.plans if each.name in plan.members},
        shares=fit.shares,
        monotone={
            names[at]: "increasing" if sign > 0 else "decreasing"
            for at, sign in enumerate(plan.directions)
            if sign
        },
        calibrate_by=[names[at] for at in grouped_by],
        unused=[names[at] for at in plan.unused],
        columns=[column.name for column in setup.dataset.profile],
        group=roles.group,
        weight=roles.weight,
        horizon=roles.horizon,
        follow_up=roles.follow_up,
        trained_until=None
        if times is None or roles.time is None
        else np.floor(np.quantile(times, 0.95, method="lower")),
        subgroups=setup.config.evaluation.subgroups,
        capacity=setup.config.evaluation.capacity,
        calibration_lines=calibration_lines(out_of_fold),
        luck=luck,
        ordered=setup.dataset.times is not None,
        group_size=None if setup.dataset.groups is None else group_size(setup.dataset.groups),
        repeated_share=1 - len(setup.fingerprints) / len(setup.dataset),
        min_cases=dataset.min_cases,
        min_groups=None
        if dataset.groups is None
        else fewest_groups(dataset.groups, dataset.min_cases),
        rare_levels=sum(
            int((~common_levels(column, values, dataset.groups, dataset.min_cases)).sum())
            for column, values in zip(dataset.schema.columns, dataset.values.T, strict=True)
            if column.kind == "category"
        ),
    )
