"""This finds runs in MLflow, where any of them may have been deleted or purged."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from calibrant.tracking.store import Store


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
