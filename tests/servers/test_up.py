import re
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from calibrant.servers.processes import HOST, claim_port
from calibrant.tracking.store import open_store
from samples import loans
from services import BIN, ask_prefect, fresh_environment, started, wait_for

IN_SIGHT = """cell => {
    const box = cell.getBoundingClientRect();
    return cell.contains(document.elementFromPoint(box.right - 15, box.y + box.height / 2));
}"""


def test_a_taken_port_is_named(calibrant, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        message = calibrant("up", "--prefect-port", claim_port(), "--mlflow-port", port).refusal
    assert f"Port {port} is taken" in message and "--mlflow-port" in message


@pytest.mark.xdist_group("up")
def test_a_user_runs_a_deployment_picks_in_mlflow_and_gets_a_scheduled_night(
    project, write_config, browser, tmp_path
):
    write_config({"monitor.path": "night.csv", "monitor.cron": "* * * * *"})
    loans(100, seed=1).to_csv("night.csv", index=False)
    prefect, mlflow, log = claim_port(), claim_port(), tmp_path / "up.log"
    command = [BIN / "calibrant", "up", "--prefect-port", prefect, "--mlflow-port", mlflow]
    api = f"http://{HOST}:{prefect}/api"

    with started(command, log, env=fresh_environment()) as up:
        wait_for(lambda: "Ctrl-C" in log.read_text() or up.poll() is not None)
        assert f"http://{HOST}:{mlflow}" in log.read_text()
        run = [BIN / "prefect", "deployment", "run", "calibrate/on-demand", "--watch"]
        options = ["-p", "config=calibrant.yaml", "--watch-interval", "1"]
        subprocess.run([*run, *options], env=fresh_environment(), check=True, timeout=300)

        (link,) = ask_prefect(api, "artifacts", {"artifacts": {"key": {"any_": ["mlflow"]}}})
        check_the_link_ranks_the_candidates(browser, re.search(r"\((.+)\)", link["data"])[1])

        scheduled = {
            "flows": {"name": {"any_": ["reevaluate"]}},
            "flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
        }
        night = wait_for(lambda: ask_prefect(api, "flow_runs", scheduled))[0]
        assert (night["state_type"], night["auto_scheduled"]) == ("COMPLETED", True)
        store = open_store()
        assert store.client.search_runs([store.experiment("loans")], "metrics.rows = 100")
        assert httpx.get(f"http://{HOST}:{prefect}/").is_success

        family = up.children(recursive=True)
        assert listening_addresses(family) == {HOST}
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
        assert not psutil.wait_procs(family, 10)[1]
    assert not Path("prefect.toml").exists()


def check_the_link_ranks_the_candidates(browser, link):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(link)
    page.locator('[row-index="0"] [col-id*="brier_discrimination"]').wait_for(timeout=120_000)
    store = open_store()
    winner = store.client.get_run(store.client.get_model_version("loans", "2").run_id)
    first = page.locator('[row-index="0"]')
    assert winner.info.run_name in " ".join(first.all_inner_texts())
    for metric in ("calibration_error", "brier_discrimination", "brier"):
        cell = first.locator(f'[col-id="metrics.`{metric}`"]')
        assert cell.evaluate(IN_SIGHT), metric
        assert float(cell.inner_text()) == pytest.approx(winner.data.metrics[metric], abs=1e-3)


def listening_addresses(processes):
    pids = {process.pid for process in processes}
    return {
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == psutil.CONN_LISTEN
    }
