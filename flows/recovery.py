"""Clearing up in Prefect after processes that were killed."""

from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.states import Cancelled, Crashed

from calibrant.errors import counted
from calibrant.workspace.process_identity import PROCESS_KEY, has_ended, process_identity

_UNDER_WAY = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
_WAITING = {"type": {"any_": ["SCHEDULED"]}}
_PAGE = 200


def recover(client: SyncPrefectClient, deployment: DeploymentResponse) -> list[str]:
    """End what an earlier `up` left of a deployment's runs, and give a note on each kind.

    Only this folder's `up` runs them, and only one at a time, so none can still be alive.
    """
    ours = {"any_": [deployment.id]}
    dead = _runs(client, state=_UNDER_WAY, deployment_id=ours)
    for run in dead:
        _crash(client, run.id, "`calibrant up` was stopped during this run.")
    # The slot is counted in the database, and its lease is lost with the server's memory.
    if (limit := deployment.global_concurrency_limit) is not None:
        free = GlobalConcurrencyLimitUpdate(active_slots=0)
        client.update_global_concurrency_limit(limit.name, free)
    # Run late, all but one of the missed nights would find no new rows, and so raise an alert.
    past = {"before_": datetime.now(UTC)}
    due = _runs(client, state=_WAITING, deployment_id=ours, expected_start_time=past)
    missed = [run for run in due if run.auto_scheduled]
    for run in missed:
        why = "It was missed. The next night reads what this one would have."
        client.set_flow_run_state(run.id, Cancelled(message=why), force=True)
    notes = [f"The run {run.name} was cut short, and is marked as crashed." for run in dead]
    if missed:
        notes.append(f"Skipped {counted(len(missed), 'missed night')}. The next reads their rows.")
    return notes


def sign_run(flow: Any, flow_run: FlowRun, state: Any) -> None:
    """Record a starting run's process, and crash its flow's runs whose process has gone."""
    with get_client(sync_client=True) as client:
        client.update_flow_run_labels(flow_run.id, {PROCESS_KEY: process_identity()})
        for run in _runs(client, flow.name, state=_UNDER_WAY):
            # A run with a lease would, by crashing, free the slot that a later run now holds.
            leased = run.state and run.state.state_details.deployment_concurrency_lease_id
            if not leased and has_ended(str(run.labels.get(PROCESS_KEY))):
                _crash(client, run.id, "Its process was killed.")


def _crash(client: SyncPrefectClient, run: UUID, why: str) -> None:
    client.set_flow_run_state(run, Crashed(message=why), force=True)


def _runs(client: SyncPrefectClient, flow: str | None = None, **wanted: Any) -> list[FlowRun]:
    read = partial(
        client.read_flow_runs,
        flow_filter=FlowFilter.model_validate({"name": {"any_": [flow]}}) if flow else None,
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        limit=_PAGE,
    )
    runs = page = read()
    while len(page) == _PAGE:
        runs = runs + (page := read(offset=len(runs)))
    return runs
