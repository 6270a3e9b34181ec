"""The main job: from a table to the best-calibrated model in MLflow.

Each stage is a task that submits smaller ones, so Prefect's graph shows the stages, which unfold.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from prefect import flow

from calibrant.config import Config, make_config
from calibrant.errors import counted
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.summary import Summary
from calibrant.flows.recovery import sign_run
from calibrant.tasks.models import (
    blend,
    bootstrap,
    calibrate_model,
    choose_winner,
    explain,
    gather_fits,
    load_dataset,
    pick_for_explaining,
    prepare,
    train,
)
from calibrant.tasks.records import (
    Explained,
    announce_winner,
    comparison_run,
    draw_study,
    log_candidates,
    meet_champion,
    publish,
    register_winner,
)
from calibrant.tasks.task_pool import Pool, Survivors, say, step, survivors, workers
from calibrant.training.fits import BaseFit
from calibrant.training.pipeline import Setup, with_refits
from calibrant.workspace.folders import DEFAULT_CONFIG

Show = Callable[[Summary], None]


@flow(name="calibrate", on_running=[sign_run])
def calibrate(config: str | Config = DEFAULT_CONFIG.name) -> dict[str, Any]:
    """Train, calibrate, compare and explain models, and register the best-calibrated one.

    Args:
        config: The path of a YAML config, or the settings themselves.
    """
    config = make_config(config)
    return _run_stages(config, lambda: prepare(load_dataset(config), config), None)


def calibrate_prepared(setup: Setup, show: Show | None = None) -> dict[str, Any]:
    """Run the same flow on rows that a command has read and split, which no parameter can carry.

    ``show`` gets the result as soon as the winner is known.
    """

    @flow(name=calibrate.name, description=calibrate.description, on_running=[sign_run])
    def prepared(config: Config) -> dict[str, Any]:
        return _run_stages(config, lambda: setup, show)

    return prepared(setup.config)


def _run_stages(config: Config, prepared: Callable[[], Setup], show: Show | None) -> dict[str, Any]:
    with comparison_run(config) as run, workers(config.compute) as (pool, here):
        setup = prepared()
        fits = here.run(train_models, setup, pool)
        candidates = here.run(calibrate_models, fits, setup, pool)
        comparison = here.run(choose_winner, candidates, setup)
        if show:
            show(comparison.summary())
        if config.explain.bootstrap:
            comparison = here.run(refit_winner, comparison, setup, pool)

        explaining = here(explain_models, comparison, setup, pool, here)
        logged = here.run(log_candidates, run, comparison, candidates.failures, setup, here)
        comparison = replace(comparison, champion=here.run(meet_champion, run, comparison, setup))
        explained, name = explaining.result(), config.experiment
        version = here.run(register_winner, run, comparison, logged, name)
        summary = here.run(publish, run, comparison, logged, explained, version, setup, here)
        return here.run(
            announce_winner, run, summary, candidates.failures, name, version
        ).document()


@step("train")
def train_models(setup: Setup, submit: Pool) -> Survivors[BaseFit]:
    """Fit each model on each fold and on all training rows, and then blend them."""
    features = counted(len(setup.dataset.schema.columns), "feature")
    say(f"Read {len(setup.dataset):,} rows and {features} from {setup.dataset.origin}")
    parts = {
        plan: [submit(train, plan, part, setup) for part in setup.parts] for plan in setup.plans
    }
    trained, untrained = survivors(parts)
    fits = [submit(gather_fits, plan, own, setup) for plan, own in trained.items()]
    blends, unblended = survivors(
        {plan: [submit(blend, plan, fits, setup)] for plan in setup.blends}
    )
    fits += [fit for (fit,) in blends.values()]
    return Survivors([fit.result() for fit in fits], untrained | unblended)


@step("calibrate")
def calibrate_models(fits: Survivors[BaseFit], setup: Setup, submit: Pool) -> Survivors[Candidate]:
    """Calibrate each model in each way, and assess each of these candidates."""
    by_model = {
        fit.plan: [submit(calibrate_model, fit, method, setup) for method in fit.plan.calibrators]
        for fit in fits.results
    }
    calibrated, failures = survivors(by_model)
    candidates = [each.result() for own in calibrated.values() for each in own]
    return Survivors(candidates, fits.failures | failures)


@step("refit the winner")
def refit_winner(
    comparison: Comparison[Candidate], setup: Setup, submit: Pool
) -> Comparison[Candidate]:
    """Give the winner its bootstrap refits, from which each row gets an interval."""
    samples = range(setup.config.explain.bootstrap)
    refits = [submit(bootstrap, comparison.winner.model, number, setup) for number in samples]
    return with_refits(comparison, [each.result() for each in refits])


@step("explain")
def explain_models(
    comparison: Comparison[Candidate], setup: Setup, submit: Pool, here: Pool
) -> Survivors[Explained]:
    """Explain the candidates that the config asks for, and draw each as soon as it is explained."""
    explained, failures = survivors(
        {
            each: [study := submit(explain, each, setup), here(draw_study, study, each, comparison)]
            for each in pick_for_explaining(comparison, setup.config)
        }
    )
    found = [
        Explained(each.name, study.result(), files.result())
        for each, (study, files) in explained.items()
    ]
    return Survivors(found, failures)
