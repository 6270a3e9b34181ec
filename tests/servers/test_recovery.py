"""Whatever a killed process leaves behind, the next one goes on."""

import os
import signal
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import pytest

from calibrant.servers.processes import HOST, claim_port
from calibrant.workspace.addresses import addresses_file, announced, served_addresses
from calibrant.workspace.folders import locked
from calibrant.workspace.process_identity import PROCESS_KEY, process_identity
from services import ask_prefect, calibrant_up, start_run, wait_for

NIGHTLY = "reevaluate/nightly"


def cut_power(up):
    """Kill every process at once, so that none can say what became of the night."""
    everyone = [up, *up.children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in everyone:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def kill(up):
    up.send_signal(signal.SIGKILL)


def hang_up(up):
    up.send_signal(signal.SIGHUP)


@pytest.mark.xdist_group("killed")
def test_nights_go_on_after_up_is_killed_or_hung_up_on(tmp_path, silent_mlflow):
    Path("watch.yaml").write_text("{name: loans, monitor: {path: incoming, cron: '@yearly'}}")
    Path("incoming").mkdir()
    api, ended, family = f"http://{HOST}:{(port := claim_port())}/api", [], []
    for stop in (cut_power, kill, hang_up, None):
        flags = ["--prefect-port", port, "--config", "watch.yaml"]
        with calibrant_up(tmp_path, *flags, MLFLOW_TRACKING_URI=silent_mlflow) as (up, output):
            said = output()
            assert all(state() in ("CRASHED", "CANCELLED") for state in ended)
            if len(ended) == 1:
                assert ended[0]() == "CRASHED" and "cut short" in said
            assert not any(each.is_running() and each.status() != "zombie" for each in family)
            if stop is None:
                state = start_run(api, NIGHTLY, config=None)
                wait_for(lambda state=state: state() == "COMPLETED")
                break
            ended.append(state := start_run(api, NIGHTLY))
            wait_for(lambda state=state: state() == "RUNNING")
            family = up.children(recursive=True)
            stop(up)
            up.wait(60)
            assert Path("prefect.toml").exists() == (stop is not hang_up)


def test_the_addresses_of_a_killed_up_are_withdrawn():
    with locked("up"), announced({"prefect": "here"}, "here/api"):
        assert served_addresses() == {"prefect": "here"}
        left = {path: path.read_text() for path in (addresses_file(), Path("prefect.toml"))}
    for path, text in left.items():
        path.write_text(text)
    assert served_addresses() == {}
    assert not any(map(Path.exists, left))


def test_the_next_run_marks_a_killed_commands_run_as_crashed(prefect):
    from calibrant.flows.reevaluation import reevaluate

    with psutil.Popen(["sleep", "60"]) as process:
        dead = process_identity(process.pid)
        process.kill()
    flow = httpx.post(f"{prefect}/flows/", json={"name": "reevaluate"}).json()["id"]
    runs = {}
    for identity in (dead, process_identity(), f"another-{dead}"):
        run = {"flow_id": flow, "state": {"type": "RUNNING"}, "labels": {PROCESS_KEY: identity}}
        runs[identity] = httpx.post(f"{prefect}/flow_runs/", json=run).json()["id"]
    own = reevaluate(return_state=True).state_details.flow_run_id
    *found, own = [httpx.get(f"{prefect}/flow_runs/{id_}").json() for id_ in (*runs.values(), own)]
    assert [run["state_type"] for run in found] == ["CRASHED", "RUNNING", "RUNNING"]
    assert own["labels"][PROCESS_KEY] == process_identity()


def deployed():
    from prefect.runner import Runner

    from calibrant.flows.deployments import deploy

    return deploy(Runner(), [])


def test_missed_nights_are_skipped_but_a_users_own_run_is_kept(shared_prefect):
    deployed()
    nightly = httpx.get(f"{shared_prefect}/deployments/name/{NIGHTLY}").json()
    state = {"scheduled_time": (datetime.now(UTC) - timedelta(days=2)).isoformat()}
    late = {"name": "missed", "state": {"type": "SCHEDULED", "state_details": state}}
    httpx.post(f"{shared_prefect}/deployments/{nightly['id']}/create_flow_run", json=late)
    with closing(database()) as connection:
        connection.execute("UPDATE flow_run SET auto_scheduled = 1 WHERE name = 'missed'")
    asked = start_run(shared_prefect, NIGHTLY)
    assert deployed().notes == ["Skipped 1 missed night. The next reads their rows."]
    (missed,) = ask_prefect(
        shared_prefect, "flow_runs", {"flow_runs": {"name": {"any_": ["missed"]}}}
    )
    assert (missed["state_type"], asked()) == ("CANCELLED", "SCHEDULED")


def database():
    path = Path(os.environ["PREFECT_HOME"], "prefect.db")
    return sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)


def test_the_forms_submit_waits_for_a_locked_database(shared_prefect):
    deployed()
    with closing(database()) as connection:
        connection.execute("BEGIN IMMEDIATE")
        (unlock := threading.Timer(2, connection.rollback)).start()
        state = start_run(shared_prefect, "calibrate/on-demand")
        unlock.join()
    assert state() == "SCHEDULED"
