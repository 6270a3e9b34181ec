import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from calibrant.config import make_config
from samples import QUICK, ROOT, loans, served
from services import ask_prefect

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def having(*languages):
    return [name for name, page in PAGES.items() if any(blocks(page, each) for each in languages)]


def write_the_files_that_the_docs_name():
    Path("incoming").mkdir()
    loans(20, seed=1).drop(columns="default").to_csv("new.csv", index=False)
    night = loans(1000, seed=2, odds=4)
    night.drop(columns="default").to_csv("incoming/monday.csv", index=False)
    night[["id", "default"]].to_csv("repaid.csv", index=False)
    loans(2000, seed=3).to_csv("last-year.csv", index=False)
    p = served().predict_proba(night)[:, 1]
    night.assign(p_old=p, p_new=p**0.5).to_csv("scored.csv", index=False)


@pytest.mark.parametrize("name", having("sh"))
def test_the_commands_run(name, calibrant, project):
    """Those in ``console`` blocks start servers or install, and have tests of their own."""
    write_the_files_that_the_docs_name()
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    for line in "".join(blocks(PAGES[name], "sh")).splitlines():
        program, command, *arguments = shlex.split(line, comments=True)
        done = calibrant(command, *arguments, *quick * (command == "run"))
        assert program == "calibrant" and done.code in (0, 3), (line, done.err)


@pytest.mark.parametrize("name", sorted(set(having("python")) - {"running.md"}))
def test_the_examples_run(name, project, capsys):
    write_the_files_that_the_docs_name()
    exec("".join(blocks(PAGES[name], "python")), {})
    assert capsys.readouterr().out


def test_the_example_deploys_both_flows_to_a_work_pool(prefect):
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate

    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name="models", type="process"))
    exec(*blocks(PAGES["running.md"], "python"), {})
    assert {
        (each["entrypoint"], each["work_pool_name"]) for each in ask_prefect(prefect, "deployments")
    } == {
        ("calibrant.flows.calibration.calibrate", "models"),
        ("calibrant.flows.reevaluation.reevaluate", "models"),
    }


@pytest.mark.parametrize("name", having("yaml"))
def test_the_configs_are_valid(name):
    for block in blocks(PAGES[name], "yaml"):
        Path("config.yaml").write_text(block)
        assert make_config("config.yaml") != make_config()


def test_the_config_reference_is_that_of_the_code():
    made = subprocess.check_output([sys.executable, ROOT / "docs/make_config.py"], text=True)
    assert made == PAGES["config.md"].read_text(), "run `make docs`"
    assert "None" not in made


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[name].read_text()):
        target = PAGES[name].parent / (path or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().replace("'", ""), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
