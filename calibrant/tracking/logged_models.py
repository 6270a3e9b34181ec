"""This module logs a run's model, both among its artifacts and as one of MLflow's LoggedModels."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow.entities import LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from calibrant.models.model import CalibratedModel
from calibrant.tracking.packaging import save_mlflow_model
from calibrant.tracking.runs import LONGEST_TEXT, Run
from calibrant.tracking.store import Store

_VERSIONS = "mlflow.modelVersions"


def log_model(run: Run, model: CalibratedModel, params: Mapping[str, Any] | None = None) -> Run:
    """Log the model, and give the run back in a form whose metrics go to the model too.

    The Models tab needs a LoggedModel under the candidate's name. MLflow only resolves
    ``runs:/<id>/model`` to one that is named "model", so the run has the files as well.
    """
    client, name = run.store.client, re.sub(r"""[/:.%"']""", "_", model.name)
    texts = {key: str(value)[:LONGEST_TEXT] for key, value in (params or {}).items()}
    model_id = client.create_logged_model(run.experiment, name, run.id, params=texts).model_id
    try:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            save_mlflow_model(model, folder, Model(run_id=run.id, model_id=model_id))
            client.log_artifacts(run.id, str(folder), "model")
            if not _linked(run, model_id):
                client.log_model_artifacts(model_id, str(folder))
    except BaseException:
        with suppress(Exception):  # If the store itself failed, the first error is the one to tell.
            client.finalize_logged_model(model_id, "FAILED")
        raise
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(model_id, step=0)])
    return replace(run, model_id=model_id)


def _linked(run: Run, model_id: str) -> bool:
    """Give the LoggedModel hard links to the run's files where it can, which take no space."""
    client = run.store.client
    places = (
        f"{client.get_run(run.id).info.artifact_uri}/model",
        client.get_logged_model(model_id).artifact_location,
    )
    if not all(place.startswith("file:///") for place in places):
        return False
    source, target = (url2pathname(urlsplit(place).path) for place in places)
    try:
        shutil.copytree(source, target, copy_function=os.link)
    except OSError:  # This file system has no links.
        return False
    return True


def show_version(store: Store, run: Any, name: str, version: str) -> None:
    """Name a registered version beside its run's LoggedModel, as MLflow's own registering does."""
    for output in run.outputs.model_outputs if run.outputs else ():
        with suppress(MlflowException):  # The user may have deleted it.
            known = store.client.get_logged_model(output.model_id).tags.get(_VERSIONS, "[]")
            versions = [*json.loads(known), {"name": name, "version": version}]
            store.client.set_logged_model_tags(output.model_id, {_VERSIONS: json.dumps(versions)})
