"""Outcomes join the prediction that they belong to, whenever they come."""

from dataclasses import replace

import pandas as pd
import pytest

from calibrant import Model
from calibrant.errors import InputError
from samples import loans, model


def without_outcomes(rows):
    return rows.drop(columns="default")


def outcomes_of(rows):
    return rows[[name for name in ("id", "month", "default") if name in rows]]


def brier(champion, rows):
    errors = Model(champion).predict_proba(rows)[:, 1] - (rows["default"] == "yes")
    return pytest.approx((errors**2).mean())


def month(number):
    """The same customers, with that month's values and outcomes."""
    return loans(400, seed=number).assign(id=loans(400)["id"])


def test_late_outcomes_are_joined_by_id_once(nights, champion):
    rows = loans(600, seed=1)
    nights(without_outcomes(rows))
    late = outcomes_of(pd.concat([rows, loans(3, seed=2)]))
    night = nights(outcomes=late[::-1])
    assert (night.metrics["outcomes"], night.metrics["outcomes_unmatched"]) == (600, 3)
    assert night.metrics["brier"] == brier(champion, rows)
    assert any("3 outcomes with no scored row" in note for note in night.notes)
    again = nights(outcomes=late).metrics
    assert (again["outcomes"], again["outcomes_repeated"]) == (0, 600)


def test_outcomes_that_come_before_their_rows_wait_for_them(nights, champion):
    rows = loans(300, seed=1)
    assert nights(outcomes=outcomes_of(rows)).metrics["outcomes_unmatched"] == 300
    assert nights(without_outcomes(rows)).metrics["brier"] == brier(champion, rows)
    assert nights.state.waiting is None


def test_an_outcome_filled_in_later_joins_its_row(nights):
    rows = loans(300, seed=1)
    assert nights(rows.assign(default="")).metrics["outcomes"] == 0
    later = nights(rows).metrics
    assert (later["rows"], later["outcomes"]) == (0, 300)


@pytest.mark.parametrize("name", ["first", "second"])
def test_corrected_outcomes_replace_the_first_and_are_counted(nights, champion, name):
    rows = loans(2000, seed=1)
    nights.write(outcomes_of(rows).assign(default="no"), "first", "outcomes")
    assert "calibration" in nights(without_outcomes(rows)).alerts
    nights.write(outcomes_of(rows), name, "outcomes")
    night, changed = nights(), (rows["default"] == "yes").sum()
    assert (night.status, night.metrics["outcomes_revised"]) == ("ok", changed)
    assert night.metrics["brier"] == brier(champion, rows)
    assert f"{changed} outcomes changed, and the latest counts." in night.notes


def test_a_file_that_grows_does_not_undo_another_files_correction(nights):
    rows = loans(600, seed=1)
    nights.write(outcomes_of(rows[:300]).assign(default="no"), "all", "outcomes")
    nights(without_outcomes(rows))
    nights(outcomes=outcomes_of(rows[:300]))
    grown = pd.concat([rows[:300].assign(default="no"), rows[300:]])
    nights.write(outcomes_of(grown), "all", "outcomes")
    metrics = nights().metrics
    assert (metrics["outcomes"], metrics["outcomes_revised"]) == (300, 0)


def test_ids_that_are_scored_each_month_get_each_months_outcomes(nights, champion):
    nights.settings["monitor.repeated_ids"] = "rescore"
    for rows in map(month, (1, 2, 3)):
        assert nights(without_outcomes(rows)).metrics["rows"] == 400
        assert nights(outcomes=outcomes_of(rows)).metrics["brier"] == brier(champion, rows)


def test_an_outcome_that_may_belong_to_either_month_is_named_and_not_joined(nights):
    nights.settings["monitor.repeated_ids"] = "rescore"
    nights(without_outcomes(month(1)))
    nights(without_outcomes(month(2)))
    night = nights(outcomes=outcomes_of(month(2)))
    assert (night.metrics["outcomes"], night.metrics["outcomes_unmatched"]) == (0, 400)
    assert "ambiguous without data.time" in night.alerts["join"]


def test_a_date_settles_which_month_an_outcome_belongs_to(nights, champion):
    nights.settings["data.time"] = "month"
    first, second = (month(n).assign(month=f"2025-0{n}-01") for n in (1, 2))
    nights(without_outcomes(first), without_outcomes(second))
    assert nights(outcomes=outcomes_of(second)).metrics["brier"] == brier(champion, second)


def test_ids_in_another_letter_case_are_joined(nights):
    rows = loans(300, seed=1)
    nights(without_outcomes(rows))
    late = outcomes_of(rows).assign(id=rows["id"].str.lower())
    assert nights(outcomes=late).metrics["outcomes"] == 300


def test_a_renamed_column_in_the_outcomes_is_an_alert(nights):
    rows = loans(300, seed=1)
    late = outcomes_of(rows).rename(columns={"default": "defaulted"})
    assert "no column 'default'" in nights(without_outcomes(rows), outcomes=late).alerts["schema"]


def test_late_outcomes_judge_the_version_of_their_time(nights, champion):
    rows = loans(600, seed=1)
    nights(without_outcomes(rows))
    nights.watch(model("tree"), "2")
    night = nights(outcomes=outcomes_of(rows))
    assert "brier" not in night.metrics
    assert f"version 1 scored: Brier {brier(champion, rows).expected:.4f}" in night.notes[0]


def test_late_outcomes_need_a_model_with_ids(nights, champion):
    nights.settings["data.id"] = None
    nights.watch(replace(champion, schema=replace(champion.schema, id=None)))
    with pytest.raises(InputError, match="--id"):
        nights(outcomes=loans(10))
