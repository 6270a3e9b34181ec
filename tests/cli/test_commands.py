import subprocess
import sys
from pathlib import Path

import pytest

from calibrant.config import make_config
from samples import graded, loans, served

HEAVY = {"prefect", "mlflow", "shap", "matplotlib"}
SCORED = ["scored.csv", "--target", "default", "--probability", "p"]


@pytest.fixture(autouse=True)
def tables():
    rows = loans(600, seed=1)
    rows.to_csv("loans.csv", index=False)
    p = served().predict_proba(rows)[:, 1]
    rows.assign(p=p, low=p**2).to_csv("scored.csv", index=False)


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "loans.csv"], ["audit", *SCORED]])
def test_light_commands_import_nothing_heavy_and_print_plain_narrow_text(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "calibrant", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "calibrant.cli" in imported and not imported & HEAVY
    assert "\x1b" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_inspect_shows_how_a_file_was_read(calibrant):
    found = calibrant("inspect", "loans.csv", "--target", "default", "--json").json
    columns = {column["name"]: column for column in found["columns"]}
    assert (found["rows"], found["positive"]) == (600, "yes")
    assert [each["kind"] for each in columns.values()][:5] == [
        *("id", "number", "number", "category", "boolean")
    ]
    assert columns["income"]["missing"] == loans(600, seed=1)["income"].isna().sum()
    assert columns["id"]["reason"] == "it looks like an id"


def test_init_writes_a_config_whose_comments_can_be_switched_on(calibrant):
    assert calibrant("init", "loans.csv", "--target", "default").code == 0
    config = Path("calibrant.yaml")
    data = make_config(config).data
    assert (data.path, data.id, data.positive) == ("loans.csv", "id", ["yes"])
    assert "exists already" in calibrant("init").refusal

    first, *lines = config.read_text().splitlines()
    live = (line.replace("# ", "", line.lstrip().startswith("#")) for line in lines)
    config.write_text("\n".join([first, *live]))
    assert make_config(config).data.kinds["region"] == "category"


def test_init_keeps_the_settings_that_it_is_given(calibrant):
    calibrant("init", "loans.csv", "--set", "split.folds=10", "--set", "models=[tree]")
    config = make_config("calibrant.yaml")
    assert (config.split.folds, list(config.models)) == (10, ["tree"])


def test_audit_compares_columns_and_starts_no_store(calibrant):
    found = calibrant("audit", *SCORED, "--probability", "low", "--report", "a.html", "--json").json
    ranks = [(each["name"], each["rank"], each["verdict"]) for each in found["candidates"]]
    assert ranks == [("p", 1, "inconclusive"), ("low", 2, "miscalibrated")]
    assert "p wins, but these rows cannot tell" in Path("a.html").read_text()
    assert not Path("mlruns").exists()


def test_audit_takes_a_column_for_each_of_many_classes(calibrant):
    rows = graded(600, seed=1)
    rows[["p_a", "p_b", "p_c"]] = served("logistic", "platt", graded).predict_proba(rows)
    rows.to_csv("scored.csv", index=False)
    flags = [f"--probability=p_{label}" for label in "cab"]
    found = calibrant("audit", "scored.csv", "--target", "default", *flags, "--json").json
    assert [each["verdict"] != "miscalibrated" for each in found["candidates"]] == [True]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run lons.csv --target default", "Did you mean 'loans.csv'?"),
        ("run loans.csv --target defualt", "Did you mean 'default'?"),
        ("run loans.csv", "Name the outcome"),
        ("run one.csv --target default", "only one class"),
        ("run empty.csv --target default", "is empty"),
        ("run loans.csv --target default --set split.fold=3", "Did you mean 'folds'?"),
        ("run loans.csv --target default --set models.tree.max_depth=-1", "max_depth"),
        ("run loans.csv --target default --set explain.ids=[L9]", "'L9'"),
        ("run loans.csv --set models.a.trained=a --set models.a.C=1", "only calibrated"),
        ("run --config absent.yaml", "no config file"),
        ("audit scored.csv --target default --probability age", "a probability from 0 to 1"),
        ("predict loans.csv --model loans --output out.csv", "no MLflow store"),
        ("predict loans.csv --model loans --output loans.csv", "would replace"),
        ("monitor loans.csv", "--model"),
        ("rollback loans", "no MLflow store"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(calibrant, arguments, cause):
    loans().assign(default="no").to_csv("one.csv", index=False)
    Path("empty.csv").touch()
    before = set(Path().iterdir())
    message = calibrant(*arguments.split()).refusal
    assert cause in message and message.count("\n") == 1
    assert set(Path().iterdir()) == before
