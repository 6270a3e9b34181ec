import html
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant import load, predict
from samples import loans
from services import BIN

ROWS = loans(50, seed=1).assign(id=[f"{number:03}" for number in range(50)])
PREDICT = ["predict", "new.csv", "--model", "loans", "--output", "out.csv"]


@pytest.fixture(autouse=True)
def new_rows(project):
    ROWS.drop(columns="default").to_csv("new.csv", index=False)


def test_a_new_process_gives_the_champions_probabilities_and_its_threshold():
    subprocess.run([BIN / "calibrant", *PREDICT], check=True)
    scores = pd.read_csv("out.csv", dtype={"id": str})
    assert list(scores) == ["id", "probability_no", "probability_yes", "prediction"]
    assert scores["id"].tolist() == ROWS["id"].tolist()
    assert np.allclose(scores.iloc[:, 1:3], load("loans").predict_proba(ROWS), atol=1e-12)
    assert (scores["prediction"] == "yes").equals(scores["probability_yes"] >= 0.25)


def test_explanations_add_up_and_come_in_words(calibrant):
    assert calibrant(*PREDICT, "--explain").code == 0
    scores = pd.read_csv("out.csv")
    parts = scores.filter(like="shap_")
    assert list(parts) == ["shap_base", "shap_income", "shap_age", "shap_region", "shap_owner"]
    assert np.allclose(parts.sum(axis=1), scores["probability_yes"], atol=1e-9)
    assert scores["reason_1"].str.fullmatch(r"\w+ is .+, which (raises|lowers) .+ points").all()


def test_a_bad_row_in_a_late_batch_leaves_the_old_output(calibrant, monkeypatch):
    monkeypatch.setattr("calibrant.data.delimited.BATCH_CELLS", 50)
    ROWS.assign(age=[*[40] * 49, "forty"]).to_csv("new.csv", index=False)
    Path("out.csv").write_text("old")
    assert "row 50: column 'age' has 'forty'" in calibrant(*PREDICT).refusal
    assert Path("out.csv").read_text() == "old"


def test_new_categories_are_counted(calibrant):
    ROWS.assign(region=["mars", *ROWS["region"][1:]]).to_csv("new.csv", index=False)
    assert calibrant(*PREDICT, "--json").json["unknown_categories"] == {"region": 1}


def test_one_row_is_explained_both_ways_with_plots(calibrant):
    explain = ["explain", "new.csv", "--model", "loans", "--row"]
    found = calibrant(*explain, 3, "--json").json
    assert found["probability"] == pytest.approx(load("loans").predict_proba(ROWS)[2, 1])
    shap = found["shap"]
    assert shap["base"] + sum(shap["values"].values()) == pytest.approx(found["probability"])
    assert len(found["lime"]["rules"]) == 4
    assert Path(found["report"]).read_text().count("<figure>") == 2
    assert "LIME is reliable" in calibrant(*explain, 3).out
    assert "no row 51" in calibrant(*explain, 51).refusal


def test_what_was_read_otherwise_than_written_is_noted_by_both_commands(calibrant):
    Path("new.csv").write_text("Loans\n" + ROWS.to_csv(index=False))
    for command in (PREDICT, ["explain", "new.csv", "--model", "loans", "--row", 1]):
        (title,) = calibrant(*command, "--json").json["notes"]
        assert "title row" in title


def test_a_row_gets_its_reasons_what_ifs_set_and_flags_in_json_on_screen_and_on_its_page(calibrant):
    ROWS.assign(income=40, age=17, region="south").to_csv("new.csv", index=False)
    explain = ["explain", "new.csv", "--model=loans", "--row=2", "--what-if", "--reasons=adverse"]
    assert "explain.mutable" in calibrant(*explain).refusal
    explain += ["--coverage=0.9", "--set=explain={mutable: [income], reason_codes: {age: A1}}"]
    found = calibrant(*explain, "--json").json
    best = found["what_if"][0]
    assert list(best["changes"]) == ["income"] and best["probability"] < 0.25
    assert (found["prediction"], found["prediction_set"]) == ("yes", ["yes"])
    assert "A1" in found["reason_codes"] and len(found["reason_codes"]) == len(found["reasons"])
    page = html.unescape(Path(found["report"]).read_text())
    for text in (page, " ".join(calibrant(*explain).out.split())):
        for sentence in (best["text"], *found["unusual"], *found["reasons"], "holds only 'yes'"):
            assert sentence in text
        assert "predicts 'yes', since that reaches your threshold of 25%" in text
    assert found["unusual"][0].startswith("age is 17, outside")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_predict_writes_what_python_gives_in_every_batch(calibrant, monkeypatch, suffix):
    monkeypatch.setattr("calibrant.data.delimited.BATCH_CELLS", 50)
    rows = ROWS.assign(region=[*ROWS["region"][:-1], "mars"])
    rows.to_csv("new.csv", index=False)
    flags = ["--reasons=adverse", "--coverage=0.9", "--unusual", "--what-if"]
    done = calibrant(*PREDICT[:-1], f"out.{suffix}", *flags, "--set=explain.mutable=income")
    assert done.code == 0, done.err
    asked = {"reasons": "adverse", "coverage": 0.9, "unusual": True, "what_if": True}
    expected = predict(load("loans"), rows, **asked, mutable="income")
    if suffix == "jsonl":
        written = pd.read_json("out.jsonl", lines=True)
    else:
        written = getattr(pd, f"read_{suffix}")(f"out.{suffix}").fillna("")
        for name in ("prediction_set", "unusual"):
            written[name] = written[name].map(json.loads)
    assert list(written) == ["id", *expected]
    for name in ("prediction_set", "unusual", "reason_1", "reason_4", "what_if_text"):
        assert written[name].tolist() == expected[name].tolist()


def test_a_row_that_nothing_counts_against_is_told_so(calibrant):
    ROWS.assign(income=80, age=70, region="north", owner="yes").to_csv("new.csv", index=False)
    said = calibrant("explain", "new.csv", "--model=loans", "--row=1", "--reasons=adverse").out
    assert "No column raises the risk enough to be a reason." in said
