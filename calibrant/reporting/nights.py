"""A night as text, as files and as a page."""

from typing import Any

import pandas as pd

from calibrant.evaluation.assessment import Assessment
from calibrant.models.model import CalibratedModel
from calibrant.reporting.artifacts import assessment_files, csv_files
from calibrant.reporting.pages import Files, render
from calibrant.reporting.style import colours_of
from calibrant.reporting.text import bullets, escaped, markdown_table, paragraphs
from calibrant.reporting.timeline import alerts_of, timeline_figure

Summary = dict[str, Any]
"""The JSON of a night."""


def night_markdown(summary: Summary) -> str:
    checks = [[check["name"], check["status"], check["detail"]] for check in summary["checks"]]
    return paragraphs(
        f"**{escaped(summary['status'].replace('_', ' ').capitalize())}**",
        bullets(summary["advice"]),
        markdown_table([["Check", "Status", "Finding"], *checks]),
        bullets(summary["notes"]),
    )


def alert_text(name: str, summary: Summary) -> str:
    found = [f"{check}: {detail}" for check, detail in alerts_of(summary).items()]
    opening = f"Calibrant alert for {name}, version {summary['model_version']}"
    return "\n".join([opening, *found, *summary["advice"]])


def night_files(
    model: CalibratedModel,
    assessment: Assessment | None,
    drift: pd.DataFrame,
    timeline: pd.DataFrame,
) -> Files:
    colour = colours_of([model.provenance.base])[model.provenance.base]
    files = {"timeline.png": timeline_figure(timeline)} | csv_files({"timeline": timeline})
    if len(drift):
        files |= csv_files({"drift": drift})
    return files | (assessment_files(model.name, assessment, colour) if assessment else {})


def night_page(title: str, summary: Summary, timeline: pd.DataFrame, figures: Files) -> str:
    return render("night.html", title=title, night=summary, timeline=timeline, figures=figures)
