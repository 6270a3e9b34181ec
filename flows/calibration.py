"""The main job takes a table to the best-calibrated model in MLflow."""

from typing import Any

from prefect import flow
from prefect.futures import PrefectFuture

from calibrant.config import Config, make_config
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.summary import LoggedSummary
from calibrant.explanation.study import Study
from calibrant.flows.recovery import sign_run
from calibrant.pipeline import Setup, with_refits
from calibrant.tasks.modelling import (
    blend,
    bootstrap,
    calibrate_model,
    choose_winner,
    explain,
    gather_fits,
    pick_for_explaining,
    train,
)
from calibrant.tasks.preparing import load_dataset, prepare
from calibrant.tasks.recording import (
    comparison_run,
    draw_candidate,
    draw_comparison,
    draw_study,
    log_candidate,
    log_inputs,
    log_study,
    publish,
    register_winner,
)
from calibrant.tasks.running import Pool, survivors, workers
from calibrant.tracking.runs import Run
from calibrant.workspace.folders import DEFAULT_CONFIG


@flow(name="calibrate", on_running=[sign_run])
def calibrate(config: str | Config = DEFAULT_CONFIG.name) -> dict[str, Any]:
    """Train, calibrate, compare and explain models, and register the best-calibrated one.

    Args:
        config: The path of a YAML config, or the settings themselves.
    """
    config = make_config(config)
    with comparison_run(config) as run, workers(config.compute) as (submit, submit_here):
        setup = prepare(load_dataset(config), config)

        training = {
            plan: [submit(train, plan, part, setup) for part in setup.parts] for plan in setup.plans
        }
        trained, untrained = survivors(training)
        fits = {plan: submit(gather_fits, plan, parts, setup) for plan, parts in trained.items()}

        blending = {plan: [submit(blend, plan, [*fits.values()], setup)] for plan in setup.blends}
        blended, unblended = survivors(blending)
        fits |= {plan: fit for plan, (fit,) in blended.items()}

        calibrating = {
            plan: [submit(calibrate_model, fit, method, setup) for method in plan.calibrators]
            for plan, fit in fits.items()
        }
        calibrated, uncalibrated = survivors(calibrating)
        failures = untrained | unblended | uncalibrated
        comparison = submit_here(choose_winner, [*calibrated.values()], failures, setup).result()

        samples = range(config.explain.bootstrap)
        refits = [submit(bootstrap, comparison.winner.model, number, setup) for number in samples]
        comparison = with_refits(comparison, [each.result() for each in refits])

        chosen = pick_for_explaining(comparison, config)
        studies = {candidate: submit(explain, candidate, setup) for candidate in chosen}

        log_inputs(run, setup, failures)
        summary = _record(run, comparison, studies, setup, submit_here)
        return register_winner(run, summary, failures, config).document()


def _record(
    run: Run,
    comparison: Comparison[Candidate],
    studies: dict[Candidate, PrefectFuture[Study]],
    setup: Setup,
    submit: Pool,
) -> LoggedSummary:
    """Draw and log each candidate and its explanations as they finish, and write the report."""
    worst_first = comparison.ranked[::-1]  # MLflow lists the newest run first.
    curves = {each: submit(draw_candidate, each, comparison) for each in worst_first}
    overview = submit(draw_comparison, comparison, setup)
    explaining: dict[Candidate, list[PrefectFuture[Any]]] = {
        each: [study, submit(draw_study, study, each, comparison)]
        for each, study in studies.items()
    }
    records = {
        each: submit(log_candidate, run, each, comparison, files).result()
        for each, files in curves.items()
    }
    explained, unexplained = survivors(explaining)
    for each, (study, files) in explained.items():
        records[each] = submit(log_study, records[each], study, files).result()
    return submit(
        publish, run, comparison, overview, [*records.values()], unexplained, setup
    ).result()
