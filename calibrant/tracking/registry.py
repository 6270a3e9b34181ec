"""The registry: models' versions, loading them, and which is the champion."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import Any

import mlflow.artifacts
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from calibrant.errors import InputError, listing, suggestion
from calibrant.models.model import CalibratedModel
from calibrant.models.storage import load_model, model_folder
from calibrant.results import Result
from calibrant.tracking.mlflow_models import (
    MODEL,
    logged_model_of,
    logging_model,
    show_version,
    with_fingerprints,
)
from calibrant.tracking.runs import DESCRIPTION, Run, find_run
from calibrant.tracking.store import Store, reaching_artifacts
from calibrant.workspace.folders import locked

CHAMPION, CHALLENGER = "champion", "challenger"
_LAST_CHAMPION, _REPLACED = "calibrant.last_champion", "calibrant.replaced"
_CHOSEN_IN, _ADOPTED = "calibrant.chosen_in", "calibrant.adopted"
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
"""MLflow's entity."""


class Promotion(Result):
    """A change of champion, as `promote` and `rollback` tell of it."""

    name: str
    champion: str
    previous: str | None


def load(store: Store, reference: str, any_library: bool = False) -> Any:
    """Load the model under a registered name or at an MLflow URI."""
    with _downloaded(store, reference) as folder:
        model = load_folder(folder, reference, any_library)
    return with_fingerprints(store, model) if isinstance(model, CalibratedModel) else model


@contextmanager
def _downloaded(store: Store, reference: str) -> Iterator[Path]:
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
        yield Path(found)


def _location(store: Store, reference: str) -> str:
    """Find a model's files. Those that were in a purged run live on in its LoggedModel."""
    client = store.client
    if version := find_version(store, reference):
        reference = client.get_model_version_download_uri(version.name, version.version)
        purged = _is_in_its_run(version) and find_run(store, version.run_id) is None
        if purged and (kept := logged_model_of(store, version.run_id)):
            return kept.artifact_location
    if logged := re.fullmatch(r"models:/(m-[0-9a-f]{32})", reference):
        return client.get_logged_model(logged[1]).artifact_location
    if not (in_run := re.fullmatch(r"runs:/(\w+)/(.+)", reference)):
        return reference
    run = client.get_run(in_run[1])
    for output in run.outputs.model_outputs if run.outputs else ():
        with suppress(MlflowException):  # The user may have deleted it.
            if (model := client.get_logged_model(output.model_id)).name == in_run[2]:
                return model.artifact_location
    return f"{run.info.artifact_uri}/{in_run[2]}"


def _is_in_its_run(version: ModelVersion) -> bool:
    """Tell whether a version names a run's files, as those of formats 1 and 2 do."""
    return bool(version.run_id) and version.run_id in version.source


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
        way = "with `calibrant promote`" if alias == CHAMPION else "in MLflow, or write NAME/NUMBER"
        raise InputError(f"No version of {name} has the alias {alias!r}. Set it {way}.")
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


def champion_of(store: Store, name: str) -> str | None:
    """Give the champion's version, if the name is registered and has one."""
    with suppress(InputError):
        return aliases(store, name).get(CHAMPION)
    return None


def register(store: Store, name: str, run_id: str) -> str:
    """Register a run's whole model, and `give_alias` to it."""
    with locked("registry"):
        version = new_version(store, name, run_id)
    give_alias(store, name, version)
    return version


def give_alias(store: Store, name: str, version: str) -> str:
    """Make a version the champion if there is none, else the challenger, and say which."""
    with locked("registry"):
        if _notice_champion(store, name):
            name_challenger(store, name, version)
            return CHALLENGER
        _crown(store, name, version, "There was no champion.")
        return CHAMPION


def new_version(store: Store, name: str, run_id: str) -> str:
    """Register a run's LoggedModel, with no alias, and give its version."""
    try:
        store.client.create_registered_model(name, description=_HOW_TO_PROMOTE)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    model = _logged_model(store, store.client.get_run(run_id))
    # Given models:/<id>, MLflow would look it up in the process's default store, and not in this.
    made = store.client.create_model_version(
        name, model.artifact_location, run_id, model_id=model.model_id
    )
    show_version(store, model.model_id, name, str(made.version))
    _adopt(store, made)
    return str(made.version)


def _logged_model(store: Store, run: Any) -> Any:
    """Give a run's LoggedModel. A run of format 1 has none, and gets one now."""
    info = run.info
    if found := logged_model_of(store, info.run_id):
        return found
    with (
        _downloaded(store, f"runs:/{info.run_id}/{MODEL}") as folder,
        logging_model(Run(store, info.run_id, info.experiment_id), info.run_name) as made,
    ):
        store.client.log_model_artifacts(made, str(folder))
    return store.client.get_logged_model(made)


def _adopt(store: Store, version: ModelVersion) -> None:
    """Name a version's candidate, whoever registered it, and have its files outlive its run."""
    client, run = store.client, find_run(store, version.run_id)
    if run is None or run.info.lifecycle_stage != "active":
        return
    if _is_in_its_run(version) and version.source.endswith(f"/{MODEL}"):
        with suppress(InputError):  # Its files are gone, which loading it will tell.
            _logged_model(store, run)
    if not version.description and (card := run.data.tags.get(DESCRIPTION)):
        client.update_model_version(version.name, version.version, card)
    client.set_model_version_tag(version.name, version.version, "candidate", run.info.run_name)
    client.set_model_version_tag(version.name, version.version, _ADOPTED, "true")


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
    return Promotion(name=name, champion=version, previous=before)


def notice_champion(store: Store, name: str) -> None:
    """Record a champion that was chosen in MLflow's UI, since MLflow keeps no past of an alias."""
    with locked("registry"):
        _notice_champion(store, name)


def _notice_champion(store: Store, name: str) -> str | None:
    for version in _versions(store, name):
        if _ADOPTED not in version.tags:
            _adopt(store, version)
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


def rollback(store: Store, name: str, reason: str, choice: str | None = None) -> Promotion:
    """Go back to a chosen version or, where there is no doubt which it was, the champion before."""
    with locked("registry"):
        _notice_champion(store, name)
        current = find_version(store, name)
        assert current is not None
        number = str(current.version)
        before = _chosen_version(store, name, choice or _predecessor(store, current))
        if before == number:
            raise InputError(f"Version {number} is the champion of {name} already.")
        _crown(store, name, before, reason)
        store.client.set_model_version_tag(name, number, _stamped("rolled_back"), reason)
    return Promotion(name=name, champion=before, previous=number)


def _predecessor(store: Store, champion: ModelVersion) -> str:
    """Give the version that the champion replaced, or ask for it.

    MLflow keeps no past of an alias, so moves in its UI can only be seen by where they end.
    """
    name, number, before = champion.name, str(champion.version), champion.tags.get(_REPLACED)
    others = [each for each in _versions(store, name) if str(each.version) != number]
    command = f"calibrant rollback {quote(name)}"
    if before is None:
        remedy = f" Name one: `{command} VERSION`." if others else ""
        raise InputError(f"{name} has no champion before version {number} on record.{remedy}")
    seen = champion.tags.get(_CHOSEN_IN) == "Calibrant"
    possible = sorted(
        int(each.version)
        for each in others
        if str(each.version) != before and (not seen or int(each.version) > int(number))
    )
    if possible:
        raise InputError(
            f"MLflow keeps no record of an alias's moves, so the champion before version {number} "
            f"may have been {before}, the last that Calibrant saw, or "
            f"{' or '.join(map(str, possible))}. Nothing was changed. Name the version, as in "
            f"`{command} {before}`."
        )
    return str(before)


def _crown(store: Store, name: str, version: str, reason: str) -> None:
    store.client.set_model_version_tag(name, version, _stamped("promoted"), reason)
    store.client.set_registered_model_alias(name, CHAMPION, version)
    store.client.set_registered_model_tag(name, _LAST_CHAMPION, version)
    if aliases(store, name).get(CHALLENGER) == version:
        store.client.delete_registered_model_alias(name, CHALLENGER)


def _stamped(event: str) -> str:
    return f"{event}.{datetime.now(UTC):%Y-%m-%dT%H.%M.%SZ}"
