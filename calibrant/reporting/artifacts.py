"""The files of each kind of result. Every figure has a table behind it."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from calibrant.data.dataset import Dataset
from calibrant.data.writing import csv_text
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.decisions import net_benefit
from calibrant.evaluation.subgroups import TOO_FEW
from calibrant.explanation.reasons import with_reasons
from calibrant.explanation.study import Case, Study
from calibrant.reporting import explanations, reliability
from calibrant.reporting.pages import Files, force_page
from calibrant.reporting.style import colours_of


def csv_files(tables: Mapping[str, pd.DataFrame], folder: str = "") -> Files:
    return {f"{folder}{name}.csv": csv_text(table).encode() for name, table in tables.items()}


def assessment_files(name: str, assessment: Assessment, colour: str, folder: str = "") -> Files:
    def stacked(part: str) -> pd.DataFrame:
        by_class = {label: getattr(curves, part) for label, curves in assessment.curves.items()}
        return pd.concat(by_class, names=["class", None]).reset_index(level=0)

    tables = {
        "reliability": stacked("binned"),
        "reliability_isotonic": stacked("isotonic"),
        "histogram": stacked("histogram"),
    }
    figures = {
        "reliability": reliability.reliability_figure(name, assessment, colour),
        "histogram": reliability.histogram_figure(name, assessment, colour),
    }
    if len(assessment.curves) > 1:
        figures["reliability_by_class"] = reliability.classwise_figure(assessment, colour)
    return csv_files(tables, folder) | {f"{folder}{key}.png": png for key, png in figures.items()}


def contender_files(name: str, colour: str, found: Assessment, test: Assessment | None) -> Files:
    tested = assessment_files(name, test, colour, "test_") if test else {}
    return assessment_files(name, found, colour) | tested


def comparison_files(comparison: Comparison[Contender]) -> Files:
    """Draw the figures that show the contenders together, and the winner's subgroups."""
    winner, ranked = comparison.winner, comparison.ranked
    bases = {each.base for each in ranked}
    colour = colours_of(bases)[winner.base]
    tables = {"leaderboard": comparison.leaderboard()}
    files = {}
    if len(ranked) > 1:
        files["reliability_all.png"] = reliability.together_figure(ranked)
    if len(bases) < len(ranked):
        files["before_and_after.png"] = reliability.before_and_after_figure(ranked)
    if len(comparison.subgroups):
        tables["subgroups"] = comparison.subgroups
    if len(comparison.grades):
        tables["grades"] = comparison.grades
    if comparison.segments:
        segments = [each.model_dump(exclude={"columns"}) for each in comparison.segments]
        tables["segments"] = pd.DataFrame(segments)
    if (comparison.subgroups["status"] != TOO_FEW).any():
        files["subgroups.png"] = reliability.subgroup_figure(comparison.subgroups, colour)
    if winner.predictions.is_binary:
        tables["net_benefit"] = curve = net_benefit(
            winner.predictions.headline(), np.arange(1, 100) / 100
        )
        threshold = winner.assessment.decision.threshold if winner.assessment.decision else None
        files["net_benefit.png"] = reliability.net_benefit_figure(
            winner.name, curve, threshold, colour
        )
    return files | csv_files(tables)


def data_files(dataset: Dataset) -> Files:
    return csv_files({"columns": pd.DataFrame(map(asdict, dataset.profile))})


def case_files(cases: list[Case], folder: str = "") -> Files:
    files = {
        f"{folder}force.html": force_page(
            [(c.title, explanations.force_data(c)) for c in cases]
        ).encode()
    }
    for case in cases:
        prefix = f"{folder}{case.key}_"
        files[f"{prefix}waterfall.png"] = explanations.waterfall_figure(case)
        files[f"{prefix}lime.png"] = explanations.lime_figure(case)
        tables = {
            "shap": with_reasons(case.contributions),
            "lime": case.lime.rules,
            "lime_sweep": case.lime.sweep,
        }
        files |= csv_files(tables, prefix)
    return files


def study_files(study: Study, colour: str) -> Files:
    figures = {
        "importance": explanations.importance_figure(
            study.candidate, study.tables["importance"], colour
        ),
        "beeswarm": explanations.beeswarm_figure(study.contributions),
        "dependence": explanations.dependence_figure(study.contributions),
    }
    files = {f"explanations/{name}.png": png for name, png in figures.items()}
    return (
        files | csv_files(study.tables, "explanations/") | case_files(study.cases, "explanations/")
    )
