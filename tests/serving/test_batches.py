from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sql

import samples
from calibrant.config import make_config
from calibrant.data.writer import Destination
from calibrant.decisions.answers import Request
from calibrant.errors import InputError
from calibrant.servers.processes import HOST
from calibrant.serving.batches import Scoring
from services import PASSWORD

ROWS = samples.loans(60, seed=1)


def score(rows, output=None, table=None, settings=None, *, model=None, version="1", **more):
    rows.to_csv("new.csv", index=False)
    config = make_config(None, {"data.path": "new.csv"} | (settings or {}))
    destination = Destination(output, table) if output else None
    model = model or samples.model()
    return Scoring(model, "loans", version, config, Request(), destination, **more).run()


def risks(rows, model=None):
    model = model or samples.model()
    return model.probabilities(model.schema.values_of(rows))[:, 1]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("calibrant.data.delimited.BATCH_CELLS", 120)


class Database:
    def __init__(self, url):
        self.url = url
        secret = sql.make_url(url).set(password=PASSWORD if "postgres" in url else None)
        self.engine = sql.create_engine(secret, poolclass=sql.NullPool)

    def run(self, statement):
        with self.engine.begin() as connection:
            connection.exec_driver_sql(statement)

    def read(self, table="scores"):
        found = pd.read_sql_table(table, self.engine)
        return found.sort_values([found.columns[0], "model_version"], ignore_index=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    if request.param == "sqlite":
        return Database("sqlite:///bank.db")
    monkeypatch.setenv("CALIBRANT_DB_PASSWORD", PASSWORD)
    found = Database(f"postgresql://postgres@{HOST}:{request.getfixturevalue('postgres')}/postgres")
    found.run("DROP TABLE IF EXISTS scores")
    return found


def test_a_rerun_updates_its_own_rows_and_touches_nothing_else(database):
    score(ROWS, database.url, "scores")
    first = database.read()
    assert list(first) == [
        *["id", "probability_no", "probability_yes", "prediction"],
        *["model", "model_version", "scored_at"],
    ]
    assert first["probability_yes"].tolist() == pytest.approx(risks(ROWS), abs=1e-12)
    database.run("ALTER TABLE scores ADD COLUMN called TEXT")
    database.run("UPDATE scores SET called = 'yes'")
    poorer = ROWS[:10].assign(income=5)
    score(poorer, database.url, "scores")
    again = database.read()
    assert again["probability_yes"][:10].tolist() == pytest.approx(risks(poorer), abs=1e-12)
    assert again[10:].drop(columns="called").equals(first[10:])
    assert set(again["called"]) == {"yes"}
    score(ROWS[:10], database.url, "scores", version="2")
    assert database.read()["model_version"].value_counts().to_dict() == {"1": 60, "2": 10}


def test_a_new_score_never_stands_beside_the_reasons_of_an_old_one(database):
    score(ROWS, database.url, "scores")
    database.run("ALTER TABLE scores ADD COLUMN reason_1 TEXT")
    database.run("UPDATE scores SET reason_1 = 'income is 50'")
    score(pd.concat([ROWS[:10].assign(income=5), ROWS[10:]]), database.url, "scores")
    assert database.read()["reason_1"].isna().tolist() == [True] * 10 + [False] * 50


def test_a_bad_row_in_the_last_batch_writes_nothing(database):
    with pytest.raises(InputError, match="row 60"):
        score(ROWS.assign(age=[*[40] * 59, "forty"]), database.url, "scores")
    assert not sql.inspect(database.engine).has_table("scores")


def test_a_score_is_known_by_its_id_and_time_however_the_time_is_spelled(database):
    months = pd.concat([ROWS.assign(month="2024-01-31"), ROWS.assign(month="2024-02-29")])
    with pytest.raises(InputError, match=r"Several rows have the id .* data\.time"):
        score(months, database.url, "scores")
    score(months, database.url, "scores", {"data.time": "month"})
    score(ROWS.assign(month="29.02.2024"), database.url, "scores", {"data.time": "month"})
    assert database.read()["month"].astype(str).value_counts().to_dict() == {
        "2024-01-31": 60,
        "2024-02-29": 60,
    }
    with pytest.raises(InputError, match="tells its rows apart by 'month'"):
        score(ROWS, database.url, "scores")


def test_names_and_values_from_a_file_are_never_read_as_sql(database):
    name, table = 'Số "id"; 5% :x ?', 'odd\'; DROP TABLE "x"; --'
    ids = ["'); DROP TABLE x; --", 'a,"b"\nc', "\\N", "=1+1", "007", "NULL"]
    for _ in range(2):
        score(ROWS[:6].assign(**{name: ids}), database.url, table, {"data.id": name})
    assert sorted(database.read(table)[name]) == sorted(ids)


def test_rows_without_ids_and_tables_of_another_shape_are_refused(database):
    with pytest.raises(InputError, match="need an id"):
        score(ROWS.drop(columns="id"), database.url, "scores")
    with pytest.raises(InputError, match="row 1: column 'id' has a blank"):
        score(ROWS.assign(id=""), database.url, "scores")
    database.run("CREATE TABLE scores (id TEXT)")
    with pytest.raises(InputError, match="lacks the columns 'probability_no'"):
        score(ROWS, database.url, "scores")


def test_the_capacity_marks_the_riskiest_rows_of_all_batches_even_on_a_plateau():
    stepped = samples.model("logistic", "isotonic")
    model = replace(stepped, provenance=stepped.provenance.model_copy(update={"capacity": 7}))
    summary = score(ROWS, "out.csv", model=model)
    marked = np.flatnonzero(pd.read_csv("out.csv")["selected"])
    assert marked.tolist() == sorted(np.argsort(-risks(ROWS, samples.model()))[:7])
    assert summary.selected.expected == pytest.approx(risks(ROWS, model)[marked].sum())
    score(ROWS, "out.csv", settings={"evaluation.capacity": 100}, model=model)
    assert pd.read_csv("out.csv")["selected"].all()


def test_a_total_sums_all_batches_and_needs_no_output():
    book = ROWS.assign(exposure=np.arange(60) * 100)
    total = score(book, total=True, amounts="exposure").total
    assert total.expected == pytest.approx(risks(ROWS) @ book["exposure"])
    assert 0 < total.low < total.expected < total.high < book["exposure"].sum()
    assert [path.name for path in Path().iterdir()] == ["new.csv"]
    with pytest.raises(InputError, match="row 1: column 'exposure' has a blank"):
        score(ROWS.assign(exposure=[None, *range(59)]), total=True, amounts="exposure")


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    nowhere = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], f"{HOST}:0")
    with LocalCluster(n_workers=2, processes=False, protocol="tcp", host=HOST, **nowhere) as found:
        yield found.scheduler_address


@pytest.mark.parametrize("source", ["book", "new.csv"])
def test_a_cluster_gives_the_same_scores_marks_and_total(cluster, source, monkeypatch):
    monkeypatch.setattr("calibrant.data.formats.PARTITION_CELLS", 120)
    rows = ROWS.drop(columns="id")
    Path("book").mkdir()
    for name, part in {"a": rows[:45], "b": rows[:0], "c": rows[45:]}.items():
        part.to_parquet(f"book/{name}.parquet", row_group_size=7)
    settings = {"data.path": source, "evaluation.capacity": 5}
    here = score(rows, "out.csv", None, settings, total=True)
    expected = pd.read_csv("out.csv")
    there = score(rows, "out.csv", None, settings | {"compute.dask": cluster}, total=True)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)
    assert expected["row"].tolist() == list(range(1, 61))
    assert there.total.model_dump() == pytest.approx(here.total.model_dump())


def test_a_worker_names_a_bad_row_by_its_place_in_the_whole_table(cluster, monkeypatch):
    monkeypatch.setattr("calibrant.data.formats.PARTITION_CELLS", 120)
    ROWS.assign(age=[*["40"] * 59, "forty"]).to_parquet("book.parquet", row_group_size=7)
    with pytest.raises(InputError, match="row 60"):
        score(ROWS, "out.csv", None, {"data.path": "book.parquet", "compute.dask": cluster})
    assert not Path("out.csv").exists()
