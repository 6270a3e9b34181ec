"""The tasks that draw a comparison's results and put them where people look, on this machine."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from shlex import quote

from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact

from calibrant.config import Config
from calibrant.data.dataset import load_dataset
from calibrant.errors import InputError
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.study import Study, candidates_to_explain
from calibrant.evaluation.summary import Duel, LoggedSummary, RunSummary
from calibrant.own_models.validation import against_champion
from calibrant.progress import advance, expect
from calibrant.reporting import artifacts
from calibrant.reporting.figure_pool import draw_in_pool, start_figure_pool
from calibrant.reporting.pages import Files
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import comparison_markdown
from calibrant.tasks.task_pool import Pool, Survivors, name_flow_run, say, step
from calibrant.tracking import comparisons, publication, registry
from calibrant.tracking.publication import Record
from calibrant.tracking.runs import Run
from calibrant.training.pipeline import Setup
from calibrant.workspace.folders import locked, report_path

_STEPS_A_STUDY = 4
"""Explaining a candidate takes about as long as logging this many."""


@dataclass(frozen=True, eq=False)
class Explained:
    """A candidate's explanations and their figures."""

    name: str
    study: Study
    files: Files


@dataclass(frozen=True, eq=False)
class Logged:
    """Each candidate's record by its name, and the figures that compare them."""

    records: dict[str, Record]
    files: Files


@contextmanager
def comparison_run(config: Config) -> Iterator[Run]:
    """Open the parent run in MLflow, and start the processes that will draw."""
    name_flow_run(f"{config.experiment} {date.today()}")
    with comparisons.comparison_run(config, "comparison") as run:
        start_figure_pool(config)
        yield run


@step("draw {candidate.name}")
def draw_candidate(candidate: Candidate, comparison: Comparison[Candidate]) -> Files:
    """Draw a candidate's reliability curves and histograms."""
    colour, assessments = _colour_of(candidate, comparison), (candidate.assessment, candidate.test)
    wins = candidate.name == comparison.winner.name
    return draw_in_pool(artifacts.contender_files, candidate.name, colour, *assessments, wins)


@step("draw the explanations of {candidate.name}")
def draw_study(study: Study, candidate: Candidate, comparison: Comparison[Candidate]) -> Files:
    """Draw a candidate's SHAP and LIME figures."""
    colour, wins = _colour_of(candidate, comparison), candidate.name == comparison.winner.name
    files = draw_in_pool(artifacts.study_files, study, colour, wins)
    advance(_STEPS_A_STUDY)
    return files


def _colour_of(candidate: Candidate, comparison: Comparison[Candidate]) -> str:
    return colours_of(each.base for each in comparison.ranked)[candidate.base]


@step("draw the comparison")
def draw_comparison(comparison: Comparison[Candidate], setup: Setup) -> Files:
    """Draw the figures that show the candidates together."""
    return artifacts.comparison_files(comparison) | artifacts.data_files(setup.dataset)


@step("draw and log")
def log_candidates(
    run: Run,
    comparison: Comparison[Candidate],
    failures: Mapping[str, str],
    setup: Setup,
    submit: Pool,
) -> Logged:
    """Log the table's digest, and a child run for each candidate and each model that failed."""
    say("Logging each candidate's metrics, curves and model to MLflow")
    studies = len(candidates_to_explain(comparison.ranked, setup.config.explain))
    expect(len(comparison.ranked) + _STEPS_A_STUDY * studies + 1)
    worst_first = comparison.ranked[::-1]  # MLflow lists the newest run first.
    curves = {each: submit(draw_candidate, each, comparison) for each in worst_first}
    overview = submit(draw_comparison, comparison, setup)
    comparisons.log_dataset(run, setup.dataset, setup.config)
    for name, cause in failures.items():
        run.log_failed_child(name, cause)
    records = {
        each.name: submit.run(log_candidate, run, each, comparison, files.result())
        for each, files in curves.items()
    }
    return Logged(records, overview.result())


@step("log {candidate.name}")
def log_candidate(
    run: Run, candidate: Candidate, comparison: Comparison[Candidate], files: Files
) -> Record:
    """Log a candidate's metrics, figures and model as a child run."""
    record = publication.record_contender(run, candidate, comparison, files)
    advance(1)
    return record


@step("log the explanations of {record.name}")
def log_study(record: Record, study: Study, files: Files) -> Record:
    """Add a candidate's explanations to its run."""
    return publication.record_study(record, study, files)


@step("compare with the champion")
def meet_champion(run: Run, comparison: Comparison[Candidate], setup: Setup) -> Duel | None:
    """Compare the winner with the champion, if there is one, on rows that neither has seen."""
    config, dataset, winner = setup.config, setup.sample, comparison.winner
    if (version := registry.champion_of(run.store, config.experiment)) is None:
        return None
    name = f"{config.experiment}/{version}"
    try:
        champion = registry.load(run.store, name)
        if champion.provenance.data_digest == dataset.digest:
            return Duel.undecided(name, winner.name, "there are no rows that neither has seen")
        dataset = dataset if dataset.tables else load_dataset(config, keep_tables=True)
    except InputError as error:
        return Duel.undecided(name, winner.name, str(error))
    if dataset.digest != setup.sample.digest:
        return Duel.undecided(name, winner.name, "the table changed during the run")
    return against_champion(champion, name, winner, dataset, setup.split, config)


@step("register")
def register_winner(run: Run, comparison: Comparison[Candidate], logged: Logged, name: str) -> str:
    """Register the winner, so that the report can name its version. It has no alias yet."""
    winner = logged.records[comparison.winner.name].run
    assert winner is not None
    with locked("registry"):
        return registry.new_version(run.store, name, winner.id)


@step("report")
def publish(
    run: Run,
    comparison: Comparison[Candidate],
    logged: Logged,
    explained: Survivors[Explained],
    version: str,
    setup: Setup,
    submit: Pool,
) -> LoggedSummary:
    """Log the explanations, write the report and describe the parent run."""
    say("Writing the report")
    config = setup.config
    records = logged.records | {
        each.name: submit.run(log_study, logged.records[each.name], each.study, each.files)
        for each in explained.results
    }
    problems = [f"{name} was not explained. {cause}" for name, cause in explained.failures.items()]
    model = f"{config.experiment}/{version}: {comparison.winner.name}"
    record = comparison.record | {"Model": model, "MLflow run": run.id}
    summary = publication.publish(
        config.experiment,
        replace(comparison, warnings=[*comparison.warnings, *problems], record=record),
        logged.files,
        [*records.values()],
        config,
        report=report_path(f"{config.experiment}-{run.id[:8]}"),
        run=run,
        dataset=setup.dataset,
    )
    assert isinstance(summary, LoggedSummary)
    return summary


@step("give an alias")
def announce_winner(
    run: Run, summary: LoggedSummary, failures: dict[str, str], name: str, version: str
) -> RunSummary:
    """Make the winner the champion or the challenger, and show the leaderboard in Prefect."""
    link = summary.mlflow_url
    alias = None if summary.objection else registry.give_alias(run.store, name, version)
    if summary.objection:
        get_run_logger().warning(
            f"Version {version} has no alias, since {summary.objection}. To use it all the same, "
            f"run `calibrant promote {quote(name)} {version}`."
        )
    get_run_logger().info(f"{summary.reason} See {link}")
    name_flow_run(f"{name} {date.today()} {summary.winner} wins")
    description = comparison_markdown(summary, link, run.report_link)
    create_markdown_artifact(description, "leaderboard", "The leaderboard")
    create_link_artifact(link, "The candidates in MLflow", "mlflow", "The candidates, best first")
    return RunSummary(
        **dict(summary), name=name, model_version=version, alias=alias, failures=failures
    )
