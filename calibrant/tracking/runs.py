"""Writing to a run. Tasks see no active run, so everything goes by explicit id."""

import math
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil
from mlflow.entities import Metric, Param, RunTag

from calibrant.tracking.store import Store

KIND, PARENT, DESCRIPTION = "calibrant.kind", "mlflow.parentRunId", "mlflow.note.content"
_PROCESS, _CAUSE = "calibrant.process", "error"
LONGEST_TEXT = 5000


@dataclass(frozen=True, eq=False)
class Run:
    store: Store
    id: str
    experiment: str
    model_id: str | None = None
    """If the run has a LoggedModel, its metrics go to that as well."""

    @property
    def link(self) -> str:
        return self.page(f"/{self.id}")

    def page(self, below: str = "") -> str:
        """The experiment's runs in the UI. Without the workflow type, it opens its GenAI view."""
        runs = f"{self.store.address}/#/experiments/{self.experiment}/runs"
        return f"{runs}{below}?workflowType=machine_learning"

    def log(
        self,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """In one batch. MLflow has no undefined or infinite metric, so those are left out."""
        now = int(time.time() * 1000)
        known = {k: v for k, v in (metrics or {}).items() if v is not None and math.isfinite(v)}
        self.store.client.log_batch(
            self.id,
            [Metric(key, value, now, 0, self.model_id) for key, value in known.items()],
            [Param(key, str(value)[:LONGEST_TEXT]) for key, value in (params or {}).items()],
            [RunTag(key, str(value)[:LONGEST_TEXT]) for key, value in (tags or {}).items()],
        )

    def log_files(self, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.store.client.log_artifacts(self.id, folder)

    def log_failed_child(self, name: str, cause: str) -> None:
        _end_badly(
            _start(self.store, self.experiment, name, {KIND: "failure", PARENT: self.id}),
            "FAILED",
            cause,
        )

    @contextmanager
    def child(self, name: str, kind: str) -> Iterator["Run"]:
        with _running(self.store, self.experiment, name, {KIND: kind, PARENT: self.id}) as run:
            yield run


@contextmanager
def open_run(store: Store, experiment: str, kind: str) -> Iterator[Run]:
    """A run that ends as FINISHED, or as FAILED or KILLED with its cause."""
    experiment_id = store.experiment(experiment)
    _close_abandoned(store, experiment_id)
    with _running(
        store, experiment_id, f"{kind} {datetime.now():%Y-%m-%d %H:%M}", {KIND: kind}
    ) as run:
        yield run


def _start(store: Store, experiment: str, name: str, tags: dict[str, str]) -> Run:
    tags = tags | {_PROCESS: _identity(psutil.Process())}
    return Run(
        store, store.client.create_run(experiment, tags=tags, run_name=name).info.run_id, experiment
    )


@contextmanager
def _running(store: Store, experiment: str, name: str, tags: dict[str, str]) -> Iterator[Run]:
    run = _start(store, experiment, name, tags)
    try:
        yield run
    except BaseException as error:
        with suppress(Exception):  # If the store itself failed, the first error is the one to tell.
            _end_badly(
                run,
                "FAILED" if isinstance(error, Exception) else "KILLED",
                str(error) or repr(error),
            )
        raise
    store.client.set_terminated(run.id)


def _end_badly(run: Run, status: str, cause: str) -> None:
    run.log(tags={_CAUSE: cause})
    run.store.client.set_terminated(run.id, status)


def _identity(process: Any) -> str:
    """With its start, since a process id is used again."""
    return f"{socket.gethostname()} {process.pid} {process.create_time() - psutil.boot_time():.1f}"


def _close_abandoned(store: Store, experiment: str) -> None:
    """End the runs that a killed process on this machine left open."""
    for found in store.client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        identity = found.data.tags.get(_PROCESS, "")
        if identity.startswith(f"{socket.gethostname()} ") and not _is_alive(identity):
            _end_badly(
                Run(store, found.info.run_id, experiment), "KILLED", "Its process was killed."
            )


def _is_alive(identity: str) -> bool:
    try:
        process = psutil.Process(int(identity.split()[-2]))
        return process.status() != psutil.STATUS_ZOMBIE and _identity(process) == identity
    except psutil.NoSuchProcess:
        return False
