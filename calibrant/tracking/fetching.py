"""This module finds the model that a user names. It imports MLflow only if that is no folder."""

from pathlib import Path

from calibrant.models.model import CalibratedModel
from calibrant.models.storage import load_model, model_folder


def fetch_model(model: str | Path) -> CalibratedModel:
    """Load a model from a folder, or by a registered name or an MLflow URI."""
    if (folder := model_folder(Path(str(model).removeprefix("file://")))) is not None:
        return load_model(folder)
    from calibrant.tracking import registry
    from calibrant.tracking.store import open_store

    store = open_store(create=False)
    if version := registry.find_version(store, str(model)):
        return registry.load_version(store, version)
    return registry.download(store, str(model))
