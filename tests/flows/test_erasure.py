"""An erased customer is in no file of the store, and no old export brings them back."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from calibrant import CalibratedSearchCV
from calibrant.tracking.store import open_store
from samples import ROOT, loans

ID, INCOME = "Zed-77310", 61.2345


def holders(*folders, id=ID):
    """Name the files that hold an id, compressed or not, or the planted income."""
    found = []
    for path in (path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        if (content := path.read_bytes()).startswith(b"PAR1"):
            content = pd.read_parquet(io.BytesIO(content)).to_csv().encode()
        found += [path] * (id.encode() in content or str(INCOME).encode() in content)
    return found


@pytest.fixture
def night(calibrant, project):
    rows = loans(300, seed=1)
    rows.loc[7, ["id", "income"]] = ID, INCOME
    rows.to_csv("new.csv", index=False)
    return lambda *flags: calibrant("monitor", "new.csv", "--model", "loans", *flags, "--json").json


def test_a_customer_leaves_every_history_and_the_cache_for_good(calibrant, night, project):
    night()
    night("--restart")
    assert len(holders("mlruns")) == 2 and list(Path(".calibrant/cache").rglob("*.pkl"))
    Path("reports/row-8.html").write_text(f"<p>Row {ID}.</p>")
    done = calibrant("forget", ID.lower(), "--model", "loans", "--json").json
    assert (done["erased"], holders("mlruns", ".calibrant")) == (2, [])
    assert not list(Path(".calibrant/cache").rglob("*.pkl"))
    listed = " ".join(done["elsewhere"])
    assert all(each in listed for each in ("new.csv", "row-8.html", project["run_id"]))

    metrics = night("--restart")["metrics"]
    assert (metrics["rows"], metrics["rows_refused"], holders("mlruns")) == (299, 1, [])


def test_a_customer_is_erased_from_the_nights_of_format_1(calibrant, project):
    nights = shutil.copytree(ROOT / "tests/fixtures/format-1/nights", Path("old"))
    store, id = open_store(), pd.read_parquet(nights / "1/rows.parquet")["id"][0]
    for folder in sorted(nights.iterdir()):
        tags = {"calibrant.watched": "be9aa7494d82bfe5"}
        run = store.client.create_run(store.experiment("loans"), tags=tags).info.run_id
        store.client.log_artifacts(run, folder, "history")
        store.client.set_terminated(run)
    assert [each for each in holders("mlruns", id=id) if each.suffix == ".parquet"]
    assert "Erased 1 row" in calibrant("forget", id, "--model", "loans").out
    assert not [each for each in holders("mlruns", id=id) if each.suffix == ".parquet"]


def test_an_unknown_model_or_a_blank_id_is_refused(calibrant, project):
    assert "Did you mean 'loans'" in calibrant("forget", ID, "--model", "loan").refusal
    assert "blank" in calibrant("forget", " ", "--model", "loans").refusal


def test_a_model_without_ids_promises_no_erasure(calibrant, project):
    rows = loans(300).drop(columns="id")
    search = CalibratedSearchCV("logistic", "platt").fit(
        rows.drop(columns="default"), rows["default"]
    )
    search.best_model_.register("nameless")
    assert "has no id column" in calibrant("forget", ID, "--model", "nameless").refusal
