"""Where tasks run, what they tell, and what happens when one fails."""

import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from inspect import signature
from typing import Any, Generic, ParamSpec, Protocol, TypeVar

from prefect import Task, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.futures import PrefectFuture
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
from prefect.utilities.annotations import opaque

from calibrant.config import ComputeConfig
from calibrant.parallel import cores
from calibrant.progress import progress
from calibrant.workspace.cluster import dask_client


class Named(Protocol):
    """Anything with a name, such as a plan or a candidate."""

    @property
    def name(self) -> str:
        """Give the name that a failure is told by."""


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Key = TypeVar("Key", bound=Named)


def step(run_name: str) -> Callable[[Callable[Arguments, Result]], Task[Arguments, Result]]:
    """Make a task whose runs have a readable name, and whose large arguments are not hashed."""
    return task(task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False)


def say(message: str) -> None:
    """Tell of progress, in Prefect's log and in the terminal."""
    get_run_logger().info(message)
    progress.info(message)


def name_flow_run(name: str) -> None:
    """Rename the flow's run, so that Prefect's list of runs tells what each one found."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, name=name)


class Pool:
    """A pool with a task runner of its own, since a flow's is set before its config is read."""

    def __init__(self, runner: TaskRunner[Any]) -> None:
        self._runner, self._flow = runner, copy_context()
        self._on_threads: list[Future[Any]] = []
        self._cancelled = False

    def __call__(self, task: Task[..., Result], *args: Any) -> PrefectFuture[Result]:
        """Submit a task. An argument may be another task's future, or a list of them."""
        if self._cancelled:
            raise CancelledError
        given = dict(signature(task.fn).bind(*args).arguments)
        if not isinstance(self._runner, ThreadPoolTaskRunner):
            # As a stage's child, each task would be sent with all of the stage's arguments.
            return self._flow.copy().run(self._runner.submit, task, given)
        # Prefect would search every field of every other argument for more futures. The mark
        # against that does not survive pickling, so a cluster does without.
        marked = {key: it if isinstance(it, list) else opaque(it) for key, it in given.items()}
        future = self._runner.submit(task, marked)
        self._on_threads.append(future.wrapped_future)
        return future

    def run(self, task: Task[..., Result], *args: Any) -> Result:
        """Submit a task, and wait for its result."""
        return self(task, *args).result()

    def cancel(self) -> None:
        """Drop the tasks that still wait for a thread, and take no more."""
        self._cancelled = True
        for future in self._on_threads:
            future.cancel()


@contextmanager
def workers(config: ComputeConfig) -> Iterator[tuple[Pool, Pool]]:
    """Give a pool that computes where the config says, and one for work on this machine."""
    # Short numpy calls would each wait 5 ms to get the GIL back from a thread that logs.
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    computing = _cluster(config.dask) if config.dask else _threads(config.threads or cores())
    try:
        with _threads(None) as here, computing as anywhere:  # Stages here wait for those there.
            yield anywhere, here
    finally:
        sys.setswitchinterval(before)


@contextmanager
def _threads(count: int | None) -> Iterator[Pool]:
    runner: TaskRunner[Any] = ThreadPoolTaskRunner(count)
    pool, interrupted = Pool(runner.__enter__()), False
    try:
        yield pool
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        raise
    finally:
        pool.cancel()
        if not interrupted:  # Leaving the runner waits for its fits, which can take minutes.
            runner.__exit__(None, None, None)


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    with dask_client(address, "calibrant.flows.calibration"):
        from prefect_dask.task_runners import DaskTaskRunner

        with DaskTaskRunner(address=address) as cluster:
            yield Pool(cluster)


@dataclass(frozen=True, eq=False)
class Survivors(Generic[Result]):
    """The results that a stage has, and by name the cause of each that failed."""

    results: list[Result]
    failures: dict[str, str]


def survivors(
    tasks: Mapping[Key, list[PrefectFuture[Any]]],
) -> tuple[dict[Key, list[PrefectFuture[Any]]], dict[str, str]]:
    """Wait for all tasks. Give the entries whose tasks all succeeded, and why each other failed."""
    failures: dict[str, str] = {}
    for key, futures in tasks.items():
        for future in futures:
            try:
                future.result()
            except Exception as error:
                cause = " ".join(str(error).split())[:300]
                failures.setdefault(key.name, f"{type(error).__name__}: {cause}")
    return {key: each for key, each in tasks.items() if key.name not in failures}, failures


@contextmanager
def flushed() -> Iterator[None]:
    """Send the last logs and events while the server is still there to take them."""
    try:
        yield
    finally:
        for worker in (APILogWorker, EventsWorker):
            worker.drain_all(timeout=10)
