"""The loader of the stored model that it came with. Each model has a copy, under a new name.

The archive beside it holds the scoring code. Neither is named ``calibrant``, because MLflow puts
a model's code first on the import path, where it would hide an installed Calibrant.
"""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

__path__ = [str(Path(__file__).with_suffix(".pyz"))]  # The archive's modules are its submodules.


def _load_pyfunc(path: str) -> Any:
    """Load with the installed Calibrant if it reads this format, and else with the carried code."""
    try:
        newest = import_module("calibrant.models.storage").FORMAT
    except ImportError:
        newest = 0
    stored = json.loads(Path(path, "model.json").read_bytes())["format"]
    package = "calibrant" if newest >= stored else __name__
    return import_module(f"{package}.pyfunc")._load_pyfunc(path)
