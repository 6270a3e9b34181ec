"""The one way to open a trained model, wherever a user keeps it: a file, a folder or MLflow."""

import hashlib
import re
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


def pinned(reference: str) -> str:
    """Give ``name/3`` for the version that a registered name means now, and any other as it is."""
    if _is_file(reference) or Path(reference.removeprefix("file://")).joinpath("MLmodel").is_file():
        return reference
    return "/".join(found) if (found := _registered(reference)) else reference


def open_version(reference: str) -> tuple[CalibratedModel, str, str]:
    """Open a model, and give its name and version.

    One outside the registry goes by its candidate's name, and by a digest of its probabilities.
    """
    if found := _registered(reference):
        return open_model("/".join(found)), *found
    model = open_model(reference)
    answers = model.probabilities(model.background.values).round(6)
    return model, model.name, hashlib.sha256(answers.tobytes()).hexdigest()[:12]


def rivals_of(reference: str) -> list[str]:
    """Give the URIs of the candidates that a model was compared with, the best first."""
    if model_folder(Path(reference.removeprefix("file://"))):
        return []
    from calibrant.tracking import registry, runs
    from calibrant.tracking.store import open_store

    version = registry.find_version(store := open_store(create=False), reference)
    in_run = re.match(r"runs:/(\w+)", reference)
    run = runs.find_run(store, version.run_id if version else in_run and in_run[1])
    if run is None or (parent := run.data.tags.get(runs.PARENT)) is None:
        return []
    tags = {runs.PARENT: parent, runs.KIND: "candidate"}
    found = runs.finished_runs(store, [run.info.experiment_id], tags)
    ranked = sorted(found, key=lambda each: each.data.metrics.get("rank", 0))
    return [f"runs:/{each.info.run_id}/model" for each in ranked]


def _registered(reference: str) -> tuple[str, str] | None:
    if model_folder(Path(reference.removeprefix("file://"))):
        return None
    from calibrant.tracking import registry
    from calibrant.tracking.store import open_store

    found = registry.find_version(open_store(create=False), reference)
    return (found.name, str(found.version)) if found else None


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
