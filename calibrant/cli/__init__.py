"""The `calibrant` command. Each command imports what it needs as it runs."""

import atexit
import gc
import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from calibrant.cli import evaluate, explain, monitor, options, promote, read, serve, train, up
from calibrant.cli.terminal import complain, prepare_terminal
from calibrant.servers.faults import users_cause
from calibrant.workspace.environment import prepare_environment

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    train.demo,
    read.inspect,
    read.init,
    train.run,
    up.up,
    serve.predict,
    explain.explain,
    serve.export,
    evaluate.audit,
    evaluate.validate,
    train.recalibrate,
    monitor.monitor,
    monitor.status,
    monitor.accept,
    monitor.forget,
    promote.promote,
    promote.rollback,
):
    app.command(cls=options.Command)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"calibrant {version('calibrant')}")
        raise typer.Exit


@app.callback()
def _calibrant(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Classifiers whose 70% means 70%: train, calibrate, explain and monitor them.

    \b
    Start with:
      calibrant demo
      calibrant run loans.csv --target default
    """


def main() -> None:
    """Run the command in the arguments, and turn what the user can mend into one line."""
    gc.set_threshold(100_000)  # At the default, a fifth of the imports' time is collecting.
    atexit.register(gc.freeze)  # And a second more on the way out.
    prepare_environment()
    prepare_terminal()
    # Each unwinds, so that runs and servers are closed. Under nohup, a hangup stays ignored.
    hangup = getattr(signal, "SIGHUP", signal.SIGTERM)
    for stop in (signal.SIGINT, signal.SIGTERM, hangup):
        if stop != hangup or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="calibrant")
    except SystemExit as end:
        if end.code == INTERRUPTED:  # A normal exit would wait for every thread that is fitting.
            os._exit(INTERRUPTED)
        raise
    except Exception as error:
        if (cause := users_cause(error)) is None:
            raise
        complain(cause)
        sys.exit(BAD_INPUT)
