"""The exported query gives `predict`'s probabilities, on each engine."""

import sqlite3
from functools import cache
from pathlib import Path

import duckdb
import joblib
import numpy as np
import pandas as pd
import pytest
import sqlalchemy

import samples
from benchmarks import simulation
from calibrant import Model
from calibrant.columns.table import Table
from calibrant.data.dataset import make_dataset
from calibrant.errors import InputError
from calibrant.servers.processes import HOST
from calibrant.serving import formulas
from calibrant.serving.sql.export import export_query, query_of
from calibrant.training.pipeline import prepare, run_pipeline
from samples import SMALL, awkward, graded, loans, varied
from services import PASSWORD

NAME, LEVEL, TABLE = 'the "region"; --', "O'Neil's {} 100%", 'new "rows"'
MEMBERS = {name: SMALL.get(name, {}) for name in ("tree", "logistic", "boosting", "naive_bayes")}


def quirky(frame):
    return frame.replace({"region": {"west": LEVEL}}).rename(columns={"region": NAME})


@cache
def candidates(source):
    models = MEMBERS | {"spline": {}, "blend": {}} | ({"scorecard": {}} if source is loans else {})
    return samples.every_model_and_calibrator(quirky(varied(source, 700, 0)), models)


@pytest.fixture(params=["sqlite", "postgresql", "duckdb"])
def run(request):
    """Gives a function that scores rows with a model's query."""
    dialect, url = request.param, "sqlite://"
    if dialect == "postgresql":
        port = request.getfixturevalue("postgres")
        url = sqlalchemy.URL.create("postgresql", "postgres", PASSWORD, HOST, port)

    def scores(model, rows):
        text = query_of(model, dialect, TABLE, "id").text
        if dialect == "duckdb":
            found = duckdb.connect().register(TABLE, rows).execute(text).df()
        else:
            with sqlalchemy.create_engine(url).connect() as connection:  # Nothing is committed.
                rows.to_sql(TABLE, connection, index=False, if_exists="replace")
                cursor = connection.connection.cursor()
                cursor.execute(text)
                found = pd.DataFrame(cursor.fetchall(), columns=[d[0] for d in cursor.description])
        assert list(found) == ["id", *(f"probability_{each}" for each in model.target.classes)]
        return found.set_index("id").loc[rows["id"]].to_numpy(float)

    return scores


@pytest.mark.parametrize("source", [loans, graded])
def test_every_model_and_calibrator_equals_predict(source, run):
    rows = quirky(awkward(source)).assign(id=range(300))
    rows = rows[rows["debt"].fillna(0).between(-1e12, np.inf) & (rows["debt"] != 1e300)]
    for name, each in candidates(source).items():
        if each.base in ("logistic", "tree") or each.method == "platt":
            expected = Model(each.model).predict_proba(rows)
            np.testing.assert_allclose(run(each.model, rows), expected, 0, 1e-6, err_msg=name)


def test_pairs_of_columns_equal_predict(run):
    rng = np.random.default_rng(0)
    frame, risk = simulation.loans(1500, rng)
    frame = frame.assign(id=range(1500), default=(rng.random(1500) < risk) * 1)
    model = samples.trained(frame, {"models": "pairs", "split.folds": 2})["pairs+platt"].model
    assert len(model.scorer.encoder.pairs)
    np.testing.assert_allclose(run(model, frame), Model(model).predict_proba(frame), 0, 1e-6)


def test_a_converted_booster_equals_its_own_library(run):
    from lightgbm import LGBMClassifier

    past, new = loans(600), loans(200, seed=1)
    past, new = (each.astype({"region": "category"}).drop(columns="owner") for each in (past, new))
    columns = ["income", "age", "region"]
    own = LGBMClassifier(n_estimators=20, verbose=-1).fit(past[columns], past["default"])
    joblib.dump(own, "own.joblib")
    config = samples.config_for(
        {"models": {"own": {"trained": "own.joblib"}}, "calibrators": "raw"}
    )
    setup = prepare(make_dataset(Table(new), config), config, given={"own": own})
    found = run(run_pipeline(setup).winner.model, new.astype({"region": str}))
    np.testing.assert_allclose(found, own.predict_proba(new[columns]), 0, 1e-6)


def test_text_in_a_column_of_numbers_is_read_or_gives_no_probability():
    rows = loans(4).assign(income=["41.5", "", "N/A", "41,5"])
    rows.to_sql("new", database := sqlite3.connect(":memory:"))
    found = pd.read_sql(query_of(samples.model(), "sqlite", "new").text, database)
    expected = samples.served().predict_proba(rows[:3].assign(income=[41.5, None, None]))[:, 1]
    np.testing.assert_allclose(found["probability_yes"], [*expected, np.nan], atol=1e-6)


def test_a_column_that_the_table_lacks_is_an_error_and_no_string():
    loans(4).drop(columns="region").to_sql("new", database := sqlite3.connect(":memory:"))
    with pytest.raises(sqlite3.OperationalError, match="region"):
        database.execute(query_of(samples.model(), "sqlite", "new").text)


def test_a_query_that_differs_from_its_model_is_not_written(monkeypatch):
    monkeypatch.setitem(formulas.MAPS, "platt", formulas.MAPS["raw"])
    with pytest.raises(InputError, match="differs from"):
        export_query(samples.model("tree"), Path("model.sql"), "duckdb", "new")
    assert not list(Path().iterdir())


def test_the_command_refuses_by_name_and_points_to_a_candidate_that_it_can_write(
    calibrant, prefect, write_config
):
    write_config({"models": {"svm": {}, "tree": {}}, "name": "loans"})
    assert calibrant("run", "--json").json["winner"] == "svm+platt"
    flags = "--output", "loans.sql", "--dialect", "sqlite", "--table", "new"
    refusal = calibrant("export", "loans", *flags).refusal
    assert "this model's SVM" in refusal and "can be written is tree+platt" in refusal
    done = calibrant("export", refusal.split()[-1], *flags, "--json").json
    assert done["model"] == "tree+platt" and done["largest_difference"] < 1e-6
    assert "--dialect" in calibrant("export", "loans", *flags[:2]).refusal


def test_levels_and_percentages_are_read_as_training_wrote_them(run):
    rows = loans(700).replace({"region": {"south": "South  East", "west": "West\xa0"}})
    rows["used"] = np.where(rows["default"] == "yes", 0.6, 0.3) + rows["age"] / 400
    written = rows.assign(used=rows["used"].map("{:.2%}".format))
    model = samples.trained(written, {"models": "logistic"})["logistic+platt"].model
    np.testing.assert_allclose(run(model, rows), Model(model).predict_proba(written), 0, 1e-6)
    assert np.isnan(run(model, rows.assign(used=100 * rows["used"]))).all()
