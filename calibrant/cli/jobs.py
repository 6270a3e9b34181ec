"""A flow as a command runs it, and its result in the terminal."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from calibrant.cli.terminal import early_result, show, show_list, show_table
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


def calibrated(setup: "Setup", json: bool) -> "RunSummary":
    """Run the main flow on rows that have been read and split, and show its leaderboard early."""
    from calibrant.evaluation.summary import RunSummary
    from calibrant.flows.calibration import calibrate_prepared

    show_early = None if json else early_result()(show_leaderboard)
    return RunSummary.model_validate(calibrate_prepared(setup, show_early))


def show_leaderboard(summary: "Summary") -> None:
    """Show the best candidate of each model, and the winner's periods, subgroups and grades."""
    from calibrant.reporting import text

    classes, lines, count = summary.classes, text.best_lines(summary), len(summary.candidates)
    subject = repr(classes[1]) if len(classes) == 2 else f"{len(classes)} classes"
    which = f": the best of each model, from {count} candidates" * (len(lines) < count)
    show(f"\nProbabilities of {subject}{which}", "bold")
    styles = ["bold green", *("dim" * (each.verdict == "miscalibrated") for each in lines[1:])]
    show_table(text.leaderboard_rows(summary, lines), range(3, 7), [*styles, "dim"])
    show(text.leaderboard_key(summary), "dim")
    for rows in (text.backtest_rows, text.subgroup_rows, text.grade_rows):
        _show_any(rows(summary), range(2, 7))
    moved = [each for each in summary.cohort if each.shift in ("moderate", "large")]
    _show_any(text.cohort_rows(moved), [4])
    show(f"\n{summary.reason}")


def show_findings(summary: "Summary", notes: Sequence[str]) -> None:
    """Show what follows the leaderboard: changes, warnings and the notes that are worth a look."""
    from calibrant.reporting import text

    for change in summary.changes:
        show(f"\n{change.reason} {text.describe_moves(change)}")
        _show_any(text.switch_rows(change), range(2, 5))
        _show_any(text.group_change_rows(change), range(1, 5))
    if summary.important_columns:
        show(f"The columns that matter most: {', '.join(summary.important_columns)}.")
    show_list(summary.warnings, "Warning:", "yellow")
    show_list(notes, "Note:", "dim")


def _show_any(rows: list[list[str]], numeric: Sequence[int]) -> None:
    if rows[1:]:
        show()
        show_table(rows, numeric)
