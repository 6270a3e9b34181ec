"""The deployments that `calibrant up` serves, under names of this project's own.

Prefect replaces a deployment that has the same name. So a project first claims a suffix for its
names in a Prefect variable, which only one of several that try at once can create.
"""

import asyncio
import hashlib
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, VariableCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound, TerminationSignal
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from calibrant.config import MonitorConfig, make_config
from calibrant.config.score import ScoreConfig
from calibrant.errors import InputError
from calibrant.flows.calibration import calibrate
from calibrant.flows.recovery import recover
from calibrant.flows.reevaluation import reevaluate
from calibrant.flows.scoring import score
from calibrant.servers.faults import users_cause
from calibrant.servers.stack import Served
from calibrant.workspace.folders import DEFAULT_CONFIG, replacing, state_folder

ON_DEMAND, NIGHTLY, SCORING = "calibrate/on-demand", "reevaluate/nightly", "score/scheduled"
CLAIM = "calibrant-up"


def this_project() -> str:
    """Identify the project by its machine and folder."""
    return f"{socket.gethostname()}:{Path.cwd()}"


def claim_suffix(client: SyncPrefectClient) -> str:
    """Give the suffix that the project has, or else claim the shortest. The first has none."""
    project = this_project()
    folder = "-" + re.sub("[^a-z0-9]+", "-", Path.cwd().name.lower()).strip("-")[:60]
    suffixes = ["", folder, f"{folder}-{hashlib.sha256(project.encode()).hexdigest()[:6]}"]
    if _has_the_database() and _owner(client, "") not in (None, project):
        client.delete_variable_by_name(CLAIM)  # The folder has been moved or copied.
    for suffix in sorted(suffixes, key=lambda each: _owner(client, each) != project):
        existing = [
            find_deployment(client, name + suffix) for name in (ON_DEMAND, NIGHTLY, SCORING)
        ]
        if any(each and each.work_pool_name for each in existing):
            continue
        if _owner(client, suffix) is None:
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


def deploy(runner: Runner, configs: Sequence[Path]) -> Served:
    """Register the deployments that train, check and score, after any earlier `up`."""
    known = filter(Path.exists, [*configs, DEFAULT_CONFIG])
    training = next((path for path in known if make_config(path).data.path), None)
    watched = [path for path in configs if make_config(path).monitor.path]
    scored = {path: each for path in configs if (each := make_config(path).score).path}
    with get_client(sync_client=True) as client:
        suffix = claim_suffix(client)
        notes = [f"Another project on this Prefect server has the name {NIGHTLY}."] * bool(suffix)

        def add(flow: Flow[..., Any], name: str, paths: Sequence[Path], **options: Any) -> UUID:
            before, given = find_deployment(client, name), [str(path.resolve()) for path in paths]
            notes.extend(_replaced(name, before, options.get("schedules", [])))
            notes.extend(recover(client, before) if before else [])
            paused = bool(before and before.paused)
            if paused or (before and not all(each.active for each in before.schedules)):
                notes.append(f"{name} has a paused schedule. Resume it in Prefect's UI.")
            deployment: Any = flow.to_deployment(
                name.partition("/")[2],
                description=f"{flow.description}\n\nServed from `{this_project()}`.",
                parameters={"config": given if given[1:] else given[0]} if given else {},
                paused=paused,
                # The default entry point is a file path, which an installed package does not have.
                entrypoint_type=EntrypointType.MODULE_PATH,
                **options,
            )
            return cast(UUID, runner.add_deployment(deployment))

        on_demand = add(calibrate, ON_DEMAND + suffix, [training] if training else [])
        if configs and not training:
            _ask_for_config(client, on_demand)
        monitors = {path: make_config(path).monitor for path in watched or configs[:1]}
        nights = monitors if watched else {None: next(iter(monitors.values()), MonitorConfig())}
        schedules = _schedules(nights, find_deployment(client, NIGHTLY + suffix))
        nightly = {"schedules": schedules, "concurrency_limit": 1}
        add(reevaluate, NIGHTLY + suffix, watched or configs[:1], **nightly)
        # One that an earlier `up` made must lose its schedules, if no config scores any more.
        if (before := find_deployment(client, SCORING + suffix)) or scored:
            scoring = {"schedules": _schedules(scored, before), "concurrency_limit": 1}
            add(score, SCORING + suffix, [*scored][:1], **scoring)
    return Served(
        on_demand=ON_DEMAND + suffix,
        nightly=NIGHTLY + suffix,
        scoring=SCORING + suffix,
        default_config=training,
        notes=notes,
    )


def _ask_for_config(client: SyncPrefectClient, deployment: UUID) -> None:
    """Make the form require a config, where the flow's default names no table to train on."""
    schema = client.read_deployment(deployment).parameter_openapi_schema or {}
    del schema["properties"]["config"]["default"]
    required = DeploymentUpdate(parameter_openapi_schema=schema | {"required": ["config"]})
    client.update_deployment(deployment, required)


def _schedules(
    sections: Mapping[Any, MonitorConfig | ScoreConfig], before: DeploymentResponse | None
) -> list[Schedule]:
    """Make a schedule for each config's path and section. The path None is calibrant.yaml.

    One that the user paused stays so, which not every version of Prefect's server sees to.
    """
    earlier = before.schedules if before else []
    paused = {(each.parameters or {}).get("config") for each in earlier if not each.active}
    by_path = {path and str(path.resolve()): each for path, each in sections.items()}
    return [
        Cron(
            each.cron,
            timezone=each.timezone,
            active=path not in paused,
            parameters={"config": path},
            slug=_slug(path, [*by_path]),
        )
        for path, each in by_path.items()
    ]


def _slug(path: str | None, paths: list[str | None]) -> str:
    """Name a schedule by its model, and by its place too where two configs share one."""
    names = [re.sub("[^a-z0-9]+", "-", make_config(each).watched.lower()) for each in paths]
    name = names[at := paths.index(path)].strip("-") or "model"
    return name if names.index(names[at]) == at else f"{name}-{at + 1}"


def _replaced(name: str, before: DeploymentResponse | None, wanted: list[Schedule]) -> list[str]:
    """Note each schedule that Prefect had and no config has, such as one edited in its UI."""
    kept, notes = {(each.cron, each.timezone) for each in wanted}, []
    for each in before.schedules if before else []:
        cron, timezone = (getattr(each.schedule, field, None) for field in ("cron", "timezone"))
        if (cron, timezone) not in kept:
            notes.append(
                f"{name} had the schedule {cron or each.slug or 'without a name'!r} in Prefect, "
                "and now has those of the configs. To change one for good, set its cron there."
            )
    return notes


def serve(ready: Path, configs: Sequence[Path]) -> None:
    """Register the deployments, describe them in the file ``ready``, and start their runs."""
    runner = Runner(pause_on_shutdown=False)  # So that a pause is always the user's.
    with replacing(ready) as draft:
        draft.write_text(deploy(runner, configs).model_dump_json(), encoding="utf-8")
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]), [Path(argument) for argument in sys.argv[2:]])
    except Exception as error:
        if cause := users_cause(error):
            sys.exit(f"Error: {cause}")
        raise
