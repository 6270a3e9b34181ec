"""From a config to rows that are ready to train on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from calibrant.config import Config
from calibrant.data import dataset as datasets
from calibrant.data import splitting
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.errors import counted
from calibrant.models.background import make_background
from calibrant.models.model import Background
from calibrant.models.plans import Plan, make_plans
from calibrant.tasks.running import say, step

_already_read: ContextVar[Dataset | None] = ContextVar("already_read", default=None)


@contextmanager
def already_read(dataset: Dataset) -> Iterator[None]:
    """A command reads the table before it starts a server, and no flow parameter can carry it."""
    token = _already_read.set(dataset)
    try:
        yield
    finally:
        _already_read.reset(token)


def _dataset_of(config: Config) -> Dataset:
    """Apart from its task, which Dask pickles with every global that it names."""
    return _already_read.get() or datasets.load_dataset(config)


@step("read the table")
def load_dataset(config: Config) -> Dataset:
    dataset = _dataset_of(config)
    dataset.find_rows(config.explain.ids)
    features = counted(len(dataset.schema.columns), "feature")
    say(f"Read {len(dataset):,} rows and {features} from {dataset.origin}")
    return dataset


@step("split the rows")
def split_rows(dataset: Dataset, config: Config) -> Split:
    return splitting.split_rows(dataset, config.split, config.seed)


@step("check the models")
def plan_models(dataset: Dataset, config: Config) -> list[Plan]:
    return make_plans(config, dataset)


@step("choose the background")
def choose_background(dataset: Dataset, split: Split, config: Config) -> Background:
    return make_background(dataset, split.train, config.explain, config.seed)
