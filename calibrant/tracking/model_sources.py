"""The one way to open a trained model, wherever a user keeps it: a file, a folder or MLflow."""

import hashlib
from pathlib import Path
from typing import Any

from calibrant.config import Config
from calibrant.config.training import GIVEN
from calibrant.models.model import CalibratedModel
from calibrant.models.storage import load_model, model_folder

_SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle", ".txt", ".json", ".ubj", ".cbm")


def open_model(reference: str | Path) -> CalibratedModel:
    """Open a model of Calibrant's own. No other library's file is loaded, so no pickle runs."""
    return _from_folder_or_mlflow(str(reference), any_library=False)


def open_version(reference: str) -> tuple[CalibratedModel, str, str]:
    """Open a model, and give its name and version.

    One outside the registry goes by its candidate's name, and by a digest of its probabilities.
    """
    if not model_folder(Path(reference.removeprefix("file://"))):
        from calibrant.tracking import registry
        from calibrant.tracking.store import open_store

        if found := registry.find_version(store := open_store(create=False), reference):
            name, version = found.name, str(found.version)
            return registry.load(store, f"{name}/{version}"), name, version
    model = open_model(reference)
    answers = model.probabilities(model.background.values).round(6)
    return model, model.name, hashlib.sha256(answers.tobytes()).hexdigest()[:12]


def open_trained(reference: str) -> Any:
    """Open a Calibrant model or any library's classifier. It can run code, so must be trusted."""
    from calibrant.own_models.estimators import as_classifier, read_trained

    if _is_file(reference):
        return as_classifier(read_trained(Path(reference)), reference)
    return as_classifier(_from_folder_or_mlflow(reference, any_library=True), reference)


def open_configured(config: Config) -> dict[str, Any]:
    """Open a config's trained models, by name."""
    return {
        name: open_trained(each.trained)
        for name, each in config.models.items()
        if each.trained and each.trained != GIVEN
    }


def _is_file(reference: str) -> bool:
    path = Path(reference)
    return path.is_file() or (path.suffix in _SUFFIXES and ":/" not in reference)


def _from_folder_or_mlflow(reference: str, any_library: bool) -> Any:
    """MLflow takes seconds to import, so a folder of Calibrant's own is read without it."""
    folder = Path(reference.removeprefix("file://"))
    if place := model_folder(folder):
        return load_model(place)
    from calibrant.tracking import registry
    from calibrant.tracking.store import open_store

    if not (folder / "MLmodel").is_file():
        return registry.load(open_store(create=False), reference, any_library)
    return registry.load_folder(folder, reference, any_library)
