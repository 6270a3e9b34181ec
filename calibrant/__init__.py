"""Classifiers whose 70% means 70%.

The names in ``__all__`` are the whole public API. Each is imported on first use, so that
``import calibrant`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant.config import Config
    from calibrant.evaluation.auditing import audit
    from calibrant.evaluation.search import CalibratedSearchCV
    from calibrant.explanation.shapley import explain_shap
    from calibrant.explanation.surrogate import explain_lime
    from calibrant.models.model import Model
    from calibrant.tracking.registry import load

__all__ = ["CalibratedSearchCV", "Config", "Model", "audit", "explain_lime", "explain_shap", "load"]

_HOMES = {
    "CalibratedSearchCV": "evaluation.search",
    "Config": "config",
    "Model": "models.model",
    "audit": "evaluation.auditing",
    "explain_lime": "explanation.surrogate",
    "explain_shap": "explanation.shapley",
    "load": "tracking.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
    return getattr(import_module(f"calibrant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
