"""Training, calibrating, choosing and explaining. These need no files, so they can run anywhere."""

from collections.abc import Mapping
from timeit import timeit

from calibrant.arrays import Floats
from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.errors import InputError
from calibrant.evaluation.candidates import Candidate, make_candidate
from calibrant.evaluation.comparison import Comparison, compare_candidates
from calibrant.explanation.study import Study, candidates_to_explain, study_model
from calibrant.models import training
from calibrant.models.foreign import check_storable
from calibrant.models.model import Background, CalibratedModel
from calibrant.models.plans import Plan, short_cuts
from calibrant.models.training import BaseFit, FullFit
from calibrant.parallel import using_threads
from calibrant.tasks.cache import remembered, trim_cache
from calibrant.tasks.running import say, step


@step("train {plan.name}, fold {fold}")
def train_fold(plan: Plan, fold: int, dataset: Dataset, split: Split, config: Config) -> Floats:
    scores, _ = remembered(
        lambda: training.fit_fold(plan, dataset, split, fold - 1), fold, plan, dataset, config
    )
    return scores


@step("train {plan.name}, all rows")
def train_full(plan: Plan, dataset: Dataset, split: Split, config: Config) -> FullFit:
    fit, reused = remembered(
        lambda: training.fit_full(plan, dataset, split), "all", plan, dataset, config
    )
    trim_cache(config)
    check_storable(fit.scorer)
    say(f"Reused the finished fit of {plan.name}" if reused else f"Trained {plan.name}")
    return fit


@step("gather the fits of {plan.name}")
def gather_fits(plan: Plan, full: FullFit, folds: list[Floats]) -> BaseFit:
    return training.gather_fits(plan, full, folds)


@step("calibrate and evaluate {fit.plan.name}+{method}")
def calibrate_model(
    fit: BaseFit,
    method: str,
    dataset: Dataset,
    split: Split,
    background: Background,
    config: Config,
) -> Candidate:
    return make_candidate(fit, method, dataset, split, background, config)


@step("choose the winner")
def choose_winner(
    candidates: list[Candidate],
    failures: Mapping[str, str],
    plans: list[Plan],
    dataset: Dataset,
    split: Split,
    config: Config,
) -> Comparison[Candidate]:
    problems = [f"{name} failed and was left out. {cause}" for name, cause in failures.items()]
    if not candidates:
        raise InputError(f"No model could be trained. {' '.join(problems)}")
    notes = short_cuts(plans, len(split.train))
    comparison = compare_candidates(candidates, dataset, split, config, [*problems, *notes])
    say(f"Compared {len(candidates)} candidates: {comparison.winner.name} wins")
    return comparison


@step("pick the models to explain")
def pick_for_explaining(comparison: Comparison[Candidate], config: Config) -> list[CalibratedModel]:
    """The slowest first, so that no core is left alone with it at the end."""
    models = [each.model for each in candidates_to_explain(comparison.ranked, config.explain)]
    return sorted(models, key=_seconds_to_score, reverse=True) if models[1:] else models


def _seconds_to_score(model: CalibratedModel) -> float:
    return timeit(lambda: model.scorer.scores(model.background.sample), number=1)


@step("explain {model.name}")
def explain(model: CalibratedModel, dataset: Dataset, split: Split, config: Config) -> Study:
    with using_threads(1):
        study = study_model(model, dataset, split, config)
    say(f"Explained {model.name} with SHAP and LIME")
    return study
