"""This module opens a trained model from wherever a user keeps it: a file, a folder or MLflow."""

from pathlib import Path
from typing import Any

from calibrant.config import Config
from calibrant.config.training import GIVEN
from calibrant.models.adoption.files import as_classifier, read_trained

_SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle", ".txt", ".json", ".ubj", ".cbm")


def open_trained(reference: str) -> Any:
    """Give the estimator or Calibrant model that a reference names. A file needs no MLflow."""
    if _is_file(reference):
        return as_classifier(read_trained(Path(reference)), reference)
    from calibrant.tracking.trained import fetch_trained

    return as_classifier(fetch_trained(reference), reference)


def fetched_models(config: Config) -> dict[str, Any]:
    """Open those of a config's trained models that are no files, as the pipeline cannot."""
    return {
        name: open_trained(each.trained)
        for name, each in config.models.items()
        if each.trained and each.trained != GIVEN and not _is_file(each.trained)
    }


def _is_file(reference: str) -> bool:
    path = Path(reference)
    return path.is_file() or (path.suffix in _SUFFIXES and ":/" not in reference)
