"""Finished fits on disk, so that a rerun does not repeat them.

Prefect's own result store is not used: it does not write atomically, and never removes anything.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from joblib import Memory

from calibrant.config import Config
from calibrant.data.dataset import Dataset
from calibrant.models.plans import Plan
from calibrant.workspace.folders import state_folder

Result = TypeVar("Result")


def remembered(
    work: Callable[[], Result], part: object, plan: Plan, dataset: Dataset, config: Config
) -> tuple[Result, bool]:
    """The result of one part of a plan's fits, and whether it came from the cache."""
    if not config.compute.cache_mb:
        return work(), False
    settings = (
        plan.recipe.estimator,
        plan.settings.model_dump_json(),
        plan.fingerprint,
        config.split,
        config.seed,
    )
    key = repr((part, settings, dataset.digest, dataset.test_rows, _code_version()))
    fetch = _memory().cache(_call, ignore=["work"])
    reused = fetch.check_call_in_cache(key, work)
    return fetch(key, work), reused


def trim_cache(config: Config) -> None:
    """The fits that were used longest ago make room."""
    if config.compute.cache_mb:
        _memory().reduce_size(bytes_limit=config.compute.cache_mb * 2**20)


def _memory() -> Memory:
    return Memory(state_folder("cache"), verbose=0)


def _call(key: str, work: Callable[[], Result]) -> Result:
    return work()


@cache
def _code_version() -> str:
    root = Path(str(files("calibrant")))
    sources = sorted([*root.glob("models/*.py"), *root.glob("data/*.py"), root / "arrays.py"])
    libraries = [version(name) for name in ("scikit-learn", "numpy", "scipy", "pandas")]
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sources)) + repr(libraries).encode()
    ).hexdigest()
