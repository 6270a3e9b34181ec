import os
import re
import signal
import subprocess
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from calibrant.config import make_config
from calibrant.errors import InputError
from calibrant.evaluation.assessment import METRICS
from calibrant.flows.calibration import calibrate
from calibrant.tracking.model_sources import open_model
from calibrant.tracking.store import open_store
from samples import ROOT, graded, loans, metrics_of
from services import BIN, ONE_CORE, ask_prefect, started, wait_for

FAILING = {"estimator": "estimators.Failing"}


def artifacts_of(run):
    folder = next(Path("mlruns").glob(f"artifacts/*/{run}/artifacts"))
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}


def test_the_job_logs_every_candidate_and_registers_the_winner(project, runs):
    (parent,), children = runs("comparison"), {run.info.run_id: run for run in runs("candidate")}
    assert (parent.info.status, parent.data.tags["winner"]) == ("FINISHED", project["winner"])
    assert project["reason"] in parent.data.tags["mlflow.note.content"]
    assert parent.info.run_name.startswith(f"{project['winner']} wins")
    assert parent.data.metrics["brier"] == project["candidates"][0]["metrics"]["brier"]
    assert parent.inputs.dataset_inputs[0].dataset.digest == parent.data.params["data_digest"]
    assert {"report.html", "config.yaml", "leaderboard.csv"} <= artifacts_of(project["run_id"])

    for candidate in project["candidates"]:
        run, known = children.pop(candidate["run_id"]), candidate["metrics"].items()
        assert run.info.run_name == candidate["name"]
        assert run.data.metrics.items() >= {(k, v) for k, v in known if v is not None}
        assert {"reliability.png", "test_histogram.csv"} <= artifacts_of(candidate["run_id"])
        assert open_model(f"runs:/{candidate['run_id']}/model").name == candidate["name"]
    assert not children

    winner = project["candidates"][0]
    for name in METRICS:
        assert winner["metrics"].keys() >= {name, f"{name}_low", f"test_{name}_high"}
    explained = {"beeswarm.png", "force.html", "borderline_waterfall.png", "borderline_lime.png"}
    assert {f"explanations/{name}" for name in explained} <= artifacts_of(winner["run_id"])
    version = open_store().client.get_model_version_by_alias("loans", "champion")
    assert version.run_id == winner["run_id"] and "Trained on 3,000 rows" in version.description


def test_prefect_shows_the_method_and_the_leaderboard(project, prefect):
    artifacts = ask_prefect(prefect, "artifacts")
    link = next(each for each in artifacts if project["mlflow_url"] in each["data"])
    flow = {"flow_runs": {"id": {"any_": [link["flow_run_id"]]}}}
    assert any(
        project["reason"] in each["data"] for each in ask_prefect(prefect, "artifacts", flow)
    )
    tasks = {task["name"]: task for task in ask_prefect(prefect, "task_runs", flow)}
    names = {task["id"]: name for name, task in tasks.items()}
    edges, stage_of = set(), {}
    for name, task in tasks.items():
        for argument, sources in task["task_inputs"].items():
            if argument == "__parents__":
                stage_of[name] = names[sources[0]["id"]]
            else:
                edges |= {(names[source["id"]], name) for source in sources}
    winner = project["winner"]
    method = ["train", "calibrate", "choose the winner"]
    ways = [
        [*method, "explain", "report", "give an alias"],
        ["choose the winner", "draw and log", "register"],
        ["choose the winner", "compare with the champion"],
        ["train tree, fold 5", "gather the fits of tree", "calibrate and evaluate tree+platt"],
        [f"calibrate and evaluate {winner}", f"explain {winner}"],
        [f"explain {winner}", f"draw the explanations of {winner}"],
        [f"draw {winner}", f"log {winner}", f"log the explanations of {winner}"],
    ]
    assert {edge for way in ways for edge in pairwise(way)} - edges == set()
    assert tasks.keys() - stage_of.keys() == {*ways[0], *ways[1], *ways[2]}, (
        "only the stages show at first"
    )
    assert stage_of["train tree, fold 5"] == "train"
    (run,) = ask_prefect(prefect, "flow_runs", flow)
    assert re.fullmatch(rf"loans [\d-]{{10}} {re.escape(winner)} wins", run["name"])


def test_a_rerun_reuses_fits_only_for_the_same_data_and_settings(calibrant, project, write_config):
    def rerun(*flags):
        done = calibrant("run", "--set", "models=[tree]", *flags, "--json")
        assert done.json["alias"] == "challenger"
        return "Reused the finished fit" in done.err, metrics_of(done.json)

    write_config()
    first = rerun()
    assert rerun() == (True, first[1]) and not first[0]
    assert not rerun("--set", "models.tree.max_depth=3")[0]
    write_config(frame=loans().assign(age=lambda rows: rows["age"].mask(rows.index == 0, 99)))
    assert not rerun()[0]
    assert rerun("--set", "compute={cache_mb: 0, threads: 1}")[1] == rerun()[1]


def test_models_that_share_an_estimator_do_not_share_a_fit(calibrant, project, write_config):
    write_config({"models": ["logistic", "spline"], "calibrators": "raw", "compute.threads": 1})
    done = calibrant("run", "--json")
    assert "Reused" not in done.err
    assert len({each["metrics"]["brier"] for each in done.json["candidates"]}) == 2


def test_the_cache_keeps_within_its_limit(calibrant, project, write_config):
    models = {"forest": {"min_samples_leaf": 1}, "logistic": {}}
    write_config({"models": models, "compute": {"cache_mb": 1, "threads": 1}})
    assert calibrant("run").code == 0
    kept = sum(path.stat().st_size for path in Path(".calibrant/cache").rglob("*.pkl"))
    assert 0 < kept <= 2**20


def test_one_model_that_fails_does_not_sink_the_others(calibrant, project, write_config, runs):
    write_config({"models": {"logistic": {}, "broken": FAILING}})
    found = calibrant("run", "--json").json
    assert found["winner"] == "logistic+platt"
    assert found["failures"] == {"broken": "FloatingPointError: it diverged"}
    assert "broken failed and was left out" in found["warnings"][0]
    assert [run.info.status for run in runs("failure")] == ["FAILED"]


def test_a_failed_explanation_is_only_a_warning(calibrant, project, write_config):
    models = {"shy": {"estimator": "estimators.Unexplainable"}}
    write_config({"models": models, "explain": {"candidates": "winner", "background_rows": 1000}})
    found = calibrant("run", "--json").json
    assert found["warnings"] == ["shy+platt was not explained. MemoryError: too many rows"]
    assert open_model("loans@challenger").name == "shy+platt"


def test_a_failed_run_has_its_cause_in_prefect_and_mlflow(project, write_config, runs):
    write_config({"models": {"broken": FAILING}})
    state = calibrate("calibrant.yaml", return_state=True)
    assert state.is_failed() and "it diverged" in state.message
    with pytest.raises(InputError):
        state.result()
    failed = runs("comparison")[-1]
    assert failed.info.status == "FAILED" and "it diverged" in failed.data.tags["error"]
    assert open_model("loans").name == project["winner"]


def test_many_classes_go_all_the_way_through(calibrant, project, write_config):
    settings = {
        "name": "grades",
        "models": "logistic",
        "explain": {"rows": 20, "lime": {"rows": 1}},
    }
    write_config(settings, graded())
    shown = calibrant("run").out
    assert "Probabilities of 3 classes" in shown
    assert max(len(line) for line in shown.split("Report")[0].splitlines()) <= 80
    calibrant("predict", "loans.csv", "--model", "grades", "--output", "out.csv", "--explain")
    assert Path("out.csv").read_text().startswith("id,probability_a,probability_b,probability_c,")
    graded(400, seed=1).to_csv("night.csv", index=False)
    assert calibrant("monitor", "night.csv", "--model", "grades", "--json").json["status"] == "ok"


def test_the_example_of_own_models_runs(project):
    config = make_config(ROOT / "configs/models.yaml", {"calibrators": "beta", "split.folds": 2})
    summary = calibrate(config)
    assert {each["name"] for each in summary["candidates"]} == {f"{m}+beta" for m in config.models}
    assert not summary["failures"]


@pytest.mark.xdist_group("killed")
def test_after_a_kill_a_rerun_resumes_and_closes_the_open_run(
    calibrant, project, write_config, runs, tmp_path, monkeypatch
):
    models = {"tree": {}, "fatal": {"estimator": "estimators.Fatal"}}
    write_config({"models": models, "compute.threads": 1})
    (tmp_path / "fuse").touch()
    with monkeypatch.context() as child:
        child.setenv("FATAL_FUSE", str(tmp_path / "fuse"))
        child.setenv("PYTHONPATH", str(ROOT / "tests"))
        assert (
            subprocess.run([BIN / "calibrant", "run"], env=os.environ | ONE_CORE).returncode == -9
        )
    assert runs("comparison")[-1].info.status == "RUNNING"
    assert open_model("loans").name == project["winner"]

    resumed = calibrant("run", "--json")
    assert "Reused the finished fit of tree" in resumed.err and "Trained fatal" in resumed.err
    assert [run.info.status for run in runs("comparison")] == ["FINISHED", "KILLED", "FINISHED"]
    afresh = calibrant("run", "--set", "compute={cache_mb: 0, threads: 3}", "--json")
    assert metrics_of(resumed.json) == metrics_of(afresh.json)


@pytest.mark.xdist_group("interrupted")
def test_ctrl_c_ends_a_long_fit_at_once_and_leaves_no_process(project, write_config, runs):
    write_config({"models": {"endless": {"estimator": "estimators.Endless"}}})
    environment = os.environ | ONE_CORE | {"PYTHONPATH": str(ROOT / "tests")}
    with started([BIN / "calibrant", "run"], log := Path("log"), env=environment) as job:
        wait_for(Path("fitting").exists)
        family = job.children(recursive=True)
        job.send_signal(signal.SIGINT)
        assert job.wait(120) == 130
    assert not psutil.wait_procs(family, 60)[1]
    assert runs("comparison")[-1].info.status == "KILLED"
    assert log.read_text().splitlines()[-1].endswith("from loans.csv"), "no noise on the way out"


def test_a_winner_that_its_report_warns_against_gets_no_alias(calibrant, prefect, write_config):
    write_config({"models": "tree", "calibrators": "raw", "name": "loans"})
    said = " ".join(calibrant("run").out.split())
    assert "neither champion nor challenger, since it is miscalibrated" in said
    assert said.index("tree+raw is miscalibrated") < said.index("is version 1")
    assert "champion" in calibrant("predict", "loans.csv", "--model=loans", "--total").refusal
    assert "calibrant promote loans 1" in said and calibrant("promote", "loans", "1").code == 0
