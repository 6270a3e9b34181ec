"""This module gives each project on a Prefect server deployments of its own.

Prefect replaces a deployment that has the same name. So a project first claims a suffix for its
names in a Prefect variable, which only one of several that try at once can create.
"""

import hashlib
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import VariableCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.settings import get_current_settings

from calibrant.errors import InputError
from calibrant.workspace.folders import state_folder

ON_DEMAND, NIGHTLY = "calibrate/on-demand", "reevaluate/nightly"
CLAIM = "calibrant-up"


def this_project() -> str:
    """Identify the project by its machine and folder."""
    return f"{socket.gethostname()}:{Path.cwd()}"


def claim_suffix(client: SyncPrefectClient, configs: Sequence[Path]) -> str:
    """Give the suffix that the project has, or else claim the shortest. The first has none."""
    project = this_project()
    folder = "-" + re.sub("[^a-z0-9]+", "-", Path.cwd().name.lower()).strip("-")[:60]
    suffixes = ["", folder, f"{folder}-{hashlib.sha256(project.encode()).hexdigest()[:6]}"]
    if _has_the_database() and _owner(client, "") not in (None, project):
        client.delete_variable_by_name(CLAIM)  # The folder has been moved or copied.
    for suffix in sorted(suffixes, key=lambda each: _owner(client, each) != project):
        existing = [find_deployment(client, name + suffix) for name in (ON_DEMAND, NIGHTLY)]
        if any(each and each.work_pool_name for each in existing):
            continue
        if _owner(client, suffix) is None and all(_may_be_ours(each, configs) for each in existing):
            with suppress(ObjectAlreadyExists):
                client.create_variable(VariableCreate(name=CLAIM + suffix, value=project))
        if _owner(client, suffix) == project:
            return suffix
    raise InputError(f"Other deployments have the name {NIGHTLY + suffixes[-1]}. Delete them.")


def find_deployment(client: SyncPrefectClient, name: str) -> DeploymentResponse | None:
    """Read the deployment of that full name, if there is one."""
    with suppress(ObjectNotFound):
        return client.read_deployment_by_name(name)
    return None


def _owner(client: SyncPrefectClient, suffix: str) -> object:
    claim = client.read_variable_by_name(CLAIM + suffix)
    return claim.value if claim else None


def _has_the_database() -> bool:
    """Tell whether the server's database lies in this project's folder."""
    url = get_current_settings().server.database.connection_url
    return url is not None and str(state_folder("prefect")) in url.get_secret_value()


def _may_be_ours(deployment: DeploymentResponse | None, configs: Sequence[Path]) -> bool:
    """Judge by its config a deployment that has no claim, as those of version 0.1.0 have none."""
    if deployment is None or _has_the_database():
        return True
    config = deployment.parameters.get("config", str(Path.cwd()))
    return isinstance(config, str) and (
        Path(config).is_relative_to(Path.cwd()) or Path(config) in map(Path.resolve, configs)
    )
