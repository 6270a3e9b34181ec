from pathlib import Path

import pandas as pd
import pytest

from calibrant.reporting.style import colours_of, plain, shortened
from calibrant.reporting.text import escaped
from samples import loans
from services import watched_page

SCRIPT = "<script>window.ran = 1</script>"
NAMES = {"income": SCRIPT, "age": "$x^$ tuổi/年龄", "region": "=1+1", "default": 'a "b" c\'s'}
VALUES = {"south": f"</td>{SCRIPT}", "east": "$\\frac$", "west": "=2+2", "north": "北京"}


def odd(frame):
    outcomes = frame["default"].map({"yes": "<b>$_$", "no": "@ok"})
    return frame.replace(VALUES).assign(default=outcomes).rename(columns=NAMES)


def text_of(browser, report, showing="body"):
    """A page's text, once it has proved to load whole, with no error and no request."""
    page, errors, requests = watched_page(browser)
    page.goto(address := Path(report).resolve().as_uri())
    page.wait_for_selector(showing)
    assert (errors, [url for url in requests if not url.startswith("data:")]) == ([], [address])
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth && !window.ran")
    return page.inner_text("body")


def test_the_report_opens_with_the_verdict_and_explains_each_figure(project, browser):
    text = text_of(browser, project["report"])
    assert text.index(f"Use {project['winner']}") < text.index("What to watch") < 1200
    sections = ["Leaderboard", "Before and after", "Subgroups", "Decisions", "Why", "The data"]
    assert sorted(sections, key=lambda heading: text.index(f"\n{heading}")) == sections
    page = Path(project["report"]).read_text()
    assert page.count("<img") == page.count("<figcaption>") > 12


@pytest.mark.xdist_group("text")
def test_users_text_stays_text_everywhere(calibrant, project, write_config, browser):
    settings = {"data.target": NAMES["default"], "evaluation.subgroups": "=1+1", "name": "Vay 贷款"}
    explain = {"candidates": "winner", "rows": 20, "lime": {"rows": 1}}
    write_config(settings | {"explain": explain}, odd(loans()))
    summary = calibrant("run", "--json").json
    text = text_of(browser, summary["report"])
    assert all(each in text for each in (*NAMES.values(), *VALUES.values(), "<b>$_$"))
    force = next(Path("mlruns/artifacts").glob("Vay*/**/force.html"))
    assert shortened(SCRIPT, 28) in text_of(browser, force, showing="svg >> text=script")

    rows, model = loans(600, seed=1), ["--model", "Vay 贷款"]
    odd(rows.assign(income=rows["income"] - 20)).to_csv("new.csv", index=False)
    for command in (["monitor"], ["explain", "--row", 1]):
        report = calibrant(*command, "new.csv", *model, "--json").json["report"]
        assert SCRIPT in text_of(browser, report)

    calibrant("predict", "new.csv", *model, "--output", "out.csv", "--explain")
    for table in [Path("out.csv"), *Path("mlruns/artifacts").glob("Vay*/**/*.csv")]:
        cells = pd.read_csv(table, dtype=str, header=None).stack().dropna()
        assert not cells.str.match("[=@]").any(), table


def test_markdown_and_labels_show_text_as_it_is():
    assert escaped("<b>a|b</b> [x](y) $z$ a_b") == r"&lt;b>a\|b&lt;/b> \[x\](y) \$z\$ a_b"
    assert plain("$5 to $10") == r"\$5 to \$10"
    assert plain("a" * 40 + "z", 10) == "aaa…aaz"
    assert len(plain("W" * 40)) < len(plain("a" * 40)) < len(plain("i" * 40)) == 40


def test_a_model_keeps_its_colour_in_any_company():
    alone, among = colours_of(["svm"]), colours_of(["mine", "svm", "tree"])
    assert alone["svm"] == among["svm"]
    assert len({among[base] for base in ("mine", "svm", "tree")}) == 3
