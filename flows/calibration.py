"""The main job: from a table to the best-calibrated model in MLflow."""

from typing import Any

from prefect import flow
from prefect.futures import PrefectFuture

from calibrant.config import Config, make_config
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.evaluation.candidates import Candidate
from calibrant.models.model import Background
from calibrant.models.plans import Plan, calibrators_for
from calibrant.tasks.modelling import (
    calibrate_model,
    choose_winner,
    explain,
    gather_fits,
    pick_for_explaining,
    train_fold,
    train_full,
)
from calibrant.tasks.preparing import choose_background, load_dataset, plan_models, split_rows
from calibrant.tasks.recording import (
    comparison_run,
    draw_comparison,
    draw_study,
    log_candidates,
    log_study,
    register_winner,
    write_comparison,
)
from calibrant.tasks.running import as_they_finish, failures_of, workers
from calibrant.workspace.folders import DEFAULT_CONFIG


@flow(name="calibrate")
def calibrate(config: str | Config = DEFAULT_CONFIG.name) -> dict[str, Any]:
    """Train, calibrate, compare and explain models, and register the best-calibrated one.

    Args:
        config: The path of a YAML config, or the settings themselves.
    """
    config = make_config(config)
    with comparison_run(config) as run, workers(config.compute):
        dataset = load_dataset(config)
        split = split_rows(dataset, config)
        plans = plan_models(dataset, config)
        background = choose_background(dataset, split, config)

        candidates, failures = _train_and_calibrate(plans, dataset, split, background, config)
        comparison = choose_winner(candidates, failures, plans, dataset, split, config)

        explaining = {
            model.name: explain.submit(model, dataset, split, config)
            for model in pick_for_explaining(comparison, config)
        }
        logged = log_candidates(run, comparison, failures, dataset, config)
        studies = as_they_finish(explaining.values())
        drawing = {study.candidate: draw_study(study, logged) for study in studies}
        figures = draw_comparison(comparison, dataset)
        for name, cause in failures_of([*explaining.items(), *drawing.items()]).items():
            comparison.warnings.append(f"{name} was not explained. {cause}")
            drawing.pop(name, None)
        for name, files in drawing.items():
            logged[name] = log_study(explaining[name].result(), files.result(), logged[name])

        summary = write_comparison(run, comparison, figures, logged, dataset, config)
        return register_winner(run, summary | {"failures": failures})


def _train_and_calibrate(
    plans: list[Plan], dataset: Dataset, split: Split, background: Background, config: Config
) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates of the models that succeed, and the cause for each model that fails."""
    fits = {plan: _submit_fits(plan, dataset, split, config) for plan in plans}
    calibrating = {}
    for plan, (*folds, full) in fits.items():
        fit = gather_fits.submit(plan, full, folds)  # type: ignore[call-overload]
        calibrating[plan] = [
            calibrate_model.submit(fit, method, dataset, split, background, config)
            for method in calibrators_for(plan, config)
        ]
    failures = failures_of((p.name, task) for p in plans for task in fits[p] + calibrating[p])
    sound = [plan for plan in plans if plan.name not in failures]
    return [task.result() for plan in sound for task in calibrating[plan]], failures


def _submit_fits(
    plan: Plan, dataset: Dataset, split: Split, config: Config
) -> list[PrefectFuture[Any]]:
    """A fit for each fold, and last the one on all training rows."""
    numbers = range(1, len(split.folds) + 1)
    folds = [train_fold.submit(plan, fold, dataset, split, config) for fold in numbers]
    return [*folds, train_full.submit(plan, dataset, split, config)]
