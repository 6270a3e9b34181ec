"""The connection to a Dask cluster, and results taken from it in order."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from calibrant.errors import InputError, counted
from calibrant.progress import progress


@contextmanager
def dask_client(address: str, module: str) -> Iterator[Any]:
    """Connect to a scheduler, and have the whole cluster import the module of the tasks."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("compute.dask needs Calibrant's extra 'dask'. Install it.") from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}.") from None
    with client:
        progress.info(f"Preparing {counted(len(client.nthreads()), 'worker')} of the cluster")
        # Dask would import our libraries on its event loops as it unpacks the first task, and it
        # drops a worker whose loop stalls for 30 s.
        for everywhere in (client.run_on_scheduler, client.run):
            try:
                everywhere(asyncio.to_thread, import_module, module)
            except ImportError as error:
                raise InputError(f"Install Calibrant on the whole cluster: {error}.") from None
        yield client


def results_in_order(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Give each future's result, while no more than ``ahead`` later ones have been submitted."""
    waiting: deque[Any] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
