"""This module helps a command to run a flow on a server that goes away right after it."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker


@contextmanager
def flushed() -> Iterator[None]:
    """Send the last logs and events while the server is still there to take them."""
    try:
        yield
    finally:
        for worker in (APILogWorker, EventsWorker):
            worker.drain_all(timeout=10)
