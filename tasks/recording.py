"""Drawing a comparison's results, and putting them where people look."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from prefect.artifacts import create_link_artifact, create_markdown_artifact

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Candidate
from calibrant.evaluation.comparison import Comparison
from calibrant.explanation.study import Study
from calibrant.reporting import artifacts
from calibrant.reporting.pages import comparison_page
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import Summary, comparison_markdown
from calibrant.tasks.running import say, step
from calibrant.tracking import comparisons, registry
from calibrant.tracking.runs import Run, open_run
from calibrant.tracking.store import open_store
from calibrant.workspace import write_report


@dataclass(frozen=True, eq=False)
class Logged:
    """A candidate's run, with the files that it has so far."""

    run: Run
    colour: str
    files: artifacts.Files


@contextmanager
def comparison_run(config: Config) -> Iterator[Run]:
    with open_run(open_store(), config.experiment, "comparison") as run:
        comparisons.log_settings(run, config)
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
    # MLflow lists the newest run first, so the winner goes in last.
    for candidate in reversed(comparison.ranked):
        colour = colours[candidate.name]
        files = artifacts.contender_files(candidate, colour)
        child = comparisons.log_contender(run, candidate, comparison, files)
        logged[candidate.name] = Logged(child, colour, files)
    say("Logged each candidate's metrics, curves and model to MLflow")
    return logged


@step("log the explanations")
def log_studies(studies: list[Study], logged: dict[str, Logged]) -> dict[str, artifacts.Files]:
    drawn = {
        study.candidate: artifacts.study_files(study, logged[study.candidate].colour)
        for study in studies
    }
    for study in studies:
        logged[study.candidate].run.log(study.metrics)
        logged[study.candidate].run.log_files(drawn[study.candidate])
    say("Drew the explanations")
    return drawn


@step("write the report")
def write_comparison(
    run: Run,
    comparison: Comparison[Candidate],
    logged: dict[str, Logged],
    studies: list[Study],
    drawn: dict[str, artifacts.Files],
    dataset: Dataset,
    config: Config,
) -> Summary:
    winner = comparison.winner.name
    files = artifacts.comparison_files(comparison) | artifacts.data_files(dataset)
    figures = files | logged[winner].files | drawn.get(winner, {})
    page = comparison_page(
        config.experiment,
        comparison,
        dataset.target,
        figures,
        config,
        notes=dataset.notes,
        dataset=dataset,
        studies=studies,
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
    create_markdown_artifact(comparison_markdown(summary), "leaderboard", "The leaderboard")
    create_link_artifact(summary["mlflow_url"], "The candidates in MLflow", "mlflow")
    return summary | {
        "model_version": version,
        "alias": registry.CHAMPION if is_champion else registry.CHALLENGER,
    }
