"""This module fetches a trained model of any library that MLflow keeps."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import Model

from calibrant.errors import InputError, listing
from calibrant.models.storage import load_model, model_folder
from calibrant.tracking.registry import downloaded, find_version
from calibrant.tracking.store import Store, open_store

_FLAVOURS = ("sklearn", "lightgbm", "xgboost", "catboost")


def fetch_trained(reference: str) -> Any:
    """Load the model in a folder, under a registered name or at a URI. It must be trusted."""
    folder = Path(reference.removeprefix("file://"))
    if model_folder(folder) or (folder / "MLmodel").is_file():
        return _load(folder, reference)
    store = open_store(create=False)
    with downloaded(store, _location(store, reference)) as folder:
        return _load(folder, reference)


def _location(store: Store, reference: str) -> str:
    """Find a model's files. Since MLflow 3 they belong to a logged model, and not to its run."""
    client = store.client
    try:
        if not reference.startswith("models:/m-") and (version := find_version(store, reference)):
            reference = client.get_model_version_download_uri(version.name, version.version)
        if logged := re.fullmatch(r"models:/(m-\w+)", reference):
            return client.get_logged_model(logged[1]).artifact_location
        if in_run := re.fullmatch(r"runs:/(\w+)/(.+)", reference):
            outputs = getattr(client.get_run(in_run[1]).outputs, "model_outputs", [])
            models = [client.get_logged_model(each.model_id) for each in outputs]
            return {each.name: each.artifact_location for each in models}.get(in_run[2], reference)
    except MlflowException as error:
        raise InputError(f"No model can be read at {reference}: {error.message}") from None
    return reference


def _load(folder: Path, reference: str) -> Any:
    if place := model_folder(folder):
        return load_model(place)
    flavours = Model.load(folder).flavors if (folder / "MLmodel").is_file() else {}
    flavour = next((name for name in _FLAVOURS if name in flavours), None)
    if flavour is None:
        raise InputError(
            f"{reference} holds no model of Calibrant or of the flavours {listing(_FLAVOURS)}. "
            "For any other, log its scores and use --probability."
        )
    try:
        return import_module(f"mlflow.{flavour}").load_model(str(folder))
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{reference} cannot be loaded: {error!r}.") from None
