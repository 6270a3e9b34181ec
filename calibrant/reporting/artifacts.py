"""The files of each kind of result. Every figure has a table behind it."""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from calibrant.data.dataset import Dataset
from calibrant.data.writer import csv_text
from calibrant.decisions.reasons import with_reasons
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.comparison import Comparison
from calibrant.evaluation.costs import net_benefit
from calibrant.evaluation.curves import thresholds_for
from calibrant.evaluation.study import Case, Study
from calibrant.reporting import explanations, reliability
from calibrant.reporting.pages import Files, force_page
from calibrant.reporting.style import Picture, colours_of


def csv_files(tables: Mapping[str, pd.DataFrame], folder: str = "") -> Files:
    """Write each table as CSV, under its name."""
    return {f"{folder}{name}.csv": csv_text(table).encode() for name, table in tables.items()}


def picture_files(
    pictures: Mapping[str, Picture], folder: str = "", for_page: bool = True
) -> Files:
    """Write each picture under its name. See `Picture.files`."""
    files: Files = {}
    for name, picture in pictures.items():
        files |= picture.files(folder + name, for_page)
    return files


def assessment_files(
    name: str, assessment: Assessment, colour: str, folder: str = "", for_page: bool = True
) -> Files:
    """Draw an assessment's reliability curves and histogram."""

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
    return csv_files(tables, folder) | picture_files(figures, folder, for_page)


def contender_files(
    name: str, colour: str, found: Assessment, test: Assessment | None, for_page: bool
) -> Files:
    """Draw a contender's curves, and those of its test set with ``test_`` before them."""
    tested = assessment_files(name, test, colour, "test_", for_page) if test else {}
    return assessment_files(name, found, colour, "", for_page) | tested


def comparison_files(comparison: Comparison[Contender]) -> Files:
    """Draw the figures that show the contenders together, and the winner's subgroups."""
    winner, ranked = comparison.winner, comparison.ranked
    bases = {each.base for each in ranked}
    colour = colours_of(bases)[winner.base]
    tables = {"leaderboard": comparison.leaderboard()}
    figures = {}
    if len(ranked) > 1:
        figures["reliability_all"] = reliability.together_figure(ranked)
    if len(bases) < len(ranked):
        figures["before_and_after"] = reliability.before_and_after_figure(ranked)
    if len(comparison.subgroups):
        tables["subgroups"] = comparison.subgroups
    if len(comparison.grades):
        tables["grades"] = comparison.grades
    if comparison.gains:
        tables["gains"] = pd.DataFrame(map(dict, comparison.gains))
    if comparison.backtest:
        tables["backtest"] = pd.DataFrame(map(dict, comparison.backtest))
        figures["backtest"] = reliability.backtest_figure(tables["backtest"])
    if comparison.segments:
        segments = [each.model_dump(exclude={"columns"}) for each in comparison.segments]
        tables["segments"] = pd.DataFrame(segments)
    if comparison.subgroups["gap"].notna().any():
        figures["subgroups"] = reliability.subgroup_figure(comparison.subgroups)
    if winner.predictions.is_binary:
        forecast = winner.predictions.headline()
        tables["net_benefit"] = curve = net_benefit(forecast, thresholds_for(forecast))
        figures["net_benefit"] = reliability.net_benefit_figure(winner, curve, colour)
    return picture_files(figures) | csv_files(tables)


def data_files(dataset: Dataset) -> Files:
    """Tabulate how each column was read."""
    return csv_files({"columns": pd.DataFrame(map(asdict, dataset.profile))})


def case_files(cases: list[Case], folder: str = "", for_page: bool = True) -> Files:
    """Draw each explained row's waterfall and LIME rules, and one page of their force plots."""
    files = {
        f"{folder}force.html": force_page(
            [(c.title, explanations.force_data(c)) for c in cases]
        ).encode()
    }
    for case in cases:
        prefix = f"{folder}{case.key}_"
        files |= explanations.waterfall_figure(case).files(f"{prefix}waterfall", for_page)
        files |= explanations.lime_figure(case).files(f"{prefix}lime", for_page)
        tables = {
            "shap": with_reasons(case.contributions),
            "lime": case.lime.rules,
            "lime_sweep": case.lime.sweep,
        }
        files |= csv_files(tables, prefix)
    return files


def study_files(study: Study, colour: str, for_page: bool = True) -> Files:
    """Draw a candidate's explanations, over many rows and of single ones."""
    figures = {
        "importance": explanations.importance_figure(
            study.candidate, study.tables["importance"], colour, len(study.contributions.outputs)
        ),
        "beeswarm": explanations.beeswarm_figure(study.contributions),
        "dependence": explanations.dependence_figure(study.contributions),
    }
    folder = "explanations/"
    files = picture_files(figures, folder, for_page) | csv_files(study.tables, folder)
    return files | case_files(study.cases, folder, for_page)
