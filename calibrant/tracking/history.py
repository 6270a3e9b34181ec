"""A model's history, kept in an MLflow run of its own, which a tag of the model points at.

So the history follows the registered model, whatever becomes of its experiment's name or of the
runs of single nights.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pandas as pd
from mlflow.entities import RunInfo, ViewType

from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.records import key_of
from calibrant.monitoring.history.storage import HistoryLost, Storage
from calibrant.tracking.mlflow_models import all_experiments
from calibrant.tracking.runs import (
    DESCRIPTION,
    KIND,
    Run,
    find_run,
    finished_runs,
    moment,
    open_run,
)
from calibrant.tracking.store import Store
from calibrant.workspace.folders import state_folder

_FOLDER, _FORMAT_1_TAG = "history", "calibrant.watched"
_DESCRIPTION = "This run holds every row and outcome that the model's nights have seen. Keep it."


class _RemoteStorage(Storage):
    """The files on a server. Tables never change, so each is downloaded once."""

    def __init__(self, run: Run) -> None:
        super().__init__(state_folder("history") / run.id / _FOLDER)
        self._run = run

    def fetch(self, name: str) -> Path:
        if not (name.endswith(".parquet") and (self.folder / name).is_file()):
            client, path = self._run.store.client, PurePosixPath(_FOLDER, name)
            listed = client.list_artifacts(self._run.id, str(path.parent))
            super().discard(name)
            if any(each.path == str(path) for each in listed):
                with tempfile.TemporaryDirectory() as folder:
                    found = client.download_artifacts(self._run.id, str(path), folder)
                    super().put(name, Path(found).read_bytes())
        return super().fetch(name)

    def put(self, name: str, content: bytes) -> None:
        self._run.log_files({f"{_FOLDER}/{name}": content})
        super().put(name, content)

    def discard(self, name: str) -> None:
        self.put(name, b"")  # MLflow's client can replace a file, but not delete one.
        super().discard(name)

    def tables(self) -> list[str]:
        listed = partial(self._run.store.client.list_artifacts, self._run.id)
        files = [file for each in listed(_FOLDER) if each.is_dir for file in listed(each.path)]
        stored = [each.path.removeprefix(f"{_FOLDER}/") for each in files if each.file_size != 0]
        return [*stored, *super().tables()]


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


def histories_of(store: Store, name: str) -> dict[str, History | None]:
    """Open every history that a model has had, even if set aside. A damaged one is None."""
    runs = finished_runs(store, all_experiments(store), {KIND: "history"}, ViewType.ALL)
    own = (each.info for each in runs if each.info.run_name == f"{name} history")
    found: dict[str, History | None] = {}
    for each in own:
        try:
            found[each.run_id] = History(_storage(Run(store, each.run_id, each.experiment_id)))
        except HistoryLost:
            found[each.run_id] = None
    return found


def _storage(run: Run) -> Storage:
    uri = run.store.client.get_run(run.id).info.artifact_uri
    if uri.startswith(("file:", "/")):
        path = url2pathname(urlsplit(uri).path) if uri.startswith("file:") else uri
        return Storage(Path(path, _FOLDER))
    return _RemoteStorage(run)


def format_1_nights(store: Store, key: str, made: datetime) -> Iterator[tuple[datetime, Path]]:
    """Give the start and the folder of each night of format 1, unless they predate the model."""
    runs = _format_1_runs(store, key)
    if runs and moment(runs[-1].start_time) >= made:
        # Format 1 began again in each experiment, and its nights refer to rows by position.
        for run in (each for each in runs if each.experiment_id == runs[-1].experiment_id):
            with _downloaded(store, run.run_id) as folder:
                yield moment(run.start_time), folder


def erase_from_format_1(store: Store, key: str, id: str) -> None:
    """Blank an id's rows and outcomes in the nights of format 1, where each keeps its position."""
    wanted, erased = key_of(pd.Series([id], dtype="str"))[0], defaultdict[str, list[bool]](list)
    blanked = []
    for info in _format_1_runs(store, key):
        with _downloaded(store, info.run_id) as folder:
            if not folder.is_dir():
                continue
            rows, outcomes = (
                pd.read_parquet(folder / f"{n}.parquet") for n in ("rows", "outcomes")
            )
        is_own = key_of(rows["id"]) == wanted if len(rows) else np.zeros(0, bool)
        erased[info.experiment_id].extend(is_own)
        has_own = outcomes["row"].isin(np.flatnonzero(erased[info.experiment_id]))
        if is_own.any() or has_own.any():
            rows.loc[is_own] = None
            rows["id"] = rows["id"].fillna("")
            blanked.append((Run(store, info.run_id, info.experiment_id), rows, outcomes[~has_own]))
    # A row goes after its outcomes, which a rerun after a kill could not find without it.
    for run, rows, outcomes in blanked[::-1]:
        for name, table in (("outcomes", outcomes), ("rows", rows)):
            run.log_files({f"{_FOLDER}/{name}.parquet": table.to_parquet(index=False)})


def _format_1_runs(store: Store, key: str) -> list[RunInfo]:
    runs = finished_runs(store, all_experiments(store), {_FORMAT_1_TAG: key}, ViewType.ALL)
    return [each.info for each in runs]


@contextmanager
def _downloaded(store: Store, run_id: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        if store.client.list_artifacts(run_id, _FOLDER):
            store.client.download_artifacts(run_id, _FOLDER, folder)
        yield Path(folder, _FOLDER)
