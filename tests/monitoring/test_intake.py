"""Every row that arrives is accounted for: new, revised, repeated or refused."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from calibrant import Model
from calibrant.monitoring.intake import ledger
from samples import loans, trained


def counts(night, *names):
    return tuple(night.metrics[name] for name in names or ("rows", "outcomes"))


@pytest.mark.parametrize("dropped", [[], ["id"]], ids=["with ids", "without"])
def test_nothing_counts_twice_and_a_longer_export_gives_only_its_new_rows(nights, dropped):
    rows = loans(900, seed=1).drop(columns=dropped)
    assert counts(nights(rows[:500])) == (500, 500)
    again = nights(rows[:500])
    assert (again.status, again.metrics["rows_repeated"]) == ("no_new_data", 500)
    assert counts(nights(rows.astype("str").map(str.upper, na_action="ignore"))) == (400, 400)


def test_cases_that_only_look_alike_are_not_taken_for_repeats(nights):
    def coarse(seed):
        return loans(500, seed).drop(columns="id").assign(income=50, age=40)

    nights(coarse(1))
    assert counts(nights(coarse(2))) == (500, 500)
    assert counts(nights(coarse(1), pd.concat([coarse(2), coarse(1)]))) == (0, 0)


def test_files_that_were_read_are_not_read_again(nights, monkeypatch):
    path = nights.write(loans(300, seed=1))
    nights()
    shutil.copy(path, "incoming/copy.csv")
    monkeypatch.setattr(ledger, "read_batches", None)
    assert counts(nights(), "rows", "rows_repeated") == (0, 300)
    assert counts(nights(), "rows", "rows_repeated") == (0, 0)


def test_small_nights_are_pooled_until_there_is_enough(nights):
    found = [nights(loans(40, seed)) for seed in range(1, 6)]
    assert [night.status for night in found[:2]] == ["not_enough_data", "ok"]
    assert ["brier" in night.metrics for night in found] == [False] * 4 + [True]


def test_no_new_data_is_a_status_and_an_alert_when_it_lasts(nights):
    found = [nights() for _ in range(4)]
    assert [night.status for night in found] == ["no_new_data"] * 3 + ["alert"]
    assert found[-1].advice[0].startswith("Fix the data")
    assert nights(loans(300, seed=1)).status == "ok"


@pytest.mark.parametrize("name", ["monday", "monday-mended"])
@pytest.mark.parametrize("fault", [lambda income: income * 100, lambda income: None])
def test_a_file_that_is_mended_revises_its_rows(nights, champion, name, fault):
    rows = loans(1000, seed=1)
    unlabelled = rows.drop(columns="default")
    nights.write(unlabelled.assign(income=fault(rows["income"])), "monday")
    assert nights().advice[0].startswith("Fix the data")
    nights.write(unlabelled, name)
    mended = nights()
    assert counts(mended, "rows", "rows_revised") == (0, rows["income"].count())
    assert (mended.status, mended.open_alerts) == ("ok", [])

    judged = nights(outcomes=rows[["id", "default"]])
    errors = Model(champion).predict_proba(rows)[:, 1] - (rows["default"] == "yes")
    assert (judged.status, judged.challenger) == ("ok", None)
    assert judged.metrics["brier"] == pytest.approx((errors**2).mean())


def test_an_export_with_rounded_numbers_adds_no_rows(nights):
    rows = loans(2000, seed=1)
    nights(rows)
    night = nights(rows.assign(income=rows["income"].round()), repeated_ids="revise")
    assert counts(night) == (0, 0)
    assert sum(counts(night, "rows_revised", "rows_repeated")) == 2000


@pytest.mark.parametrize("columns", [["id", "owner", "region", "age"], ["owner", "region", "age"]])
def test_a_file_that_is_cut_inside_its_last_cell_adds_no_false_row(nights, columns):
    text = loans(300, seed=1)[[*columns, "income"]].to_csv(index=False)
    Path("incoming/whole.csv").write_text(text)
    nights()
    Path("incoming/cut.csv").write_text(text[:-4])
    night = nights()
    assert counts(night, "rows", "rows_revised", "rows_refused") == (0, 0, 1)
    assert any("breaks off" in note for note in night.notes)


def test_a_row_that_was_read_while_it_was_being_written_is_completed(nights):
    text = loans(300, seed=1)[["owner", "region", "age", "income"]].to_csv(index=False)
    Path("incoming/growing.csv").write_text(text[:-4])
    nights()
    Path("incoming/growing.csv").write_text(text)
    assert counts(nights(), "rows", "rows_revised") == (0, 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.drop(columns="age"), "lacks the columns 'age'"),
        (lambda rows: rows.assign(age="old"), "'old'"),
        (lambda rows: rows.assign(default="maybe"), "'maybe'"),
        (lambda rows: rows.rename(columns={"default": "bad"}), "'bad' looks like the outcomes"),
    ],
)
def test_a_fault_of_form_is_an_alert_that_names_it(nights, change, cause):
    assert cause in nights(change(loans(300, seed=1))).alerts["schema"]


@pytest.mark.parametrize("lacking", [["age"], ["id"]])
def test_a_champion_with_a_new_column_or_id_does_not_count_old_rows_again(
    nights, champion, lacking
):
    nights.settings["data.id"] = None
    settings = {"models": "logistic", "data.id": None if lacking == ["id"] else "id"}
    (old,) = trained(loans().drop(columns=lacking), settings).values()
    nights.watch(old.model)
    monday, tuesday = loans(300, 1), loans(200, 2)
    nights(monday)
    nights.watch(champion, "2")
    assert counts(nights(pd.concat([monday, tuesday]))) == (200, 200)
    assert counts(nights(pd.concat([tuesday, monday]))) == (0, 0)


def test_a_stray_table_is_an_alert_and_does_not_block_the_others(nights):
    night = nights(pd.DataFrame({"note": ["hello"]}), loans(300, seed=1))
    assert counts(night) == (300, 300)
    assert "none of the model's columns" in night.alerts["schema"]


def test_a_nights_dates_are_read_in_the_order_of_the_training_table(nights, champion):
    notation = replace(champion.schema.notation, day_first=True)
    nights.watch(replace(champion, schema=replace(champion.schema, time="on", notation=notation)))
    nights(loans(60, seed=1).assign(on="03/02/1970"))
    assert nights.state.cohorts[0].dates == (33, 33)
