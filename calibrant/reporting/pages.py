"""Self-contained HTML pages."""

import base64
import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from platform import python_version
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
from calibrant.explanation.whitebox import served_formula, whitebox_tables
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
    changed_rows,
    cohort_rows,
    describe_answer,
    describe_capacity,
    describe_challenge,
    describe_moves,
    describe_prediction,
    grade_rows,
    group_change_rows,
    leaderboard_key,
    leaderboard_rows,
    odds_range,
    subgroup_rows,
    switch_rows,
)

Files = dict[str, bytes]
"""Contents by path."""
_SOFTWARE = ("calibrant", "scikit-learn", "numpy", "pandas")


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
        each.__name__: each
        for each in (
            changed_rows,
            cohort_rows,
            describe_challenge,
            describe_moves,
            group_change_rows,
            served_formula,
            switch_rows,
        )
    }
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


def render(template: str, record: Mapping[str, str] | None = None, **context: Any) -> str:
    """Fill a template. All text is escaped. A page shows the ``record``, its date and software."""
    software = ", ".join(f"{name} {version(name)}" for name in _SOFTWARE)
    made = {
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Software": f"{software}, Python {python_version()}",
    }
    return _templates().get_template(template).render(context, record={**(record or {}), **made})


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
    command = shlex.join(["calibrant", *comparison.command, "--config", "config.yaml"])
    return render(
        "comparison.html",
        comparison.record,
        title=title,
        comparison=comparison,
        colours=colours_of(each.base for each in comparison.ranked),
        meanings=METRICS,
        overview=Overview.of(comparison),
        glossary=Glossary(comparison.ranked),
        insides=_insides(comparison.ranked),
        never_blank=[
            f"{it.name} is missing" for it in (dataset.profile if dataset else ()) if not it.missing
        ],
        threshold=config.evaluation.costs.threshold if config.evaluation.costs else 0.5,
        target=comparison.target,
        figures=figures,
        command=command * by_command,
        settings=config_text(config) if by_command else "",
        notes=comparison.notes,
        dataset=dataset,
        studies=studies,
    )


def _insides(ranked: Sequence[Contender]) -> dict[Candidate, dict[str, pd.DataFrame]]:
    """Give the weights, points, equation or rules of each model's best candidate that has such."""
    candidates = best_of_each_model([each for each in ranked if isinstance(each, Candidate)])
    return {each: tables for each in candidates if (tables := whitebox_tables(each.model))}


def inline_page(comparison: Comparison[Contender], figure: bytes) -> str:
    """Write the few lines and the one figure that a notebook shows of a result."""
    summary = comparison.summary()
    tables = [leaderboard_rows(summary), subgroup_rows(summary), grade_rows(summary)]
    return render(
        "inline.html", summary=summary, tables=tables, figure=figure, key=leaderboard_key(summary)
    )


def case_page(
    model: CalibratedModel, case: Case, answer: RowAnswer, figures: Files, record: Mapping[str, str]
) -> str:
    """Write the page of `calibrant explain`."""
    return render(
        "case.html",
        record,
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
