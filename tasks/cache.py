"""Finished fits on disk, so that a rerun does not repeat them.

Prefect's own result store is not used: it does not write atomically, and never removes anything.
"""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from joblib import Memory

from calibrant.config import Config
from calibrant.training import pipeline
from calibrant.training.fits import Part, PartFit
from calibrant.training.plans import Plan
from calibrant.workspace.folders import state_folder


def cached_fit(plan: Plan, part: Part, setup: pipeline.Setup) -> tuple[PartFit, bool]:
    """Give one fit of a plan, and whether it came from the cache."""
    config, dataset = setup.config, setup.sample
    work = partial(pipeline.train, plan, part, setup)
    if plan.trained or not config.compute.cache_mb:
        return work(), False
    # Without its name, the spline model would pass for logistic regression.
    model = plan.name, plan.settings.model_dump_json(), plan.fingerprint, config.seed
    rows = part.name, config.split, dataset.digest, dataset.test_rows
    key = repr((model, plan.directions, plan.unused, rows, _code_version()))
    fetch = _memory().cache(_call, ignore=["work"])
    reused = fetch.check_call_in_cache(key, work)
    return fetch(key, work), reused


def trim_cache(config: Config) -> None:
    """Remove the fits that were used longest ago, until the cache is within its limit."""
    if config.compute.cache_mb:
        _memory().reduce_size(bytes_limit=config.compute.cache_mb * 2**20)


def clear_cache() -> None:
    """Remove every fit. They hold scores of single rows, which no id can find."""
    _memory().clear(warn=False)


def _memory() -> Memory:
    return Memory(state_folder("cache"), verbose=0)


def _call(key: str, work: Callable[[], PartFit]) -> PartFit:
    return work()


@cache
def _code_version() -> str:
    root = Path(str(files("calibrant")))
    folders = ("columns", "data", "models", "own_models", "training")
    sources = sorted(
        [root / "arrays.py", *(f for at in folders for f in root.glob(f"{at}/**/*.py"))]
    )
    libraries = [version(name) for name in ("scikit-learn", "numpy", "scipy", "pandas")]
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sources)) + repr(libraries).encode()
    ).hexdigest()
