"""Processes that draw. On a thread, matplotlib would hold the GIL and stall every task."""

import atexit
import gc
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import ParamSpec, TypeVar

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor

from calibrant.config import Config
from calibrant.parallel import cores

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_MOST_PROCESSES = 4
_IDLE_SECONDS = 3600
_starting = threading.Lock()


def draw_in_pool(
    draw: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call a function that draws in another process, and wait for its result."""
    return _submit(partial(draw, *args, **kwargs)).result()


def start_figure_pool(config: Config) -> None:
    """Start the processes now, so that their imports are done when the first figure is due."""
    for _ in range(_size()):
        _submit(partial(_prepare, config.explain.candidates != "none"))


def _submit(work: Callable[[], Result]) -> Future[Result]:
    with _starting:
        try:
            return _pool().submit(work)
        except BrokenProcessPool:  # One of its processes was killed during earlier work.
            _pool.cache_clear()
            return _pool().submit(work)


@cache
def _pool() -> Executor:
    """Make the one pool of this process. loky's reusable one would be made anew in each thread."""
    return ProcessPoolExecutor(
        _size(), timeout=_IDLE_SECONDS, initializer=_settle_in, initargs=(os.getpid(),)
    )


def _size() -> int:
    """Take half of the cores: each process pays for its imports, and explaining goes on too."""
    return min(max(cores() // 2, 1), _MOST_PROCESSES)


def _prepare(to_explain: bool) -> None:
    if to_explain:
        import_module("shap")


def _settle_in(parent: int) -> None:
    def leave_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=leave_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    import_module("calibrant.reporting.artifacts")
