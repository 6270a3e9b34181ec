"""How tasks run: where, what they tell, and what happens when one fails."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from calibrant.config import ComputeConfig
from calibrant.errors import InputError
from calibrant.parallel import cores

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def step(run_name: str) -> Callable[[Callable[Arguments, Result]], Task[Arguments, Result]]:
    """A task whose runs have a readable name, and whose large arguments are not hashed."""
    return task(task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False)


def say(message: str) -> None:
    """Tell of progress, in Prefect's log and in the terminal."""
    get_run_logger().info(message)
    logging.getLogger("calibrant.progress").info(message)


@contextmanager
def workers(config: ComputeConfig) -> Iterator[None]:
    """Send submitted tasks where the config says. A flow's runner is set before that is read."""
    context = FlowRunContext.get()
    assert context is not None
    with _runner(config) as runner, context.model_copy(update={"task_runner": runner}):
        yield


class _Threads(ThreadPoolTaskRunner[Any]):
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        """An interrupt does not wait for the running fits, which can take minutes."""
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
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError("compute.dask needs Calibrant's extra 'dask'. Install it.") from None
    with DaskTaskRunner(address=config.dask, client_kwargs={"timeout": 15}) as cluster:
        try:
            cluster.client  # noqa: B018  # Connects.
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {config.dask}.") from None
        yield cluster


def survivors(
    futures: Mapping[str, Sequence[PrefectFuture[Result]]],
    sources: Mapping[str, Sequence[PrefectFuture[Any]]],
) -> tuple[list[Result], dict[str, str]]:
    """The results under each name whose tasks all succeeded, and the cause for each other name.

    ``sources`` are the tasks that those depend on, which is where a cause is found.
    """
    results, failures = [], {}
    for name, own in futures.items():
        try:
            for source in sources[name]:
                source.result()
            results += [future.result() for future in own]
        except Exception as error:
            failures[name] = _cause(error)
    return results, failures


def as_they_finish(
    futures: Mapping[str, PrefectFuture[Result]], problems: list[str]
) -> Iterator[Result]:
    """Each result as soon as it is there. A failure adds to ``problems``, under its key."""
    keys = {future: key for key, future in futures.items()}
    for future in as_completed(list(keys)):
        try:
            yield future.result()
        except Exception as error:
            problems.append(f"{keys[future]} {_cause(error)}")


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
