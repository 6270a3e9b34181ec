import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pandas as pd
import pytest

from calibrant.flows.reevaluation import reevaluate
from calibrant.monitoring import messages
from calibrant.reporting.style import RAISES
from calibrant.tracking import nights, registry
from calibrant.tracking.model_sources import open_model
from calibrant.tracking.store import open_store
from samples import loans
from services import wait_for, webhook_server


@pytest.fixture
def monitor(calibrant, project):
    Path("incoming").mkdir()

    def run(*flags, source="incoming", **arrivals):
        for name, frame in arrivals.items():
            frame.to_csv(f"incoming/{name}.csv", index=False)
        return calibrant("monitor", source, "--model", "loans", *flags, "--json")

    return run


def purge(store, run_id):
    """Do to a run what `mlflow gc` does."""
    store.client.delete_run(run_id)
    store.client._tracking_client.store._hard_delete_run(run_id)


def test_missed_nights_are_caught_up_and_nothing_counts_twice(monitor, runs):
    first = monitor(monday=loans(300, seed=1), tuesday=loans(300, seed=2))
    assert (first.code, first.json["status"], first.json["metrics"]["rows"]) == (0, "ok", 600)
    assert monitor().json["status"] == "no_new_data"

    nights = runs("night")
    assert [night.data.tags["status"] for night in nights] == ["ok", "no_new_data"]
    assert re.fullmatch(r"no new data \d{4}-\d\d-\d\d loans", nights[1].info.run_name)
    assert nights[0].data.metrics["brier"] == first.json["metrics"]["brier"]
    assert len(runs("rescored")) == len(first.json["candidates"]) == 4
    timeline = next(Path("mlruns").glob(f"**/{nights[-1].info.run_id}/**/timeline.csv"))
    assert pd.read_csv(timeline)["rows"].tolist() == [600, 0]


def test_an_alert_reaches_people_and_leaves_a_challenger(monitor, prefect, monkeypatch):
    rows = loans(1500, seed=1, odds=4)
    assert monitor(monday=rows.drop(columns="default")).json["status"] == "ok"
    rows[["id", "default"]].to_csv("repaid.csv", index=False)
    with webhook_server(200) as (address, received):
        monkeypatch.setenv("CALIBRANT_WEBHOOK_URL", address)
        done = monitor("--outcomes", "repaid.csv")

    assert (done.code, done.json["advice"][0].split(":")[0]) == (3, "Recalibrate")
    assert done.json["advice"][0] in received[0]["text"]
    assert registry.aliases(open_store(), "loans") == {"champion": "1", "challenger": "2"}
    stored = (path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert not any(address.encode() in content for content in stored)
    run = open_store().client.get_run(done.json["run_id"])
    assert run.info.run_name.startswith("ALERT ") and run.data.tags["mlflow.runColor"] == RAISES
    named = {"flow_runs": {"name": {"any_": [f"🔴 {run.info.run_name}"]}}}
    assert httpx.post(f"{prefect}/flow_runs/filter", json=named).json()
    card = httpx.post(f"{prefect}/artifacts/filter", json=named).text
    assert f"{run.info.run_id}/artifacts/report.html" in card and done.json["mlflow_url"] in card
    alerts = {"filter": {"event": {"name": ["calibrant.alert"]}}}
    wait_for(
        lambda: done.json["run_id"] in httpx.post(f"{prefect}/events/filter", json=alerts).text
    )


def test_automatic_promotion_mends_the_model(monitor, project):
    automatic = ("--set", "monitor.promotion=automatic")
    assert monitor(*automatic, monday=loans(1500, seed=1, odds=4)).json["challenger"]["built"]
    assert monitor(*automatic, tuesday=loans(1000, seed=2, odds=4)).json["challenger"]["promoted"]
    after = monitor(*automatic, wednesday=loans(1000, seed=3, odds=4)).json
    assert (after["status"], after["model_version"]) == ("ok", "2")
    assert open_model("loans").name == "logistic+platt"


def test_new_rows_can_come_from_a_query(monitor):
    with closing(sqlite3.connect("bank.db")) as connection:
        loans(100, seed=1).to_sql("loans", connection, index=False)
    found = monitor("--set", "monitor.query=SELECT * FROM loans", source="sqlite:///bank.db").json
    assert (found["status"], found["metrics"]["rows"]) == ("ok", 100)


def test_one_broken_file_is_an_alert_and_does_not_block_the_others(monitor):
    Path("incoming/broken.csv").write_text('income,age,region\n1,2,"east')
    found = monitor(monday=loans(100, seed=1)).json
    assert (found["status"], found["metrics"]["rows"]) == ("alert", 100)
    assert "broken.csv" in found["checks"][1]["detail"]


def test_a_replay_shows_each_batch_and_changes_nothing(monitor, runs):
    history = pd.concat([loans(600, seed=1), loans(600, seed=2, odds=4)])
    done = monitor("--replay", 600, "--set", "monitor.promotion=automatic", year=history)
    assert (done.code, [batch["status"] for batch in done.json["batches"]]) == (3, ["ok", "alert"])
    assert (runs("night"), registry.aliases(open_store(), "loans")) == ([], {"champion": "1"})


def test_the_nightly_run_with_nothing_to_watch_is_no_failure(prefect):
    assert reevaluate(return_state=True).is_completed()


def test_a_night_by_hand_has_the_settings_of_the_config_that_watches_its_model(monitor):
    Path("calibrant.yaml").write_text("name: loans\nmonitor: {min_rows: 500, min_outcomes: 500}")
    assert monitor(monday=loans(300, seed=1)).json["status"] == "not_enough_data"


def test_a_message_outlives_a_night_that_is_killed_while_it_posts(monitor, runs, monkeypatch):
    with webhook_server(404, 200, 200, 200) as (address, received):
        monkeypatch.setenv("CALIBRANT_WEBHOOK_URL", address)
        with monkeypatch.context() as dying:
            dying.setattr(messages, "post", None)
            dying.setattr(nights, "report_failure", lambda *_: None)
            with pytest.raises(TypeError):
                monitor(monday=loans(100, seed=1).assign(owner=None))
        assert "The next run tries again" in monitor().json["notes"][-1]
        assert monitor().json["open_alerts"][0]["name"] == "new_blanks"
    assert len(received) == 2 and "New, new_blanks" in received[1]["text"]
    assert runs("night")[0].data.tags["webhook"].startswith("delivered")


def test_people_hear_of_a_source_that_cannot_be_read(monitor, monkeypatch):
    Path("export.csv").write_text('income,age,region\n1,2,"east')
    with webhook_server(200, 200) as (address, received):
        monkeypatch.setenv("CALIBRANT_WEBHOOK_URL", address)
        assert "export.csv" in monitor(source="export.csv").refusal
    assert len(received) == 1 and "export.csv" in received[0]["text"]


def test_the_history_follows_the_model_and_what_is_lost_is_named(
    monitor, project, runs, monkeypatch
):
    store = open_store()
    client, first = store.client, monitor(monday=loans(300, seed=1)).json
    (history,) = runs("history")
    client.rename_experiment(history.info.experiment_id, "renamed")
    purge(store, first["run_id"])
    purge(store, project["run_id"])
    assert monitor(tuesday=loans(200, seed=2)).json["metrics"]["rows"] == 200

    purge(store, history.info.run_id)
    with webhook_server(200) as (address, received):
        monkeypatch.setenv("CALIBRANT_WEBHOOK_URL", address)
        assert "add --restart" in monitor().refusal
    assert "The night failed" in received[0]["text"]
    monkeypatch.delenv("CALIBRANT_WEBHOOK_URL")
    assert monitor("--restart").json["metrics"]["rows"] == 500


def test_a_new_model_of_an_old_name_has_a_new_history_and_needs_no_run(monitor):
    monitor(monday=loans(100, seed=1))
    client = open_store().client
    source = client.get_model_version_download_uri("loans", "1")
    client.delete_registered_model("loans")
    client.create_registered_model("loans")
    client.set_registered_model_alias(
        "loans", "champion", client.create_model_version("loans", source).version
    )
    assert monitor().json["metrics"]["rows"] == 100


def test_a_lost_candidate_is_named_and_the_rest_are_ranked(monitor, project):
    loser = project["candidates"][-1]
    (logged,) = open_store().client.get_run(loser["run_id"]).outputs.model_outputs
    shutil.rmtree(next(Path("mlruns").glob(f"**/{logged.model_id}")))
    night = monitor(monday=loans(300, seed=1)).json
    assert (night["status"], len(night["candidates"])) == ("ok", 3)
    assert any(f"{loser['name']} could not be scored" in note for note in night["notes"])


def test_status_shows_an_alert_and_every_command_of_its_advice_runs(monitor, calibrant):
    monitor(monday=loans(4000, seed=1).query("age < 30").drop(columns="default"))
    done = calibrant("status", "--json")
    (model,) = done.json["models"]
    assert (done.code, model["name"], model["status"], model["champion"]) == (
        3,
        "loans",
        "alert",
        "1",
    )
    assert "needs attention" in Path(done.json["page"]).read_text()
    latest = open_store().client.get_experiment_by_name("loans").tags["mlflow.note.content"]
    assert latest.startswith("Latest night: 🔴 ALERT")
    for command in re.findall("`calibrant (.*?)`", model["next_step"]):
        assert calibrant(*shlex.split(command)).code == 0, command
    after = calibrant("status")
    assert after.code == 0 and "accepted" in after.out


def test_a_typo_in_the_config_is_a_failed_night_of_which_people_hear(
    monitor, calibrant, runs, monkeypatch
):
    Path("calibrant.yaml").write_text("{name: loans, monitor: {path: incoming}}")
    monitor(monday=loans(100, seed=1))
    Path("calibrant.yaml").write_text("{name: loans, monitor: {pth: incoming}}")
    with webhook_server(200) as (address, received):
        monkeypatch.setenv("CALIBRANT_WEBHOOK_URL", address)
        assert reevaluate(return_state=True).is_failed()
    assert "The night failed" in received[0]["text"] and "pth" in received[0]["text"]
    assert runs("night")[-1].data.tags["status"] == "failed"
    assert calibrant("status", "--json").json["models"][0]["status"] == "failed"


def test_a_night_that_is_killed_while_it_is_logged_is_nowhere_called_ok(monitor, calibrant, runs):
    loans(100, seed=1).to_csv("incoming/monday.csv", index=False)
    program = (
        "import os; from calibrant.cli import main; from calibrant.tracking.runs import Run;"
        "Run.log_files = lambda *_: os._exit(9); main()"
    )
    command = [sys.executable, "-c", program, "monitor", "incoming", "--model", "loans"]
    assert subprocess.run(command).returncode == 9
    assert runs("night")[0].info.run_name.startswith("unfinished")
    assert calibrant("status", "--json").json["models"][0]["status"] == "failed"
    assert monitor().json["metrics"]["rows"] == 100


def test_each_nights_metrics_reach_the_teams_own_table(calibrant, project):
    loans(300, seed=4).to_csv("night.csv", index=False)
    output = "--set=monitor.metrics_output=sqlite:///team.db"
    night = calibrant("monitor", "night.csv", "--model=loans", output, "--json").json
    table = pd.read_sql_table("calibrant_metrics", "sqlite:///team.db").set_index("metric")
    assert set(table.index) == set(night["metrics"]) and table.loc["rows", "value"] == 300
    assert set(table["run_id"]) == {night["run_id"]} and set(table["status"]) == {night["status"]}
