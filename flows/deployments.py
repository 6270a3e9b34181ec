"""Serves both deployments. `calibrant up` runs this module, with the configs to watch."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from calibrant.config import MonitorConfig, make_config
from calibrant.flows.calibration import calibrate
from calibrant.flows.reevaluation import reevaluate


def deployments(configs: Sequence[Path]) -> list[Any]:
    """Describe the deployment that runs on demand, and the nightly one."""
    # The default entry point is a file path, which an installed package does not have.
    by_module = EntrypointType.MODULE_PATH
    default = {"config": str(configs[0].resolve())} if configs else {}
    return [
        calibrate.to_deployment("on-demand", parameters=default, entrypoint_type=by_module),
        reevaluate.to_deployment(
            "nightly",
            parameters=default,
            schedules=_schedules(configs),
            concurrency_limit=1,
            entrypoint_type=by_module,
        ),
    ]


def _schedules(configs: Sequence[Path]) -> list[Schedule]:
    """Make a schedule for each config that names new data, or else one for calibrant.yaml."""
    settings = {str(path.resolve()): make_config(path).monitor for path in configs}
    watched: dict[str | None, MonitorConfig] = {
        path: each for path, each in settings.items() if each.path
    }
    return [
        Cron(each.cron, timezone=each.timezone, parameters={"config": path})
        for path, each in (
            watched or {None: next(iter(settings.values()), MonitorConfig())}
        ).items()
    ]


def serve(ready: Path, configs: Sequence[Path]) -> None:
    """Register the deployments, make the file ``ready``, and start their runs until stopped."""
    runner = Runner()
    for deployment in deployments(configs):
        runner.add_deployment(deployment)
    ready.touch()
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())


if __name__ == "__main__":
    serve(Path(sys.argv[1]), [Path(argument) for argument in sys.argv[2:]])
