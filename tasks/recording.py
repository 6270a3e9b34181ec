"""Drawing a comparison's results, and putting them where people look. These run on this machine."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact

from calibrant import publishing
from calibrant.config import Config
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.summary import LoggedSummary, RunSummary
from calibrant.explanation.study import Study
from calibrant.pipeline import Setup
from calibrant.publishing import Record
from calibrant.reporting import artifacts
from calibrant.reporting.figure_pool import draw_in_pool, start_figure_pool
from calibrant.reporting.pages import Files
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import comparison_markdown
from calibrant.tasks.running import say, step
from calibrant.tracking import comparisons, registry
from calibrant.tracking.runs import Run
from calibrant.workspace.folders import report_path


@contextmanager
def comparison_run(config: Config) -> Iterator[Run]:
    """Open the parent run in MLflow, and start the processes that will draw."""
    with comparisons.comparison_run(config, "comparison") as run:
        start_figure_pool(config)
        yield run


@step("draw {candidate.name}")
def draw_candidate(candidate: Candidate, comparison: Comparison[Candidate]) -> Files:
    """Draw a candidate's reliability curves and histograms."""
    colour, assessments = _colour_of(candidate, comparison), (candidate.assessment, candidate.test)
    return draw_in_pool(artifacts.contender_files, candidate.name, colour, *assessments)


@step("draw the explanations of {candidate.name}")
def draw_study(study: Study, candidate: Candidate, comparison: Comparison[Candidate]) -> Files:
    """Draw a candidate's SHAP and LIME figures."""
    return draw_in_pool(artifacts.study_files, study, _colour_of(candidate, comparison))


def _colour_of(candidate: Candidate, comparison: Comparison[Candidate]) -> str:
    return colours_of(each.base for each in comparison.ranked)[candidate.base]


@step("draw the comparison")
def draw_comparison(comparison: Comparison[Candidate], setup: Setup) -> Files:
    """Draw the figures that show the candidates together."""
    return artifacts.comparison_files(comparison) | artifacts.data_files(setup.dataset)


@step("log the table")
def log_inputs(run: Run, setup: Setup, failures: Mapping[str, str]) -> None:
    """Log the table's digest, and a failed run for each model that could not be fitted to it."""
    say("Logging each candidate's metrics, curves and model to MLflow")
    comparisons.log_dataset(run, setup.dataset, setup.config)
    for name, cause in failures.items():
        run.log_failed_child(name, cause)


@step("log {candidate.name}")
def log_candidate(
    run: Run, candidate: Candidate, comparison: Comparison[Candidate], files: Files
) -> Record:
    """Log a candidate's metrics, figures and model as a child run."""
    return publishing.record_contender(run, candidate, comparison, files)


@step("log the explanations of {record.name}")
def log_study(record: Record, study: Study, files: Files) -> Record:
    """Add a candidate's explanations to its run."""
    return publishing.record_study(record, study, files)


@step("write the report")
def publish(
    run: Run,
    comparison: Comparison[Candidate],
    files: Files,
    records: list[Record],
    unexplained: Mapping[str, str],
    setup: Setup,
) -> LoggedSummary:
    """Write the report and describe the parent run."""
    say("Writing the report")
    config = setup.config
    problems = [f"{name} was not explained. {cause}" for name, cause in unexplained.items()]
    summary = publishing.publish(
        config.experiment,
        replace(comparison, warnings=[*comparison.warnings, *problems]),
        files,
        records,
        config,
        report=report_path(f"{config.experiment}-{run.id[:8]}"),
        run=run,
        dataset=setup.dataset,
    )
    assert isinstance(summary, LoggedSummary)
    return summary


@step("register the winner")
def register_winner(
    run: Run, summary: LoggedSummary, failures: dict[str, str], config: Config
) -> RunSummary:
    """Register the winner, and show the leaderboard in Prefect."""
    name, link = config.experiment, summary.mlflow_url
    version = registry.register(run.store, name, str(summary.candidates[0].run_id))
    is_champion = registry.aliases(run.store, name)[registry.CHAMPION] == version
    get_run_logger().info(f"{summary.reason} See {link}")
    create_markdown_artifact(comparison_markdown(summary, link), "leaderboard", "The leaderboard")
    create_link_artifact(link, "The candidates in MLflow", "mlflow", "The candidates, best first")
    alias = registry.CHAMPION if is_champion else registry.CHALLENGER
    return RunSummary(
        **dict(summary), name=name, model_version=version, alias=alias, failures=failures
    )
