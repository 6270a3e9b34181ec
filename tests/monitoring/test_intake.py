from dataclasses import replace

import pandas as pd
import pytest

from calibrant import Model
from calibrant.errors import InputError
from calibrant.monitoring.history import Version
from samples import loans, model, trained


def counts(night):
    return night.metrics["rows"], night.metrics["outcomes"]


@pytest.mark.parametrize("dropped", [[], ["id"]], ids=["with ids", "without"])
def test_nothing_counts_twice_and_a_growing_file_gives_only_its_new_rows(watch, dropped):
    rows = loans(900, seed=1).drop(columns=dropped)
    assert counts(watch.night(rows[:500])) == (500, 500)
    assert watch.night(rows[:500]).status == "no_new_data"
    assert counts(watch.night(rows.astype("str").map(str.upper, na_action="ignore"))) == (400, 400)


def test_cases_that_only_look_alike_are_not_taken_for_repeats(watch):
    def coarse(seed):
        return loans(500, seed).drop(columns="id").assign(income=50, age=40)

    watch.night(coarse(1))
    assert counts(watch.night(coarse(2))) == (500, 500)
    assert counts(watch.night(coarse(1), coarse(2))) == (0, 0)


def test_small_nights_are_pooled_until_there_is_enough(watch):
    nights = [watch.night(loans(40, seed)) for seed in range(1, 6)]
    assert [night.status for night in nights[:2]] == ["not_enough_data", "ok"]
    assert [night.assessment and night.assessment.rows for night in nights] == [*[None] * 4, 200]


def test_no_new_data_is_a_status_and_an_alert_when_it_lasts(watch):
    nights = [watch.night() for _ in range(3)]
    assert [night.status for night in nights] == ["no_new_data", "no_new_data", "alert"]
    assert nights[-1].advice[0].startswith("Fix the data")
    assert watch.night(loans(300, seed=1)).status == "ok"


def test_late_outcomes_are_joined_by_id_once(watch, champion):
    rows = loans(600, seed=1)
    watch.night(rows.drop(columns="default"))
    late = pd.concat([rows, loans(3, seed=2)])[["id", "default"]][::-1]
    night = watch.night(outcomes=[late])
    errors = Model(champion).predict_proba(rows)[:, 1] - (rows["default"] == "yes")
    assert counts(night) == (0, 600)
    assert night.metrics["brier"] == pytest.approx((errors**2).mean())
    assert any("3 outcomes with no scored row" in note for note in night.notes)
    assert counts(watch.night(outcomes=[late])) == (0, 0)


def test_an_outcome_filled_in_later_joins_its_row(watch):
    rows = loans(300, seed=1)
    assert counts(watch.night(rows.assign(default=""))) == (300, 0)
    assert counts(watch.night(rows)) == (0, 300)


def test_late_outcomes_judge_the_version_of_their_time(watch, champion):
    rows = loans(600, seed=1)
    watch.night(rows.drop(columns="default"))
    watch.champion = Version("2", model("tree"))
    night = watch.night(outcomes=[rows[["id", "default"]]])
    errors = Model(champion).predict_proba(rows)[:, 1] - (rows["default"] == "yes")
    assert night.assessment is None
    assert f"version 1 scored: Brier {(errors**2).mean():.4f}" in night.notes[0]


def test_late_outcomes_need_a_model_with_ids(watch, champion):
    watch.champion = Version("1", replace(champion, schema=replace(champion.schema, id=None)))
    with pytest.raises(InputError, match="--id"):
        watch.night(outcomes=[loans(10)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.drop(columns="age"), "lacks the columns 'age'"),
        (lambda rows: rows.assign(age="old"), "'old'"),
        (lambda rows: rows.assign(default="maybe"), "'maybe'"),
    ],
)
def test_a_fault_of_form_is_an_alert_that_names_it(watch, change, cause):
    night = watch.night(change(loans(300, seed=1)))
    assert night.alerts[0].name == "schema"
    assert cause in night.alerts[0].detail


@pytest.mark.parametrize("lacking", [["age"], ["id"]])
def test_a_champion_with_a_new_column_or_id_does_not_count_old_rows_again(watch, champion, lacking):
    settings = {"models": "logistic", "data.id": None if lacking == ["id"] else "id"}
    (old,) = trained(loans().drop(columns=lacking), settings).values()
    watch.champion, monday, tuesday = Version("1", old.model), loans(300, 1), loans(200, 2)
    watch.night(monday)
    watch.champion = Version("2", champion)
    assert counts(watch.night(monday, tuesday)) == (200, 200)
    assert counts(watch.night(monday, tuesday)) == (0, 0)


def test_a_challenger_is_not_judged_without_its_columns(watch, champion):
    (old,) = trained(loans().drop(columns="age"), {"models": "logistic"}).values()
    watch.champion, watch.challenger = Version("1", old.model), Version("2", champion)
    night = watch.night(loans(300, seed=1), challenger="none")
    assert night.duel is None and "it also needs 'age'" in night.notes[-1]


def test_a_stray_table_is_an_alert_and_does_not_block_the_others(watch):
    stray = pd.DataFrame({"note": ["hello"]})
    night = watch.night(stray, loans(300, seed=1))
    assert counts(night) == (300, 300) and "none of the model's columns" in night.alerts[0].detail
    with pytest.raises(InputError, match="none of the model's columns"):
        watch.night(stray)


def test_a_nights_dates_are_read_in_the_order_of_the_training_table(watch, champion):
    notation = replace(champion.schema.notation, day_first=True)
    schema = replace(champion.schema, time="on", notation=notation)
    watch.champion = Version("1", replace(champion, schema=schema))
    night = watch.night(loans(60, seed=1).assign(on="03/02/1970"))
    assert set(night.history.rows["time"]) == {"33"}
