import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

from calibrant.config import make_config
from samples import QUICK, ROOT, loans, served

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SAYS = {
    "inspect": r"income number .* region category",
    "init": r"calibrant\.yaml",
    "run": r"logistic\+platt is version \d of loans",
    "predict": r"20 rows",
    "explain": r"income .* LIME is",
    "export": r"region string a category .* no training rows",
    "audit": r"Probabilities of 'yes' .* p_old .* p_new",
    "monitor": r"\d+ rows|Batch Version Status",
    "promote": r"champion of loans is version \d",
    "rollback": r"champion of loans is version 1",
}
"""What each command must print, given the files below."""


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


def check_shown_output(name, language, printed):
    """A ``text`` block right after an example is its output, but for figures and what … hides."""
    pattern = rf"^```{language}\n(?:(?!```).*\n)*```\n\n```text\n((?:(?!```).*\n)*)```"
    shown = "".join(re.findall(pattern, PAGES[name].read_text(), re.MULTILINE))
    for piece in re.split("…|\n", shown):
        assert without_figures(piece) in without_figures(printed)


def without_figures(text):
    return re.sub(r"-?\d[\d.,]*", "0", " ".join(text.split()))


@pytest.mark.parametrize("name", having("sh"))
def test_the_commands_do_what_the_page_says(name, calibrant, project):
    """Those in ``console`` blocks start servers or install, and have tests of their own."""
    write_the_files_that_the_docs_name()
    quick, printed = [f"--set={key}={value}" for key, value in QUICK.items()], ""
    for line in "".join(blocks(PAGES[name], "sh")).splitlines():
        program, command, *arguments = shlex.split(line, comments=True)
        done = calibrant(command, *arguments, *quick * (command == "run"))
        assert program == "calibrant" and done.code in (0, 3), (line, done.err)
        assert re.search(SAYS[command], " ".join(done.out.split())), (line, done.out)
        for flag, path in pairwise(arguments):
            if flag == "--output" and path.endswith(".csv"):
                assert pd.read_csv(path)["probability_yes"].between(0, 1).sum() == 20
            if flag == "--report":
                assert "<h1>" in Path(path).read_text()
        printed += done.out
    check_shown_output(name, "sh", printed)


@pytest.mark.parametrize("name", sorted(set(having("python")) - {"running.md"}))
def test_the_examples_print_what_the_page_shows(name, project, capsys):
    write_the_files_that_the_docs_name()
    exec("".join(blocks(PAGES[name], "python")), {})
    printed = capsys.readouterr().out
    assert printed
    check_shown_output(name, "python", printed)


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
