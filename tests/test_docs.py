"""Each example in the manual runs, and prints what the manual shows."""

import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from benchmarks.customers import Book
from calibrant.config import make_config
from samples import QUICK, ROOT, loans, served

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SAYS = {
    "inspect": r"income number .* region category",
    "init": r"calibrant\.yaml",
    "run": r"logistic\+platt is version \d of loans",
    "predict": r"20 rows",
    "explain": r"income .* LIME is",
    "export": r"region string a category .* not anonymity",
    "audit": r"Probabilities of 'yes' .* p_old .* p_new",
    "monitor": r"\d+ rows|Batch Version Status",
    "status": r"loans",
    "promote": r"champion of loans is version \d",
    "rollback": r"champion of loans is version 1",
}
"""What each command must print, given the files below, where the page shows no output."""
FIGURE = r"(-?\d+(?:[.,]\d+)*)"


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
    Book().table(0).to_csv("churn.csv", index=False)
    p = served().predict_proba(night)[:, 1]
    night.assign(p_old=p, p_new=p**0.5).to_csv("scored.csv", index=False)


def examples(page):
    """Each example's language and code, and the ``text`` block right after it, if there is one."""
    lines = r"((?:(?!```).*\n)*)```"
    return re.findall(rf"^```(sh|python)\n{lines}(?:\n\n```text\n{lines})?", page.read_text(), re.M)


def shows(piece, printed):
    """Whether the words occur as they are, and each figure to a tenth or to its last digit."""
    parts = re.split(FIGURE, " ".join(piece.split()))
    pattern = FIGURE.join(map(re.escape, parts[::2]))
    return any(
        all(map(is_near, parts[1::2], found.groups()))
        for found in re.finditer(f"(?={pattern})", " ".join(printed.split()))
    )


def is_near(shown, printed):
    last_digit = 1.5 / 10 ** len(shown.partition(".")[2]) if "." in shown else 0
    shown, printed = (float(each.replace(",", "")) for each in (shown, printed))
    return printed == pytest.approx(shown, rel=0.1, abs=last_digit)


def run_command(line, calibrant, shown):
    program, command, *arguments = shlex.split(line, comments=True)
    quick = [f"--set={key}={value}" for key, value in QUICK.items() if command == "run"]
    done = calibrant(command, *arguments, *quick)
    if shown.startswith("Error: "):
        return done.refusal
    assert program == "calibrant" and done.code in (0, 3), (line, done.err)
    assert shown or re.search(SAYS[command], " ".join(done.out.split())), (line, done.out)
    for flag, path in pairwise(arguments):
        if flag == "--output" and path.endswith(".csv"):
            assert pd.read_csv(path)["probability_yes"].between(0, 1).sum() == 20
        if flag == "--report":
            assert "<h1>" in Path(path).read_text()
    return done.out


@pytest.mark.parametrize("name", sorted(set(having("sh", "python")) - {"running.md"}))
def test_the_examples_print_what_the_page_shows(name, calibrant, project, capsys, request):
    """They run in order. Those in ``console`` blocks start servers, and have tests of their own."""
    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))  # One of them sets it for good.
    write_the_files_that_the_docs_name()
    names = {}
    for language, code, shown in examples(PAGES[name]):
        if language == "sh":
            printed = "".join(run_command(line, calibrant, shown) for line in code.splitlines())
        else:
            exec(code, names)
            printed = capsys.readouterr().out
            assert shown or not printed, f"{name} does not show this output:\n{printed}"
        for piece in re.split("…|\n", shown):  # An ellipsis stands for what is left out.
            assert shows(piece, printed), f"{piece!r} is not in:\n{printed}"


def test_output_that_differs_from_a_pages_is_noticed():
    printed = "a+raw is version 1. It is off by  4.31 points in 1,200 rows."
    assert shows("off by 4.2 points in 1,200 rows", printed) and shows("version 1.", printed)
    for wrong in ("off by 2.3 points", "version 2.", "off by 4.3 percent", "b+raw"):
        assert not shows(wrong, printed)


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
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", each.replace(" ", "-")) for each in headings]
