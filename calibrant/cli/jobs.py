"""Running a flow for a command, and showing what it found."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.cli.terminal import show, show_list, show_table

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.data.dataset import Dataset


@contextmanager
def orchestrated(*modules: str, drawing: "Config | None" = None) -> Iterator[None]:
    """A Prefect server for the block.

    While it starts, the store opens, the modules load, and so do the processes that will be
    ``drawing`` a config's figures.
    """
    from calibrant.servers.orchestration import prefect_server

    def meanwhile() -> None:
        import_module("calibrant.tracking.store").open_store()
        for module in modules:
            import_module(module)
        if drawing:
            import_module("calibrant.reporting.studio").open_studio(drawing)

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with prefect_server(meanwhile=meanwhile):
        from calibrant.flows.launching import flushed

        # MLflow imports polars where it is installed, whose handler lets no Ctrl-C end a wait.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with flushed():
            yield


def checked_dataset(config: "Config") -> "Dataset":
    """Find all that can be wrong with the input, before anything is started or written."""
    from calibrant.data.dataset import load_dataset
    from calibrant.data.splitting import split_rows
    from calibrant.models.plans import make_plans

    dataset = load_dataset(config)
    dataset.find_rows(config.explain.ids)
    split_rows(dataset, config.split, config.seed)
    make_plans(config, dataset)
    return dataset


def calibrated(config: "Config", dataset: "Dataset") -> dict[str, Any]:
    from calibrant.flows.calibration import calibrate
    from calibrant.tasks.preparing import already_read

    with already_read(dataset):
        return calibrate(config)


def show_comparison(summary: dict[str, Any]) -> None:
    from calibrant.reporting.text import LEADERBOARD_KEY, leaderboard_rows

    classes = summary["classes"]
    show(
        f"\nProbabilities of {classes[1]!r}"
        if len(classes) == 2
        else f"\nProbabilities of {len(classes)} classes",
        "bold",
    )
    styles = ["" if candidate["calibrated"] else "dim" for candidate in summary["candidates"]]
    show_table(leaderboard_rows(summary), range(3, 8), ["bold green", *styles[1:]])
    show(LEADERBOARD_KEY, "dim")
    show(f"\n{summary['reason']}")
    show_list(summary["warnings"], "Warning:", "yellow")
    show_list(summary["notes"], "Note:", "dim")
