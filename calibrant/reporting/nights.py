"""A night as text, as files and as a page, and the page of all watched models."""

from datetime import date
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from calibrant.models.model import CalibratedModel
from calibrant.monitoring.night import Night
from calibrant.monitoring.status import Overview
from calibrant.monitoring.summary import LoggedNight
from calibrant.reporting.artifacts import assessment_files, csv_files
from calibrant.reporting.pages import Files, render
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import bullets, escaped, markdown_table, paragraphs
from calibrant.reporting.timeline import story_of, timeline_figure


def dated_name(status: str, model: str) -> str:
    """Name a night's runs. The status leads, since MLflow's list cuts a name at 17 letters."""
    return f"{status} {date.today()} {model}"


def run_name(night: LoggedNight) -> str:
    """Name the runs of a night that has ended, in MLflow and in Prefect, by its status and news."""
    status = "ALERT" if night.status == "alert" else night.status.replace("_", " ")
    if night.batches:
        return dated_name(f"replay, {status}", night.name)
    is_open = bool(night.open_alerts and night.status != "alert")
    promoted = bool(night.challenger and night.challenger.promoted)
    return dated_name(status, night.name) + " (alert open)" * is_open + " (promotion)" * promoted


def night_markdown(night: LoggedNight, report_link: str) -> str:
    """Describe a night for MLflow and Prefect, the links first."""
    checks = [[check.name, check.status, check.detail] for check in night.checks]
    links = f"[Report]({report_link}) · [MLflow]({night.mlflow_url})"
    return paragraphs(
        f"**{escaped(night.headline)}.** {links}",
        bullets(night.advice),
        markdown_table([["Check", "Status", "Finding"], *checks]),
        bullets(night.notes),
    )


def night_files(night: Night, timeline: pd.DataFrame) -> Files:
    """Draw a night's figures, and write the tables behind them."""
    model, assessment = night.watch.model, night.ranking.champion
    colour = colours_of([model.provenance.base])[model.provenance.base]
    files = timeline_figure(timeline).files("timeline") | csv_files({"timeline": timeline})
    if drift := night.summary.drift:
        files |= csv_files({"drift": pd.DataFrame(map(dict, drift))})
    return files | (assessment_files(model.name, assessment, colour) if assessment else {})


def night_page(
    night: LoggedNight, model: CalibratedModel, timeline: pd.DataFrame, figures: Files
) -> str:
    """Write the report of a night or a replay."""
    which = "a replay" if night.batches else f"night {len(timeline)}"
    title = f"{night.name}, {which}"
    record = {
        "Model": f"{night.name}/{night.model_version}: {model.name}",
        "Trained on": f"{model.provenance.data}, digest {model.provenance.data_digest}",
        "MLflow run": night.run_id,
    }
    return render(
        "night.html",
        record,
        title=title,
        night=night,
        timeline=timeline,
        figures=figures,
        story=story_of(timeline),
    )


def status_page(overview: Overview) -> str:
    """Write the page of all watched models. It lies beside their reports."""
    links = {each.name: quote(Path(each.report or "").name) for each in overview.models}
    return render("status.html", title="all watched models", overview=overview, links=links)
