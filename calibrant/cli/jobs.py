"""This module runs a flow for a command, and shows what it found."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from calibrant.cli.terminal import show, show_list, show_table
from calibrant.progress import progress
from calibrant.workspace.folders import state_root

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.data.dataset import Dataset
    from calibrant.evaluation.summary import RunSummary, Summary
    from calibrant.training.pipeline import Setup


@contextmanager
def orchestrated(*modules: str, first: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Run a Prefect server for as long as the block lasts.

    While it starts, ``first`` is called, the store opens and the modules load.
    """
    from calibrant.servers.prefect_server import prefect_server

    def meanwhile() -> None:
        first()
        import_module("calibrant.tracking.store").open_store()
        for module in modules:
            import_module(module)

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with prefect_server(meanwhile=meanwhile):
        from calibrant.tasks.task_pool import flushed

        # MLflow imports polars where it is installed, whose handler lets no Ctrl-C end a wait.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with flushed():
            yield


@contextmanager
def ready_to_calibrate(
    config: "Config", dataset: "Dataset | None" = None, is_demo: bool = False
) -> Iterator["Setup"]:
    """Find all that can be wrong with the input, start Prefect, and give the split rows."""

    @cache
    def checked() -> "Setup":
        from calibrant.data.dataset import load_dataset
        from calibrant.tracking.model_sources import open_configured
        from calibrant.training.pipeline import prepare

        setup = prepare(dataset or load_dataset(config), config, given=open_configured(config))
        progress.info("Starting Prefect and MLflow")
        return setup

    # Bad input must leave a new folder as it was. Elsewhere Prefect starts during the check.
    if not (is_demo or state_root().exists()):
        checked()
    with orchestrated("calibrant.flows.calibration", first=checked):
        yield checked()


def calibrated(setup: "Setup") -> "RunSummary":
    """Run the main flow on rows that have been read and split."""
    from calibrant.evaluation.summary import RunSummary
    from calibrant.flows.calibration import calibrate_prepared

    return RunSummary.model_validate(calibrate_prepared(setup))


def show_comparison(summary: "Summary", notes: Sequence[str]) -> None:
    """Show the tables, the reason, the warnings and those notes that are worth a look."""
    from calibrant.reporting.text import (
        backtest_rows,
        best_lines,
        cohort_rows,
        describe_moves,
        grade_rows,
        group_change_rows,
        leaderboard_key,
        leaderboard_rows,
        subgroup_rows,
        switch_rows,
    )

    classes = summary.classes
    subject = repr(classes[1]) if len(classes) == 2 else f"{len(classes)} classes"
    lines, count = best_lines(summary), len(summary.candidates)
    which = f": the best of each model, from {count} candidates" * (len(lines) < count)
    show(f"\nProbabilities of {subject}{which}", "bold")
    styles = ["dim" * (each.verdict == "miscalibrated") for each in lines]
    show_table(leaderboard_rows(summary, lines), range(3, 7), ["bold green", *styles[1:], "dim"])
    show(leaderboard_key(summary), "dim")
    for rows in (backtest_rows(summary), subgroup_rows(summary), grade_rows(summary)):
        if rows[1:]:
            show()
            show_table(rows, range(2, 7))
    if moved := [each for each in summary.cohort if each.shift in ("moderate", "large")]:
        show()
        show_table(cohort_rows(moved), [4])
    show(f"\n{summary.reason}")
    for change in summary.changes:
        show(f"\n{change.reason} {describe_moves(change)}")
        for rows, first_number in ((switch_rows(change), 2), (group_change_rows(change), 1)):
            if rows[1:]:
                show()
                show_table(rows, range(first_number, 5))
    if summary.important_columns:
        show(f"The columns that matter most: {', '.join(summary.important_columns)}.")
    show_list(summary.warnings, "Warning:", "yellow")
    show_list(notes, "Note:", "dim")
