"""The main job: from a table to the best-calibrated model in MLflow."""

from typing import Any

from prefect import flow
from prefect.futures import PrefectFuture

from calibrant.config import Config, make_config
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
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
from calibrant.tasks.running import as_they_finish, survivors, workers


@flow(name="calibrate")
def calibrate(config: str | Config = "calibrant.yaml") -> dict[str, Any]:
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

        fits = {plan.name: _submit_fits(plan, dataset, split, config) for plan in plans}
        calibrating = {}
        for plan in plans:
            fit = gather_fits.submit(plan, fits[plan.name][-1], fits[plan.name][:-1])  # type: ignore[call-overload]
            calibrating[plan.name] = [
                calibrate_model.submit(fit, method, dataset, split, background, config)
                for method in calibrators_for(plan, config)
            ]
        candidates, failures = survivors(calibrating, fits)
        comparison = choose_winner(candidates, failures, plans, dataset, split, config)

        explaining = {
            f"{model.name} was not explained.": explain.submit(model, dataset, split, config)
            for model in pick_for_explaining(comparison, config)
        }
        logged = log_candidates(run, comparison, failures, dataset, config)
        studies = as_they_finish(explaining, comparison.warnings)
        drawing = {study: draw_study(study, logged) for study in studies}
        figures = draw_comparison(comparison, dataset)
        for study, files in drawing.items():
            logged[study.candidate] = log_study(study, files.result(), logged[study.candidate])
        summary = write_comparison(run, comparison, figures, logged, dataset, config)
        return register_winner(run, summary | {"failures": failures})


def _submit_fits(
    plan: Plan, dataset: Dataset, split: Split, config: Config
) -> list[PrefectFuture[Any]]:
    """A fit for each fold, and last the one on all training rows."""
    folds = [
        train_fold.submit(plan, fold, dataset, split, config)
        for fold in range(1, len(split.folds) + 1)
    ]
    return [*folds, train_full.submit(plan, dataset, split, config)]
