"""Printing: results on standard output, and all else on standard error."""

import io
import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn
from rich.table import Table
from rich.text import Text

from calibrant.progress import progress

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDEST = 100


def prepare_terminal() -> None:
    """Let any text be printed, and keep the libraries' warnings and log errors out of sight."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    warnings.showwarning = _show_warning
    logging.raiseExceptions = False  # Or Prefect prints each log line that its server refuses.
    logging.getLogger("mlflow.store.db.utils").filters = [lambda _: False]  # It raises them too.


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, *_: Any, **__: Any
) -> None:
    """Only our own. Those of libraries are about code that the user did not write."""
    if category is UserWarning and Path(filename).is_relative_to(Path(__file__).parents[1]):
        tell(f"Warning: {message}")


def _console(stderr: bool = False) -> Console:
    console = Console(file=sys.stderr if stderr else sys.stdout, highlight=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else 80
    return console


def _text(text: object, style: str = "") -> Text:
    """A user's text can hold neither markup nor the terminal's own codes."""
    return Text(_CONTROL.sub("?", str(text)), style)


def show(text: str = "", style: str = "", wrap: bool = True) -> None:
    """Print a paragraph. ``wrap=False`` keeps a path, link or command on one line."""
    _console().print(_text(text, style), soft_wrap=not wrap)


def show_list(items: Iterable[str], mark: str = "-", style: str = "") -> None:
    """Print each item after a mark, with a hanging indent."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for item in items:
        grid.add_row(_text(mark, style), _text(item))
    if grid.row_count:
        _console().print(grid)


def show_table(
    rows: Sequence[Sequence[object]], numeric: Iterable[int] = (), styles: Sequence[str] = ()
) -> None:
    """Print rows under the first as a heading. The ``numeric`` columns align to the right."""
    table, right = Table(box=None, pad_edge=False, header_style="bold"), set(numeric)
    for position, heading in enumerate(rows[0]):
        table.add_column(
            _text(heading),
            justify="right" if position in right else "left",
            overflow="fold",
            no_wrap=position in right,
        )
    for position, row in enumerate(rows[1:]):
        table.add_row(*map(_text, row), style=styles[position] if styles else None)
    _console().print(table)


def show_links(links: dict[str, str]) -> None:
    """Print each link whole on one line, after its label."""
    width = max(map(len, links))
    for label, link in links.items():
        show(f"{label:{width}}  {link}", wrap=False)


def show_json(document: Any) -> None:
    """Print a result as strict JSON."""
    print(json.dumps(document, indent=2, allow_nan=False))


def tell(message: str) -> None:
    """Print a message that is no result, on standard error."""
    _console(stderr=True).print(_text(message), soft_wrap=True)


def complain(message: str) -> None:
    """Print an error on standard error."""
    _console(stderr=True).print(_text("Error: ", "bold red") + _text(message), soft_wrap=True)


class _Progress(logging.Handler):
    """A line for each message, above a spinner that becomes a bar once the steps are known."""

    def __init__(self) -> None:
        super().__init__()
        self.stdout, self._start = sys.stdout, time.monotonic()
        console = _console(stderr=True)
        columns = SpinnerColumn(), "{task.description}", BarColumn(), TaskProgressColumn()
        self.bar = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        )
        self._task = self.bar.add_task("Working", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        if change := getattr(record, "bar", None):
            self.bar.update(self._task, **change)
        elif (
            self.bar.disable or self.bar.tasks[0].total is None
        ):  # Or the results would scroll away.
            seconds = _text(f"{time.monotonic() - self._start:4.0f} s  ", "dim")
            self.bar.console.print(seconds + _text(record.getMessage()), soft_wrap=True)


@contextmanager
def working() -> Iterator[logging.Logger]:
    """Show progress, and keep whatever a library prints off standard output."""
    progress.handlers, progress.propagate = [handler := _Progress()], False
    progress.setLevel(logging.DEBUG)
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        if not handler.bar.disable:
            stack.enter_context(handler.bar)
        yield progress


@contextmanager
def early_result() -> Iterator[None]:
    """Let a result be printed on standard output while `working` goes on."""
    (handler,) = progress.handlers
    assert isinstance(handler, _Progress)
    if live := not handler.bar.disable:
        handler.bar.stop()
    with redirect_stdout(handler.stdout):
        yield
    if live:
        handler.bar.start()
