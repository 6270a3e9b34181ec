"""Compiled kernels, and the threads that run them.

Kernels release the GIL and run on plain threads, because numba's own thread pool aborts when two
tasks enter it at once. Work is cut into blocks of a fixed size, so that no result depends on the
number of threads.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def compiled(function: Kernel, **options: Any) -> Kernel:
    """Compile with numba, cached on disk wherever a folder can be written."""
    import numba

    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Kernel, numba.njit(function, cache=True, **options))
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return cast(Kernel, numba.njit(function, **options))


def inlined(function: Kernel) -> Kernel:
    """Compile a step of another kernel that is too short to pay for a call."""
    return compiled(function, inline="always")


def vectorized(function: Kernel) -> Kernel:
    """Compile a kernel that is free to reorder its sums, which lets them use SIMD."""
    return compiled(function, fastmath={"reassoc", "contract"})


@cache
def cores() -> int:
    """Count the cores that this process may use, or fewer where ``OMP_NUM_THREADS`` says so."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(asked)) if asked.isdigit() and int(asked) else cpu_count()


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside. Its limit is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _native_pools().limit(limits=1, user_api="blas")
                _release_blas()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()
                _release_blas()


def _release_blas() -> None:
    """threadpoolctl obeys only the thread that last set a limit, until that one ends a block."""
    with _native_pools().limit(limits=None):
        pass


@cache
def _native_pools() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, found only once loaded.

    return ThreadpoolController()


_serial_blas = _SerialBlas()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Let `map_blocks` use this many threads (all cores for None), and BLAS none of its own."""
    token = _threads.set(count)
    try:
        with _serial_blas:
            yield
    finally:
        _threads.reset(token)


def map_blocks(work: Callable[[slice], Result], rows: int, size: int) -> list[Result]:
    """Call ``work`` on each block of ``size`` rows, and give the results in order."""
    blocks = [slice(start, start + size) for start in range(0, max(rows, 1), size)]
    if len(blocks) == 1 or (threads := _threads.get() or cores()) == 1:
        return [work(block) for block in blocks]
    with _serial_blas, ThreadPoolExecutor(threads, initializer=lambda: _threads.set(1)) as pool:
        return list(pool.map(work, blocks))


def map_each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call ``work`` on each item, side by side, and give the results in order."""
    return map_blocks(lambda block: work(items[block.start]), len(items), 1) if items else []
