"""This module imports and loads users' own estimators."""

import sys
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from calibrant.data.files import check_file
from calibrant.errors import InputError


def import_classifier(path: str) -> Any:
    """Import a classifier's class, or an instance such as a pipeline. Nothing else is called."""
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        beside = getattr(error, "name", None) == module and Path(f"{module}.py").is_file()
        remedy = " To import from this folder, set PYTHONPATH=." if beside else ""
        raise InputError(f"Cannot import {path!r}: {error}.{remedy}") from None
    return checked_classifier(found, repr(path))


def checked_classifier(found: Any, origin: str) -> Any:
    """Refuse all but a class or an instance that follows scikit-learn's rules for classifiers."""
    kind = found if isinstance(found, type) else type(found)
    if not all(callable(getattr(kind, name, None)) for name in ("fit", "get_params", "set_params")):
        raise InputError(f"{origin} is not a scikit-learn classifier class.")
    if not hasattr(found, "predict_proba") and not hasattr(found, "decision_function"):
        raise InputError(f"{origin} has neither predict_proba nor decision_function.")
    return found


def read_estimator(path: Path) -> Any:
    """Load an estimator. As with any such file, this runs code: it must be trusted."""
    import joblib
    import skops.io

    check_file(path)
    try:
        if path.suffix == ".skops":
            return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
        return joblib.load(path)
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{path} cannot be loaded as an estimator: {error!r}.") from None


def class_and_settings(classifier: Any) -> tuple[type, dict[str, Any]]:
    """Give a classifier's class and, for an instance, the settings that are not its defaults."""
    if isinstance(classifier, type):
        return classifier, {}
    kind, settings = type(classifier), classifier.get_params(deep=False)
    try:
        defaults = kind().get_params(deep=False)
    except TypeError:  # It has a setting without a default.
        defaults = {name: each.default for name, each in signature(kind).parameters.items()}
    return kind, {
        key: value for key, value in settings.items() if not _same(value, defaults.get(key))
    }


def _same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and repr(value) == repr(default)


def path_of(kind: type) -> str:
    """Give the import path of a class, by its public module where its own is private."""
    public = kind.__module__.split("._")[0]
    offered = getattr(sys.modules[public], kind.__name__, None) is kind
    return f"{public if offered else kind.__module__}.{kind.__qualname__}"
