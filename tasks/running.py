"""How tasks run: where, what they tell, and what happens when one fails."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from calibrant.config import ComputeConfig
from calibrant.errors import InputError, counted
from calibrant.parallel import cores
from calibrant.progress import progress

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def step(run_name: str) -> Callable[[Callable[Arguments, Result]], Task[Arguments, Result]]:
    """A task whose runs have a readable name, and whose large arguments are not hashed."""
    return task(task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False)


def say(message: str) -> None:
    """Tell of progress, in Prefect's log and in the terminal."""
    get_run_logger().info(message)
    progress.info(message)


@contextmanager
def workers(config: ComputeConfig) -> Iterator[None]:
    """Send submitted tasks where the config says. A flow's runner is set before that is read."""
    context = FlowRunContext.get()
    assert context is not None
    with _runner(config) as runner, context.model_copy(update={"task_runner": runner}):
        yield


class _Threads(ThreadPoolTaskRunner[Any]):
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        """An interrupt does not wait for fits, which can take minutes. Prefect has no option."""
        if error is not None and not isinstance(error, Exception) and self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)
            self._executor = None
        super().__exit__(kind, error, traceback)


@contextmanager
def _runner(config: ComputeConfig) -> Iterator[TaskRunner[Any]]:
    if config.dask is None:
        # Short numpy calls would each wait 5 ms to get the GIL back from a thread that logs.
        sys.setswitchinterval(1e-4)
        with _Threads(config.threads or cores()) as threads:
            yield threads
        return
    with _cluster(config.dask) as cluster:
        yield cluster


@contextmanager
def _cluster(address: str) -> Iterator[TaskRunner[Any]]:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError("compute.dask needs Calibrant's extra 'dask'. Install it.") from None
    with DaskTaskRunner(address=address, client_kwargs={"timeout": 15}) as cluster:
        try:
            client = cluster.client
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {address}.") from None
        say(f"Preparing {counted(len(client.nthreads()), 'worker')} of the cluster")
        # Dask would import our libraries on its event loops as it unpacks the first task, and it
        # drops a worker whose loop stalls for 30 s.
        for everywhere in (client.run_on_scheduler, client.run):
            try:
                everywhere(asyncio.to_thread, import_module, "calibrant.flows.calibration")
            except ImportError as error:
                raise InputError(f"Install Calibrant on the whole cluster: {error}.") from None
        yield cluster


def failures_of(tasks: Iterable[tuple[str, PrefectFuture[Any] | Future[Any]]]) -> dict[str, str]:
    """Wait for each named task in turn, and give the cause of each name's first failure."""
    failures: dict[str, str] = {}
    for name, future in tasks:
        try:
            future.result()
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            failures.setdefault(name, f"{type(error).__name__}: {cause}")
    return failures


def as_they_finish(futures: Iterable[PrefectFuture[Result]]) -> Iterator[Result]:
    """The result of each task that succeeds, as soon as it is there."""
    for future in as_completed(list(futures)):
        with suppress(Exception):  # It is for `failures_of` to tell.
            yield future.result()
