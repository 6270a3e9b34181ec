"""The tasks that read, train, calibrate, choose and explain."""

from timeit import timeit

from calibrant.config import Config
from calibrant.data import dataset as datasets
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.study import Study, candidates_to_explain, study_model
from calibrant.models.model import CalibratedModel, Refit
from calibrant.models.storage import check_storable
from calibrant.parallel import using_threads
from calibrant.tasks.cache import cached_fit, trim_cache
from calibrant.tasks.task_pool import Survivors, say, step
from calibrant.tracking.model_sources import open_configured
from calibrant.training import pipeline
from calibrant.training.fits import BaseFit, Part, PartFit, join_fits
from calibrant.training.pipeline import Setup
from calibrant.training.plans import Plan


@step("read the table")
def load_dataset(config: Config) -> Dataset:
    """Read the table that the config names."""
    return datasets.load_dataset(config)


@step("split the rows")
def prepare(dataset: Dataset, config: Config) -> Setup:
    """Settle all that comes before the first fit."""
    return pipeline.prepare(dataset, config, given=open_configured(config))


@step("train {plan.name}, {part.name}")
def train(plan: Plan, part: Part, setup: Setup) -> PartFit:
    """Fit one model on one part of the rows, unless an earlier run has."""
    fit, reused = cached_fit(plan, part, setup)
    if fit.scorer:
        trim_cache(setup.config)
        check_storable(fit.scorer)
        done = "Scored the rows with" if plan.trained else "Trained"
        say(f"{'Reused the finished fit of' if reused else done} {plan.name}")
    return fit


@step("gather the fits of {plan.name}")
def gather_fits(plan: Plan, parts: list[PartFit], setup: Setup) -> BaseFit:
    """Join a model's fits, which all of its calibrators share."""
    return join_fits(plan, parts, setup.split)


@step("weigh the members of {plan.name}")
def blend(plan: Plan, fits: list[BaseFit], setup: Setup) -> BaseFit:
    """Blend the models that were trained."""
    fit = pipeline.blend(plan, fits, setup)
    say(f"Blended {', '.join(name for name, share in fit.shares.items() if share) or 'nothing'}")
    return fit


@step("calibrate and evaluate {fit.plan.name}+{method}")
def calibrate_model(fit: BaseFit, method: str, setup: Setup) -> Candidate:
    """Calibrate one model in one way, and assess the result."""
    return pipeline.calibrate(fit, method, setup)


@step("choose the winner")
def choose_winner(candidates: Survivors[Candidate], setup: Setup) -> Comparison[Candidate]:
    """Rank the candidates of all models."""
    comparison = pipeline.compare(candidates.results, candidates.failures, setup)
    say(f"Compared {len(comparison.ranked)} candidates: {comparison.winner.name} wins")
    return comparison


@step("refit {model.name} on bootstrap sample {number}")
def bootstrap(model: CalibratedModel, number: int, setup: Setup) -> Refit:
    """Train and calibrate the winner again, on one bootstrap sample."""
    refit, count = pipeline.bootstrap(model, number, setup), setup.config.explain.bootstrap
    if (number + 1) % 10 == 0:
        say(f"Made bootstrap refit {number + 1} of {count}")
    return refit


def pick_for_explaining(comparison: Comparison[Candidate], config: Config) -> list[Candidate]:
    """List the candidates to explain, slowest first, so that no core is left alone at the end."""
    chosen = candidates_to_explain(comparison.ranked, config.explain)
    return sorted(chosen, key=_seconds_to_score, reverse=True) if chosen[1:] else chosen


def _seconds_to_score(candidate: Candidate) -> float:
    model = candidate.model
    return timeit(lambda: model.scorer.scores(model.background.sample), number=1)


@step("explain {candidate.name}")
def explain(candidate: Candidate, setup: Setup) -> Study:
    """Explain a candidate with SHAP and LIME."""
    with using_threads(1):
        study = study_model(candidate.model, setup.dataset, setup.split, setup.config)
    say(f"Explained {candidate.name} with SHAP and LIME")
    return study
