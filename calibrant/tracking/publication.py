"""Putting a comparison where people look: its report and, if it has a run, MLflow.

A run's tasks and an audit take the same steps. MLflow is only imported when there is a run.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.study import Study
from calibrant.evaluation.summary import Summary
from calibrant.reporting.artifacts import comparison_files, contender_files
from calibrant.reporting.pages import Files, comparison_page
from calibrant.reporting.style import colours_of
from calibrant.workspace.folders import write_report

if TYPE_CHECKING:
    from calibrant.tracking.runs import Run


@dataclass(frozen=True, eq=False)
class Record:
    """What has been drawn and logged of one contender."""

    name: str
    files: Files
    run: "Run | None" = None
    study: Study | None = None


def record_contender(
    parent: "Run | None", contender: Contender, comparison: Comparison[Contender], files: Files
) -> Record:
    """Keep a contender's figures for the report, and log it as a child of ``parent``."""
    if parent is None:
        return Record(contender.name, files)
    from calibrant.tracking.comparisons import log_contender

    return Record(contender.name, files, log_contender(parent, contender, comparison, files))


def record_study(record: Record, study: Study, files: Files) -> Record:
    """Add a candidate's explanations to its record and its run."""
    if record.run:
        record.run.log(study.metrics)
        record.run.log_files(files)
    return replace(record, files=record.files | files, study=study)


def publish(
    title: str,
    comparison: Comparison[Contender],
    files: Files,
    records: Sequence[Record],
    config: Config,
    *,
    report: Path | None,
    run: "Run | None",
    dataset: Dataset | None = None,
) -> Summary:
    """Write the report to a file, to the run or to both, and give the summary that says where."""
    by_name = {record.name: record for record in records}
    ranked = [by_name[each.name] for each in comparison.ranked if each.name in by_name]
    studies = [record.study for record in ranked if record.study]
    page = comparison_page(title, comparison, files | ranked[0].files, config, dataset, studies)
    summary = comparison.summary()
    if ranked[0].study:
        important = ranked[0].study.tables["importance"]["column"].drop_duplicates()[:5]
        summary = summary.model_copy(update={"important_columns": important.tolist()})
    if report:
        summary = summary.model_copy(update={"report": str(write_report(report, page))})
    if run is None:
        return summary
    from calibrant.tracking.comparisons import log_summary

    run.log_files(files | {"report.html": page.encode()})
    return log_summary(run, summary, {each.name: each.run.id for each in ranked if each.run})


def publish_audit(
    comparison: Comparison[Contender], config: Config, report: Path | None, log: bool, title: str
) -> Summary:
    """Take all the steps in this process. Without ``log``, only the winner needs figures."""
    if log:
        from calibrant.tracking.comparisons import comparison_run
    colours = colours_of(each.base for each in comparison.ranked)
    with comparison_run(config, "audit") if log else nullcontext() as run:
        records = []
        for each in comparison.ranked[::-1] if log else comparison.ranked[:1]:
            colour, wins = colours[each.base], each is comparison.winner
            files = contender_files(each.name, colour, each.assessment, each.test, wins)
            records.append(record_contender(run, each, comparison, files))
        files = comparison_files(comparison)
        return publish(title, comparison, files, records, config, report=report, run=run)
