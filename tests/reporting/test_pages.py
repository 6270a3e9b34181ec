import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import samples
from calibrant.evaluation.study import explain_case
from calibrant.reporting.explanations import force_data
from calibrant.reporting.pages import force_page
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


SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("svg text")].map(
    text => parseFloat(getComputedStyle(text).fontSize) * Math.hypot(
        text.getScreenCTM().a, text.getScreenCTM().b)))"""
SCROLLING = """[document.documentElement, ...document.querySelectorAll(".wide")].filter(
    box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText.slice(0, 60))"""


def opened(browser, report, showing="body"):
    """A page that has proved to load whole, with no error and no request."""
    page, errors, requests = watched_page(browser)
    page.goto(address := Path(report).resolve().as_uri())
    page.wait_for_selector(showing)
    page.wait_for_load_state("networkidle")
    assert (errors, [url for url in requests if not url.startswith("data:")]) == ([], [address])
    assert page.evaluate("!window.ran")
    return page


def text_of(browser, report, showing="body"):
    """A page's whole text, once it has proved legible on a phone, in MLflow and on a desk."""
    page = opened(browser, report, showing)
    page.evaluate("unfoldAll()")
    for width in (390, 514, 1280):
        page.set_viewport_size({"width": width, "height": 844})
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        assert page.evaluate(SCROLLING) == [], width
        assert 10 <= page.evaluate(SMALLEST_TEXT) < 20, width
    assert page.locator(".listed").count() == 0, "on a desk, every table is a table"
    return page.inner_text("body")


def test_the_first_screen_of_a_phone_says_which_model_how_far_and_what_to_do(project, browser):
    page = opened(browser, project["report"])
    page.set_viewport_size({"width": 390, "height": 844})
    answers = page.locator(".answers")
    assert project["winner"] in page.inner_text("h1")
    assert answers.locator("h2").all_inner_texts() == [
        "Which model",
        "How far to trust it",
        "What to do",
    ]
    assert answers.bounding_box()["y"] + answers.bounding_box()["height"] < 844
    assert set(project["winner"].split("+")) <= set(answers.locator("dfn").all_inner_texts())
    terms = page.locator("dfn").all_text_contents()
    assert sorted(terms) == ["Log odds", "logistic", "platt", "raw", "tree"]


def test_the_contents_unfold_their_sections(project, browser):
    page = opened(browser, project["report"])
    assert page.locator("nav a").all_inner_texts() == page.locator("summary h2").all_inner_texts()
    assert "on average." not in page.locator("details", has_text="Single rows").inner_text()
    page.click("nav >> text=Single rows explained")
    rows = page.locator("details", has_text="Single rows")
    assert 0 <= rows.bounding_box()["y"] + 1 < 100
    assert re.search(r"Its probability of “yes” is [\d.]+%, against", rows.inner_text())
    assert "income" in rows.locator("li").first.inner_text()


def test_the_report_is_legible_at_any_width_and_explains_each_figure(project, browser):
    text = text_of(browser, project["report"])
    sections = ["Leaderboard", "Before and after", "Subgroups", "Decisions", "Why", "The data"]
    assert sorted(sections, key=lambda heading: text.rindex(f"\n{heading}")) == sections
    page = Path(project["report"]).read_text()
    assert page.count("<figure>") == page.count("<figcaption>") > 12


def test_a_force_plots_axis_shows_only_probabilities(browser):
    model = samples.model()
    rows = model.reference.values
    extremes = rows[model.probabilities(rows)[:, 1].argsort()[[0, -1]]]
    cases = [explain_case(model, row, "row", "Row", samples.config_for()) for row in extremes]
    Path("force.html").write_text(force_page([("Row", force_data(each)) for each in cases]))
    page = opened(browser, "force.html", ".tick:visible")
    shown = [*map(float, page.locator(".tick:visible").all_text_contents())]
    assert 0 <= min(shown) < max(shown) <= 100
    assert len(shown) < page.locator(".tick").count()
    assert round(100 * cases[0].base, 1) in shown


def test_every_figure_of_the_report_is_also_stored_as_svg(project):
    runs = project["run_id"], project["candidates"][0]["run_id"]
    pictures = [png for run in runs for png in Path("mlruns/artifacts").glob(f"*/{run}/**/*.png")]
    assert len(pictures) > 12
    for png in pictures:
        drawing = ElementTree.parse(png.with_suffix(".svg"))
        assert drawing.findall(".//{http://www.w3.org/2000/svg}text"), png


@pytest.mark.xdist_group("text")
def test_users_text_stays_text_everywhere(calibrant, project, write_config, browser):
    settings = {"data.target": NAMES["default"], "evaluation.subgroups": "=1+1", "name": "Vay 贷款"}
    explain = {"candidates": "winner", "rows": 20, "lime": {"rows": 1}}
    write_config(settings | {"explain": explain}, odd(loans()))
    summary = calibrant("run", "--json").json
    text = text_of(browser, summary["report"])
    assert all(each in text for each in (*NAMES.values(), *VALUES.values(), "<b>$_$"))
    force = next(Path("mlruns/artifacts").glob("Vay*/**/force.html"))
    assert shortened(SCRIPT, 28) in opened(browser, force, "svg >> text=script").inner_text("body")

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
