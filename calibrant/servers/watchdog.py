"""A command's guard, which ends it with all of its children once standard input closes.

The pipe closes when the parent goes, however it goes, so not even ``kill -9`` leaves a server.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil

GRACE_SECONDS = 8


def end_with_children(process: psutil.Process) -> None:
    """Ask a process and its descendants to end, and kill those that do not."""
    family = [process]
    with suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.terminate()
    for member in psutil.wait_procs(family, GRACE_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def main() -> None:
    """Run the command in the arguments until it ends or standard input closes."""
    process, over = psutil.Popen(sys.argv[1:], stdin=subprocess.DEVNULL), threading.Event()

    def end_after(wait: Callable[[], object]) -> None:
        wait()
        over.set()

    for wait in (partial(os.read, sys.stdin.fileno(), 1), process.wait):
        threading.Thread(target=end_after, args=[wait], daemon=True).start()
    over.wait()
    end_with_children(process)


if __name__ == "__main__":
    main()
