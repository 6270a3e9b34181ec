"""Drawing a comparison's results, and putting them where people look."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.explanation.study import Study
from calibrant.reporting import artifacts
from calibrant.reporting.pages import Files, comparison_page
from calibrant.reporting.studio import open_studio, start_drawing
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import Summary, comparison_markdown
from calibrant.tasks.running import say, step
from calibrant.tracking import comparisons, registry
from calibrant.tracking.runs import Run, open_run
from calibrant.tracking.store import open_store
from calibrant.workspace.folders import write_report


@dataclass(frozen=True, eq=False)
class Logged:
    """A candidate's run, with the files that it has so far."""

    run: Run
    colour: str
    files: Files
    study: Study | None = None


@contextmanager
def comparison_run(config: Config) -> Iterator[Run]:
    with open_run(open_store(), config.experiment, "comparison") as run:
        comparisons.log_settings(run, config)
        open_studio(config)
        yield run


@step("log the candidates")
def log_candidates(
    run: Run,
    comparison: Comparison[Candidate],
    failures: Mapping[str, str],
    dataset: Dataset,
    config: Config,
) -> dict[str, Logged]:
    comparisons.log_dataset(run, dataset, config)
    for name, cause in failures.items():
        run.log_failed_child(name, cause)
    colours, logged = colours_of(each.name for each in comparison.ranked), {}
    drawing = {
        each: start_drawing(
            artifacts.contender_files, each.name, colours[each.name], each.assessment, each.test
        )
        for each in reversed(comparison.ranked)  # MLflow lists the newest run first.
    }
    for candidate, files in drawing.items():
        child = comparisons.log_contender(run, candidate, comparison, files.result())
        logged[candidate.name] = Logged(child, colours[candidate.name], files.result())
    say("Logged each candidate's metrics, curves and model to MLflow")
    return logged


def draw_study(study: Study, logged: Mapping[str, Logged]) -> Future[Files]:
    return start_drawing(artifacts.study_files, study, logged[study.candidate].colour)


@step("draw the comparison")
def draw_comparison(comparison: Comparison[Candidate], dataset: Dataset) -> Files:
    return artifacts.comparison_files(comparison) | artifacts.data_files(dataset)


@step("log the explanations of {study.candidate}")
def log_study(study: Study, files: Files, logged: Logged) -> Logged:
    logged.run.log(study.metrics)
    logged.run.log_files(files)
    return Logged(logged.run, logged.colour, logged.files | files, study)


@step("write the report")
def write_comparison(
    run: Run,
    comparison: Comparison[Candidate],
    files: Files,
    logged: dict[str, Logged],
    dataset: Dataset,
    config: Config,
) -> Summary:
    say("Writing the report")
    page = comparison_page(
        config.experiment,
        comparison,
        dataset.target,
        files | logged[comparison.winner.name].files,
        config,
        notes=dataset.notes,
        dataset=dataset,
        studies=[study for each in comparison.ranked if (study := logged[each.name].study)],
    )
    run.log_files(files | {"report.html": page.encode()})
    summary = comparisons.log_verdict(
        run, comparison.summary(), {name: each.run for name, each in logged.items()}
    )
    report = write_report(f"{config.experiment}-{run.id[:8]}", page)
    return (
        {"name": config.experiment}
        | summary
        | {"report": str(report), "classes": dataset.target.classes, "notes": dataset.notes}
    )


@step("register the winner")
def register_winner(run: Run, summary: Summary) -> Summary:
    name = summary["name"]
    version = registry.register(run.store, name, summary["candidates"][0]["run_id"])
    is_champion = registry.aliases(run.store, name)[registry.CHAMPION] == version
    link = summary["mlflow_url"]
    get_run_logger().info(f"{summary['reason']} See {link}")
    create_markdown_artifact(comparison_markdown(summary, link), "leaderboard", "The leaderboard")
    create_link_artifact(link, "The candidates in MLflow", "mlflow", "The candidates, best first")
    return summary | {
        "model_version": version,
        "alias": registry.CHAMPION if is_champion else registry.CHALLENGER,
    }
