"""These tasks turn a config into rows that are ready to train on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from calibrant import pipeline
from calibrant.config import Config
from calibrant.data import dataset as datasets
from calibrant.data.dataset import Dataset
from calibrant.errors import counted
from calibrant.fetching import fetched_models
from calibrant.pipeline import Setup
from calibrant.tasks.running import say, step

_already_read: ContextVar[Dataset | None] = ContextVar("already_read", default=None)


@contextmanager
def already_read(dataset: Dataset) -> Iterator[None]:
    """Hand the flow a table that a command has read, since no flow parameter can carry one."""
    token = _already_read.set(dataset)
    try:
        yield
    finally:
        _already_read.reset(token)


def _dataset_of(config: Config) -> Dataset:
    """Read the table apart from its task, which Dask pickles with every global that it names."""
    return _already_read.get() or datasets.load_dataset(config)


@step("read the table")
def load_dataset(config: Config) -> Dataset:
    """Read the table that the config names."""
    dataset = _dataset_of(config)
    features = counted(len(dataset.schema.columns), "feature")
    say(f"Read {len(dataset):,} rows and {features} from {dataset.origin}")
    return dataset


@step("split the rows")
def prepare(dataset: Dataset, config: Config) -> Setup:
    """Settle all that comes before the first fit."""
    return pipeline.prepare(dataset, config, given=fetched_models(config))
