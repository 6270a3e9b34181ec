"""Where long work tells how far it is. A command shows it on standard error."""

import logging

progress = logging.getLogger("calibrant.progress")


def expect(steps: int) -> None:
    """Say how many steps the rest of the work has, which starts a progress bar."""
    progress.debug("", extra={"bar": {"total": steps}})


def advance(steps: int) -> None:
    """Move the progress bar on."""
    progress.debug("", extra={"bar": {"advance": steps}})
