import re
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest

from calibrant.servers.processes import HOST, claim_port
from calibrant.tracking.registry import aliases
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
    score = {"path": "night.csv", "output": "sqlite:///bank.db", "table": "scores"}
    write_config({"monitor.path": "night.csv", "monitor.cron": "* * * * *", "score": score})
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
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.context.set_default_timeout(180_000)
        page = go_from_the_bare_address_to_the_candidates(page, f"http://{HOST}:{mlflow}")
        assert page.url.startswith(re.search(r"\((.+)\)", link["data"])[1])
        check_the_winner_leads_and_its_parent_links_back(page)
        promote_in_the_registry(page, "2")
        page.context.close()
        wait_for(lambda: aliases(open_store(), "loans")["champion"] == "2")

        scheduled = {
            "flows": {"name": {"any_": ["reevaluate"]}},
            "flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
        }
        night = wait_for(lambda: ask_prefect(api, "flow_runs", scheduled))[0]
        assert (night["state_type"], night["auto_scheduled"]) == ("COMPLETED", True)
        store = open_store()
        assert store.client.search_runs([store.experiment("loans")], "metrics.rows = 100")
        assert httpx.get(f"http://{HOST}:{prefect}/").is_success

        run[3] = "score/scheduled"
        subprocess.run([*run, *options[2:]], env=fresh_environment(), check=True, timeout=300)
        scores = pd.read_sql_table("scores", "sqlite:///bank.db")
        assert (len(scores), set(scores["model_version"])) == (100, {"2"})

        family = up.children(recursive=True)
        assert listening_addresses(family) == {HOST}
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
        assert not psutil.wait_procs(family, 10)[1]
    assert not Path("prefect.toml").exists()


def go_from_the_bare_address_to_the_candidates(page, address):
    page.goto(address)
    page.get_by_role("link", name="loans", exact=True).click()
    link = page.get_by_role("link", name="Candidates, best first")
    # Once a night has begun, its line comes first, and the UI folds the others away.
    first = page.get_by_role("link", name=re.compile("^(Report|Run|Candidates, best first)$")).first
    assert first.evaluate(IN_SIGHT)
    with page.expect_popup() as opened:
        link.dispatch_event("click")
    return opened.value


def check_the_winner_leads_and_its_parent_links_back(page):
    client, first = open_store().client, page.locator('[row-index="0"]')
    winner = client.get_run(client.get_model_version("loans", "2").run_id)
    name, parent = winner.info.run_name, winner.data.tags["mlflow.parentRunId"]
    for metric in ("calibration_error", "brier"):
        cell = first.locator(f'[col-id="metrics.`{metric}`"]')
        assert cell.evaluate(IN_SIGHT), metric
        assert float(cell.inner_text()) == pytest.approx(winner.data.metrics[metric], abs=1e-3)
    assert name in " ".join(first.all_inner_texts())

    page.get_by_role("button", name=f"{name} wins").click()
    page.get_by_role("menu").get_by_text(" wins").nth(1).wait_for()  # It lists both comparisons.
    page.keyboard.press("Escape")

    page.goto(f"{page.url.partition('?')[0]}/{parent}?workflowType=machine_learning")
    page.get_by_role("heading", name=f"{name} wins").wait_for()
    link = page.get_by_role("link", name="Candidates, best first")
    link.scroll_into_view_if_needed()
    assert link.evaluate(IN_SIGHT), "the description's fade covers it"


def promote_in_the_registry(page, version):
    page.add_locator_handler(page.get_by_role("button", name="Try it now"), lambda it: it.click())
    page.get_by_text("Model registry").click()
    page.locator('a[href*="/models/loans"]').first.click()
    page.get_by_role("row").filter(has_text=f"Version {version}").get_by_role("button").last.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("combobox").fill("champion")
    page.keyboard.press("Enter")
    dialog.get_by_role("button", name="Save aliases").click()
    dialog.wait_for(state="hidden")


def listening_addresses(processes):
    pids = {process.pid for process in processes}
    return {
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == psutil.CONN_LISTEN
    }
