"""Classifiers whose 70% means 70%.

The public API is the names in ``__all__``, and the flows ``calibrate`` and ``reevaluate``. Each
name is imported on first use, so that ``import calibrant`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant.api.auditing import audit
    from calibrant.api.model import Model, load
    from calibrant.api.rows import explain_lime, explain_shap, predict
    from calibrant.api.search import CalibratedSearchCV
    from calibrant.config import Config

__all__ = [
    "CalibratedSearchCV",
    "Config",
    "Model",
    "audit",
    "explain_lime",
    "explain_shap",
    "load",
    "predict",
]

_HOMES = {
    "CalibratedSearchCV": "api.search",
    "Config": "config",
    "Model": "api.model",
    "audit": "api.auditing",
    "explain_lime": "api.rows",
    "explain_shap": "api.rows",
    "load": "api.model",
    "predict": "api.rows",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
    return getattr(import_module(f"calibrant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
