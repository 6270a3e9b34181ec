"""MLflow's runs, written by id since tasks see no active run. Any may have been purged."""

import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from calibrant.errors import without_logins
from calibrant.tracking.store import Store, reaching_artifacts
from calibrant.workspace.process_identity import PROCESS_KEY, has_ended, process_identity

KIND, PARENT, DESCRIPTION = "calibrant.kind", "mlflow.parentRunId", "mlflow.note.content"
_CAUSE = "error"
LONGEST_TEXT = 5000


@dataclass(frozen=True, eq=False)
class Run:
    """One entry of an experiment in a store."""

    store: Store
    id: str
    experiment: str
    model_id: str | None = None
    """If the run has a LoggedModel, its metrics go to that as well."""

    @property
    def link(self) -> str:
        """Give the address of the run's page in the UI."""
        return self.page(f"/{self.id}")

    @property
    def report_link(self) -> str:
        """Give the address at which the UI shows the run's report."""
        return self.page(f"/{self.id}/artifacts/report.html")

    def page(self, below: str = "") -> str:
        """Give an address under the experiment's runs, which must not open as the GenAI view."""
        runs = f"{self.store.address}/#/experiments/{self.experiment}/runs"
        return f"{runs}{below}?workflowType=machine_learning"

    def log(
        self,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Log in one batch. MLflow has no undefined or infinite metric, so those are left out."""
        now = int(time.time() * 1000)
        known = {k: v for k, v in (metrics or {}).items() if v is not None and math.isfinite(v)}
        self.store.client.log_batch(
            self.id,
            [Metric(key, value, now, 0, self.model_id) for key, value in known.items()],
            [Param(key, str(value)[:LONGEST_TEXT]) for key, value in (params or {}).items()],
            [RunTag(key, str(value)[:LONGEST_TEXT]) for key, value in (tags or {}).items()],
        )

    def log_files(self, files: Mapping[str, bytes]) -> None:
        """Log each content as an artifact under its relative path."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.store.client.log_artifacts(self.id, folder)

    def log_failed_child(self, name: str, cause: str) -> None:
        """Record something that failed as a child run, with its cause."""
        _end_badly(
            _start(self.store, self.experiment, name, {KIND: "failure", PARENT: self.id}),
            "FAILED",
            cause,
        )

    @contextmanager
    def child(self, name: str, kind: str) -> Iterator["Run"]:
        """Open a child run, which ends with the block."""
        with _running(self.store, self.experiment, name, {KIND: kind, PARENT: self.id}) as run:
            yield run


@contextmanager
def open_run(store: Store, experiment: str, kind: str) -> Iterator[Run]:
    """Open a run that ends as FINISHED, or as FAILED or KILLED with its cause."""
    experiment_id = store.experiment(experiment)
    _close_abandoned(store, experiment_id)
    with _running(
        store, experiment_id, f"{kind} {datetime.now():%Y-%m-%d %H:%M}", {KIND: kind}
    ) as run:
        _check_artifacts(run)
        yield run


def _check_artifacts(run: Run) -> None:
    """Find out before the work is done whether its files can be kept."""
    with reaching_artifacts(run.store.client.get_run(run.id).info.artifact_uri):
        run.store.client.list_artifacts(run.id)


def _start(store: Store, experiment: str, name: str, tags: dict[str, str]) -> Run:
    tags = tags | {PROCESS_KEY: process_identity()}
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
    run.log(tags={_CAUSE: without_logins(cause)})
    run.store.client.set_terminated(run.id, status)


def _close_abandoned(store: Store, experiment: str) -> None:
    """End the runs that a killed process on this machine left open."""
    for found in store.client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        if has_ended(found.data.tags.get(PROCESS_KEY, "")):
            _end_badly(
                Run(store, found.info.run_id, experiment), "KILLED", "Its process was killed."
            )


def find_run(store: Store, run_id: str | None) -> Any | None:
    """Give MLflow's entity for a run, or None if there is no such run."""
    try:
        return store.client.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def finished_runs(
    store: Store, experiments: list[str], tags: Mapping[str, str], view: int = ViewType.ACTIVE_ONLY
) -> Iterator[Any]:
    """Give every finished run that has these tags, oldest first."""
    wanted = ["attributes.status = 'FINISHED'", *(f"tags.`{k}` = '{v}'" for k, v in tags.items())]
    token = None
    while True:
        page = store.client.search_runs(
            experiments, " and ".join(wanted), view, order_by=["start_time ASC"], page_token=token
        )
        yield from page
        if not (token := page.token):
            return


def moment(milliseconds: int) -> datetime:
    """Read one of MLflow's timestamps."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
