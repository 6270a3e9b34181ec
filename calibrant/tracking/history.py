"""This keeps a model's history in an MLflow run of its own, which a tag of the model points at.

So the history follows the registered model, whatever becomes of its experiment's name or of the
runs of single nights.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow.entities import ViewType

from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.storage import HistoryLost, Storage
from calibrant.tracking.runs import DESCRIPTION, Run, find_run, finished_runs, moment, open_run
from calibrant.tracking.store import Store
from calibrant.workspace.folders import state_folder

_FOLDER, _FORMAT_1_TAG = "history", "calibrant.watched"
_DESCRIPTION = "This run holds every row and outcome that the model's nights have seen. Keep it."


class _RemoteStorage(Storage):
    """This keeps the files on a server. Tables never change, so each is downloaded once."""

    def __init__(self, run: Run) -> None:
        super().__init__(state_folder("history") / run.id / _FOLDER)
        self._run = run

    def fetch(self, name: str) -> Path:
        if not (name.endswith(".parquet") and (self.folder / name).is_file()):
            client, path = self._run.store.client, PurePosixPath(_FOLDER, name)
            listed = client.list_artifacts(self._run.id, str(path.parent))
            self.discard(name)
            if any(each.path == str(path) for each in listed):
                with tempfile.TemporaryDirectory() as folder:
                    found = client.download_artifacts(self._run.id, str(path), folder)
                    super().put(name, Path(found).read_bytes())
        return super().fetch(name)

    def put(self, name: str, content: bytes) -> None:
        self._run.log_files({f"{_FOLDER}/{name}": content})
        super().put(name, content)


def open_history(store: Store, run_id: str) -> History:
    """Open the history in that run, which is restored if it was deleted but is not yet purged."""
    if (found := find_run(store, run_id)) is None:
        raise HistoryLost(f"The run {run_id} held the model's history, and is gone from MLflow.")
    if found.info.lifecycle_stage != "active":
        store.experiment(store.client.get_experiment(found.info.experiment_id).name)
        store.client.restore_run(run_id)
    return History(_storage(Run(store, run_id, found.info.experiment_id)))


@contextmanager
def new_history(store: Store, experiment: str, name: str) -> Iterator[tuple[str, History]]:
    """Give the id of a new run and the empty history in it, which is saved as the block ends."""
    with open_run(store, experiment, "history") as run:
        run.log(tags={"mlflow.runName": f"{name} history", DESCRIPTION: _DESCRIPTION})
        history = History(_storage(run).start())
        yield run.id, history
        history.save()


def _storage(run: Run) -> Storage:
    uri = run.store.client.get_run(run.id).info.artifact_uri
    if uri.startswith(("file:", "/")):
        path = url2pathname(urlsplit(uri).path) if uri.startswith("file:") else uri
        return Storage(Path(path, _FOLDER))
    return _RemoteStorage(run)


def format_1_nights(store: Store, key: str, made: datetime) -> Iterator[tuple[datetime, Path]]:
    """Give the start and the folder of each night of format 1, unless they predate the model."""
    experiments = [e.experiment_id for e in store.client.search_experiments(ViewType.ALL)]
    runs = list(finished_runs(store, experiments, {_FORMAT_1_TAG: key}, ViewType.ALL))
    if not runs or moment(runs[-1].info.start_time) < made:
        return
    # Format 1 began again in each experiment, and its nights refer to rows by position.
    for run in (
        each.info for each in runs if each.info.experiment_id == runs[-1].info.experiment_id
    ):
        with tempfile.TemporaryDirectory() as folder:
            if store.client.list_artifacts(run.run_id, _FOLDER):
                store.client.download_artifacts(run.run_id, _FOLDER, folder)
            yield moment(run.start_time), Path(folder, _FOLDER)
