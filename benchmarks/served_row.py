"""The time that MLflow's server takes over one row, with and without each of its params.

python -m benchmarks.served_row
"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

import httpx
import pandas as pd
import psutil

from benchmarks.harness import show
from benchmarks.what_ifs import refused_rows
from calibrant.servers.processes import HOST, answers, claim_port, running
from calibrant.tracking.mlflow_models import save_mlflow_model
from calibrant.workspace.environment import prepare_environment

PARAMS: list[dict[str, Any]] = [
    {},
    {"coverage": 0.9, "unusual": True},
    {"reasons": "adverse"},
    {"what_if": True},
]


def cpu_seconds(process: psutil.Process) -> float:
    """Give the CPU seconds that a server's processes have used so far."""
    return sum(sum(each.cpu_times()[:2]) for each in process.children(recursive=True))


def times_of(
    client: httpx.Client, server: psutil.Process, rows: pd.DataFrame, params: dict
) -> dict:
    """Send the rows one by one, after a first request that loads the compiled code."""

    def ask(record: dict) -> float:
        start = time.perf_counter()
        body = {"dataframe_records": [record], "params": params}
        client.post("/invocations", json=body).raise_for_status()
        return time.perf_counter() - start

    records = rows.to_dict("records")
    ask(records[0])
    before = cpu_seconds(server)
    waits = sorted(map(ask, records))
    return {
        "params": ", ".join(params) or "none",
        "server's CPU, ms": 1000 * (cpu_seconds(server) - before) / len(records),
        "median wait, ms": 1000 * waits[len(waits) // 2],
    }


if __name__ == "__main__":
    prepare_environment()
    model, _, rows = refused_rows("credit")
    port, path = claim_port(), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    serve = f"mlflow models serve -m model --host {HOST} --port {port} --env-manager local"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        save_mlflow_model(model, Path("model"))
        with (
            running("model", serve.split(), {"PATH": path, "OMP_NUM_THREADS": "1"}) as server,
            httpx.Client(base_url=f"http://{HOST}:{port}", timeout=60, trust_env=False) as client,
        ):
            server.wait_until(lambda: answers(f"http://{HOST}:{port}/ping"))
            process = psutil.Process(server.process.pid)
            found = [times_of(client, process, rows, params) for params in PARAMS]
    show(f"One served row of {model.name}", pd.DataFrame(found))
