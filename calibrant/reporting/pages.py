"""Self-contained HTML pages."""

import base64
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from calibrant.config import Config, config_text
from calibrant.data.dataset import Dataset
from calibrant.decisions.answers import RowAnswer
from calibrant.evaluation.assessment import METRICS
from calibrant.evaluation.candidates import Candidate, Contender, best_of_each_model
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.sentences import describe_margin, describe_models, describe_order
from calibrant.evaluation.study import Case, Study
from calibrant.evaluation.subgroups import in_words
from calibrant.explanation.whitebox import whitebox_tables
from calibrant.formatting import (
    amount,
    exact_percent,
    number,
    p_value,
    percent,
    points,
    significant,
)
from calibrant.models.model import CalibratedModel
from calibrant.reporting.overview import Glossary, Overview
from calibrant.reporting.style import colours_of, panels_of
from calibrant.reporting.text import (
    NOT_CAUSAL,
    describe_answer,
    describe_capacity,
    describe_prediction,
    grade_rows,
    leaderboard_key,
    leaderboard_rows,
    odds_range,
    subgroup_rows,
)

Files = dict[str, bytes]
"""Contents by path."""


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("calibrant.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda image: base64.b64encode(image).decode(),
        "amount": amount,
        "describe_capacity": describe_capacity,
        "describe_margin": describe_margin,
        "describe_models": describe_models,
        "describe_order": describe_order,
        "in_words": in_words,
        "significant": significant,
        "exact_percent": exact_percent,
        "number": number,
        "odds_range": odds_range,
        "p_value": p_value,
        "panels": panels_of,
        "percent": percent,
        "points": points,
        "thousands": "{:,}".format,
    }
    return environment


def render(template: str, **context: Any) -> str:
    """Fill a template. All text is escaped."""
    return _templates().get_template(template).render(context)


def comparison_page(
    title: str,
    comparison: Comparison[Contender],
    figures: Files,
    config: Config,
    dataset: Dataset | None = None,
    studies: Sequence[Study] = (),
    *,
    by_command: bool = True,
) -> str:
    """Write a run's report, or without ``dataset`` an audit's. ``figures`` include the winner's.

    A result that came ``by_command`` says how to get it again.
    """
    command = "run" if dataset else "validate" if comparison.training else "audit"
    return render(
        "comparison.html",
        title=title,
        comparison=comparison,
        colours=colours_of(each.base for each in comparison.ranked),
        meanings=METRICS,
        overview=Overview.of(comparison),
        glossary=Glossary(comparison.ranked),
        insides=_insides(comparison.ranked),
        threshold=config.evaluation.costs.threshold if config.evaluation.costs else 0.5,
        target=comparison.target,
        figures=figures,
        command=command * by_command,
        settings=config_text(config) if by_command else "",
        notes=comparison.notes,
        dataset=dataset,
        studies=studies,
    )


def _insides(ranked: Sequence[Contender]) -> dict[str, dict[str, pd.DataFrame]]:
    """Give the weights, equation or rules of each model that has such, before calibration."""
    candidates = [each for each in ranked if isinstance(each, Candidate)]
    raw = {each.base: each for each in candidates if each.method == "raw"}
    tables = {
        each.base: whitebox_tables(raw.get(each.base, each).model)
        for each in best_of_each_model(candidates)
    }
    return {base: found for base, found in tables.items() if found}


def inline_page(comparison: Comparison[Contender], figure: bytes) -> str:
    """Write the few lines and the one figure that a notebook shows of a result."""
    summary = comparison.summary()
    tables = [leaderboard_rows(summary), subgroup_rows(summary), grade_rows(summary)]
    return render(
        "inline.html", summary=summary, tables=tables, figure=figure, key=leaderboard_key(summary)
    )


def case_page(model: CalibratedModel, case: Case, answer: RowAnswer, figures: Files) -> str:
    """Write the page of `calibrant explain`."""
    return render(
        "case.html",
        title=model.name,
        case=case,
        prediction=describe_prediction(model, case, answer),
        sections=describe_answer(model, answer),
        not_causal=NOT_CAUSAL,
        figures=figures,
    )


def force_page(plots: Sequence[tuple[str, dict[str, Any]]]) -> str:
    """Write force plots under their headings, with shap's script to draw them."""
    script = files("shap.plots").joinpath("resources/bundle.js").read_text(encoding="utf-8")
    return render("force.html", title="Force plots", plots=plots, script=script)
