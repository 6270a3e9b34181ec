"""This module registers and loads models, and knows which version is the champion."""

import re
import tempfile
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import Any

import mlflow.artifacts
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from calibrant.errors import InputError, listing, suggestion
from calibrant.models.storage import load_model, model_folder
from calibrant.results import Result
from calibrant.tracking.mlflow_models import show_version
from calibrant.tracking.runs import DESCRIPTION
from calibrant.tracking.store import Store, reaching_artifacts
from calibrant.workspace.folders import locked

CHAMPION, CHALLENGER = "champion", "challenger"
_LAST_CHAMPION, _REPLACED = "calibrant.last_champion", "calibrant.replaced"
_CHOSEN_IN = "calibrant.chosen_in"
_HOW_TO_PROMOTE = (
    "Calibrant scores with the version that has the alias `champion`, and checks it every night. "
    "To promote another version, give it that alias."
)
_REGISTERED = re.compile(
    r"(?!models:/m-[0-9a-f]{32}$)"  # That is the id of a LoggedModel.
    r"(?:models:/)?(?P<name>[^/@:]+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+|latest))?"
)

_FLAVOURS = ("sklearn", "lightgbm", "xgboost", "catboost")

ModelVersion = Any
"""This is MLflow's entity."""


class Promotion(Result):
    """This is a change of champion, as `promote` and `rollback` tell of it."""

    name: str
    champion: str
    previous: str | None
    warnings: list[str]


def load(store: Store, reference: str, any_library: bool = False) -> Any:
    """Load the model under a registered name or at an MLflow URI."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            uri = _location(store, reference)
            with reaching_artifacts(uri):
                found = mlflow.artifacts.download_artifacts(
                    uri, dst_path=folder, tracking_uri=store.uri, registry_uri=store.registry_uri
                )
        except (MlflowException, FileNotFoundError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"No model can be read at {reference}: {cause}") from None
        return load_folder(Path(found), reference, any_library)


def _location(store: Store, reference: str) -> str:
    """Find a model's files. Since MLflow 3 they may belong to a logged model, not to its run."""
    client = store.client
    if version := find_version(store, reference):
        reference = client.get_model_version_download_uri(version.name, version.version)
    if logged := re.fullmatch(r"models:/(m-[0-9a-f]{32})", reference):
        return client.get_logged_model(logged[1]).artifact_location
    if not (in_run := re.fullmatch(r"runs:/(\w+)/(.+)", reference)):
        return reference
    run = client.get_run(in_run[1])
    if not client.list_artifacts(in_run[1], in_run[2]):
        for output in run.outputs.model_outputs if run.outputs else ():
            if (model := client.get_logged_model(output.model_id)).name == in_run[2]:
                return model.artifact_location
    return f"{run.info.artifact_uri}/{in_run[2]}"


def load_folder(folder: Path, reference: str, any_library: bool) -> Any:
    """Load an MLflow model's folder. With ``any_library``, one of another flavour will do."""
    if place := model_folder(folder):
        return load_model(place)
    if not any_library:
        raise InputError(
            f"{reference} holds no Calibrant model, or a damaged one: it has no model.json."
        )
    flavours = Model.load(folder).flavors if (folder / "MLmodel").is_file() else {}
    if (flavour := next((name for name in _FLAVOURS if name in flavours), None)) is None:
        raise InputError(
            f"{reference} holds no model of Calibrant or of the flavours {listing(_FLAVOURS)}. "
            "For any other, log its scores and use --probability."
        )
    try:
        return import_module(f"mlflow.{flavour}").load_model(str(folder))
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{reference} cannot be loaded: {error!r}.") from None


def name_in(reference: str) -> str | None:
    """Give the name in ``name``, ``name@alias`` or ``name/3``, and None for other URIs."""
    return match["name"] if (match := _REGISTERED.fullmatch(reference)) else None


def find_version(store: Store, reference: str) -> ModelVersion | None:
    """Find the version that ``name``, ``name@alias`` or ``name/3`` means, or None for a URI."""
    match = _REGISTERED.fullmatch(reference)
    if match is None:
        if reference.startswith("models:/") and "/" in reference.removeprefix("models:/"):
            raise InputError(f"{reference} names no version. Write NAME@ALIAS or NAME/NUMBER.")
        return None
    name, known = match["name"], aliases(store, match["name"])
    versions = {str(found.version): found for found in _versions(store, name)}
    if match["version"]:
        wanted = (
            max(versions, key=int, default="") if match["version"] == "latest" else match["version"]
        )
        if wanted not in versions:
            raise InputError(
                f"{name} has no version {match['version']}. {suggestion('', versions)}"
            )
        return versions[wanted]
    alias = match["alias"] or CHAMPION
    if alias not in known:
        raise InputError(
            f"No version of {name} has the alias {alias!r}. Set it with `calibrant promote`."
        )
    return versions[known[alias]]


def _versions(store: Store, name: str) -> list[ModelVersion]:
    return list(store.client.search_model_versions(f"name = '{name}'"))


def registered(store: Store, name: str) -> Any:
    """Give MLflow's entity for a registered model, or refuse with the nearest name."""
    try:
        return store.client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
    names = [found.name for found in store.client.search_registered_models()]
    hint = suggestion(name, names) if names else "Train one with `calibrant run`."
    raise InputError(f"There is no registered model {name!r}. {hint}")


def aliases(store: Store, name: str) -> dict[str, str]:
    """Give the version that has each alias."""
    return {alias: str(version) for alias, version in registered(store, name).aliases.items()}


def register(store: Store, name: str, run_id: str) -> str:
    """Register a run's whole model: as the champion if there is none, else as the challenger."""
    with locked("registry"):
        version = new_version(store, name, run_id)
        if _notice_champion(store, name):
            name_challenger(store, name, version)
        else:
            _crown(store, name, version, "It is the first version.")
    return version


def new_version(store: Store, name: str, run_id: str) -> str:
    """Register a run's model, with no alias, and give its version."""
    try:
        store.client.create_registered_model(name, description=_HOW_TO_PROMOTE)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    run = store.client.get_run(run_id)
    made = store.client.create_model_version(
        name,
        f"{run.info.artifact_uri}/model",
        run_id,
        tags={"candidate": run.info.run_name},
        description=run.data.tags.get(DESCRIPTION),
    )
    show_version(store, run, name, str(made.version))
    return str(made.version)


def name_challenger(store: Store, name: str, version: str) -> None:
    """Make a version the challenger."""
    store.client.set_registered_model_alias(name, CHALLENGER, version)


def promote(
    store: Store, name: str, choice: str, reason: str, expected: str | None = None
) -> Promotion:
    """Make a version, an alias or a candidate's run the champion, in place of ``expected``."""
    with locked("registry"):
        before = _notice_champion(store, name)
        if expected not in (None, before):
            raise InputError(f"the champion is no longer version {expected}")
        version = _chosen_version(store, name, choice)
        if before and before != version:
            _record_succession(store, name, before, version, seen=True)
        _crown(store, name, version, reason)
    return Promotion(name=name, champion=version, previous=before, warnings=[])


def notice_champion(store: Store, name: str) -> None:
    """Record a champion that was chosen in MLflow's UI, since MLflow keeps no past of an alias."""
    with locked("registry"):
        _notice_champion(store, name)


def _notice_champion(store: Store, name: str) -> str | None:
    last, current = (
        registered(store, name).tags.get(_LAST_CHAMPION),
        aliases(store, name).get(CHAMPION),
    )
    if current and current != last:
        if last:
            _record_succession(store, name, last, current, seen=False)
        store.client.set_registered_model_tag(name, _LAST_CHAMPION, current)
    return current


def _record_succession(store: Store, name: str, before: str, version: str, seen: bool) -> None:
    store.client.set_model_version_tag(name, version, _REPLACED, before)
    store.client.set_model_version_tag(name, version, _CHOSEN_IN, "Calibrant" if seen else "MLflow")


def _chosen_version(store: Store, name: str, choice: str) -> str:
    """Its model is loaded first, so that the champion is never one that does not load."""
    if run := re.fullmatch(r"(?:runs:/)?([0-9a-f]{32})(?:/model)?", choice):
        load(store, f"runs:/{run[1]}/model")
        known = [str(found.version) for found in _versions(store, name) if found.run_id == run[1]]
        return known[0] if known else new_version(store, name, run[1])
    version = find_version(store, f"{name}{'/' if choice.isdigit() else '@'}{choice}")
    if version is None:
        raise InputError(f"{choice!r} is no version number, alias or run id.")
    load(store, f"{name}/{version.version}")
    return str(version.version)


def rollback(store: Store, name: str, reason: str) -> Promotion:
    """Go back to the champion before this one, even if this one was chosen in MLflow's UI."""
    with locked("registry"):
        _notice_champion(store, name)
        current = find_version(store, name)
        assert current is not None
        number, before = str(current.version), current.tags.get(_REPLACED)
        if before is None:
            raise InputError(
                f"{name} has had no champion before version {number} that is on record."
            )
        _crown(store, name, _chosen_version(store, name, before), reason)
        store.client.set_model_version_tag(name, number, _stamped("rolled_back"), reason)
    is_sure = current.tags.get(_CHOSEN_IN) != "MLflow" or len(_versions(store, name)) <= 2
    doubt = (
        f"Version {number} was chosen in MLflow, which keeps no record of earlier champions. "
        f"Version {before} is the last that Calibrant saw, and it cannot know if another came "
        f"between them. If one did, run `calibrant promote {quote(name)} VERSION`."
    )
    return Promotion(name=name, champion=before, previous=number, warnings=[doubt] * (not is_sure))


def _crown(store: Store, name: str, version: str, reason: str) -> None:
    store.client.set_model_version_tag(name, version, _stamped("promoted"), reason)
    store.client.set_registered_model_alias(name, CHAMPION, version)
    store.client.set_registered_model_tag(name, _LAST_CHAMPION, version)
    if aliases(store, name).get(CHALLENGER) == version:
        store.client.delete_registered_model_alias(name, CHALLENGER)


def _stamped(event: str) -> str:
    return f"{event}.{datetime.now(UTC):%Y-%m-%dT%H.%M.%SZ}"
