"""The checks that need no outcomes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from calibrant import Model
from calibrant.monitoring.checks.implied import CAVEAT, implied_performance
from samples import loans, trained

WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def unlabelled(rows, seed):
    return loans(rows, seed).drop(columns="default")


def logistic_on(frame, settings=None):
    return trained(frame, {"models": "logistic"} | (settings or {}))["logistic+platt"].model


def test_a_quiet_night_passes_every_check(nights):
    night = nights(loans(1000, seed=1))
    assert {check.status for check in night.checks} == {"ok"}
    assert (night.status, night.advice, night.challenger, nights.messages) == ("ok", [], None, [])


@pytest.mark.parametrize("name", ["logistic+isotonic", "scorecard+isotonic", "tree+platt"])
def test_steps_that_the_last_fit_moved_are_no_shift_but_a_real_one_is_seen(nights, name):
    base, method = name.split("+")
    nights.watch(trained(loans(1100), {"models": base, "calibrators": method})[name].model)
    assert nights(unlabelled(4000, seed=1)).alerts == {}
    rows = unlabelled(4000, seed=2)
    assert "probability_shift" in nights(rows.assign(income=rows["income"] - 15)).alerts


@pytest.mark.parametrize("odds", [1, 0.015], ids=["common", "rare"])
def test_rows_near_the_boundary_lower_the_confidence_without_any_outcome(nights, odds):
    nights.watch(model := logistic_on(loans(12_000, odds=odds)))
    rows = unlabelled(3000, seed=1)
    confidence = Model(model).predict_proba(rows).max(axis=1)
    night = nights(rows[confidence < np.median(confidence)])
    assert "confidence" in night.alerts
    assert "calibration_error" not in night.metrics
    assert CAVEAT in night.notes


def test_drift_is_ranked_by_its_effect_on_the_predictions(nights):
    rows = unlabelled(2000, seed=1)
    night = nights(rows.assign(income=rows["income"] - 12, age=rows["age"] + 20))
    income, age = (each for each in night.drift if each.drifted)
    assert (income.column, age.column) == ("income", "age")
    assert income.impact > 1.2 * age.impact
    assert f"income went from {income.then} to {income.now}" in night.alerts["column_drift"]


def test_a_trifle_in_a_huge_batch_is_no_alert(nights):
    rows = unlabelled(40_000, seed=1)
    night = nights(rows.assign(age=rows["age"] + 4))
    assert next(each.p_value for each in night.drift if each.column == "age") < 1e-4
    assert night.status == "ok"


def test_drift_that_hardly_moves_the_predictions_is_a_note(nights):
    nights.watch(logistic_on(loans(8000).assign(shoes=loans(8000, seed=9)["age"])))
    night = nights(unlabelled(1000, seed=1).assign(shoes=loans(1000, seed=8)["age"] + 25))
    assert night.status == "ok"
    assert "Drift in 'shoes' hardly moves the predictions." in night.notes


def test_an_ignored_column_raises_no_alert(nights):
    rows = unlabelled(1000, seed=1)
    assert nights(rows.assign(income=rows["income"] - 20), ignore="Income").status == "ok"


def test_each_night_is_compared_with_the_same_day_of_the_week(nights):
    def week(seed):
        for number, name in enumerate(WEEKDAYS):
            rows = loans(2500, seed + number, odds=2 if number > 4 else 1).assign(weekday=name)
            yield rows[rows["age"] < (45 if number > 4 else 99)][:1000]

    nights.watch(logistic_on(pd.concat(week(100))))
    assert [nights(rows).alerts for rows in week(1)] == [{}] * 7
    monday = next(week(10))
    assert "column_drift" in nights(monday.assign(income=monday["income"] - 20)).alerts


def test_a_weekends_younger_customers_are_quiet_and_a_lasting_change_is_not(nights):
    def day(number, young):
        rows = loans(1500, seed=number)
        return rows[rows["age"] < (60 if young else 99)][:500]

    nights.watch(logistic_on(pd.concat([day(100 + n, n % 7 > 4) for n in range(14)])))
    assert {nights(day(n + 1, n % 7 > 4)).status for n in range(22)} == {"ok"}
    assert "column_drift" in [nights(day(30 + n, True)) for n in range(7)][-1].alerts


def test_many_rows_of_each_customer_are_quiet_given_their_group(nights):
    def visits(customers, seed):
        rows = loans(customers, seed).rename(columns={"id": "customer"})
        rows = rows.loc[rows.index.repeat(5)].reset_index(drop=True)
        return rows.assign(id=[f"V{seed}-{row}" for row in rows.index])

    nights.watch(logistic_on(visits(3000, 0), {"data.group": "customer"}))
    assert {nights(visits(60, seed)).status for seed in range(1, 21)} == {"ok"}


@pytest.mark.parametrize("column", ["income", "region"])
def test_a_wholly_blank_column_is_reported_and_every_other_check_runs(nights, column):
    night = nights(loans(1000, seed=1).assign(**{column: np.nan}))
    assert repr(column) in night.alerts["new_blanks"]
    assert {check.status for check in night.checks} == {"ok", "alert"}
    assert night.advice[0].startswith("Fix the data")
    assert night.challenger is None


def test_a_new_category_is_reported(nights):
    night = nights(loans(1000, seed=1).replace("west", "abroad"))
    assert "'region'" in night.alerts["new_categories"]
    assert any("'abroad'" in note for note in night.notes)


def test_a_column_in_another_unit_is_a_fault_of_the_data_with_its_values_then_and_now(nights):
    rows = loans(2000, seed=1)
    night = nights(rows.assign(income=rows["income"] * 0.4))
    income = night.drift[0]
    assert (float(income.then.split()[0]), float(income.now.split()[0])) == pytest.approx(
        (50, 20), abs=1
    )
    assert f"{income.then} then, {income.now} now" in night.alerts["implausible_values"]
    assert [advice.split(":")[0] for advice in night.advice] == ["Fix the data"]


def test_a_shifted_column_is_blamed_where_the_outcomes_stay_as_they_were(nights):
    rows = loans(2000, seed=1)
    night = nights(rows.assign(income=rows["income"] - 15))
    assert "it is the inputs that changed" in night.alerts["calibration"]
    assert (night.advice[0].split(":")[0], night.challenger) == ("Fix the data", None)


def test_what_calibration_implies_is_what_happens():
    rng = np.random.default_rng(0)
    p = rng.beta(2, 4, 20_000)
    outcomes, implied = rng.random(len(p)) < p, implied_performance(np.column_stack([1 - p, p]))
    measured = {
        "accuracy": np.mean((p > 0.5) == outcomes),
        "brier": brier_score_loss(outcomes, p),
        "roc_auc": roc_auc_score(outcomes, p),
    }
    for name, value in measured.items():
        _, low, high = implied[f"estimated_{name}"]
        assert low < value < high < low + 0.02


def test_a_change_in_many_columns_at_once_is_the_world_and_no_fault(nights):
    rows = loans(2000, seed=1)
    night = nights(rows.assign(income=rows["income"] - 10, age=rows["age"] - 10, owner="no"))
    assert (night.advice[0].split(":")[0], night.challenger.built) == ("Recalibrate", True)


def test_a_column_that_wanders_from_night_to_night_is_no_fault(nights):
    def night(seed, shift):
        rows = loans(1000, seed)
        return nights(rows.assign(income=rows["income"] - shift), challenger="none")

    advice = [night(*each).advice[0] for each in enumerate([15, 25, 12, 20, 30, 14], 1)]
    assert [each.split(":")[0] for each in advice[-2:]] == ["Fix the data", "Recalibrate"]


def test_a_model_with_text_has_quiet_nights_and_sees_other_columns_drift(nights):
    def with_notes(rows):
        rng, words = (
            np.random.default_rng(len(rows)),
            [f"{a}{b}word" for a in "abcde" for b in "vwxyz"],
        )
        said = np.where(
            rng.random(len(rows)) < np.where(rows["default"] == "yes", 0.6, 0.3), "late", "fine"
        )
        return rows.assign(note=[" ".join([each, *rng.choice(words, 5)]) for each in said])

    nights.watch(logistic_on(with_notes(loans(1500))))
    night = nights(with_notes(loans(800, seed=1)))
    assert {check.status for check in night.checks} == {"ok"}
    rows = with_notes(loans(900, seed=2))
    alerts = nights(rows.assign(income=rows["income"] - 20, note=rows["note"][:600])).alerts
    assert "income" in alerts["column_drift"] and "'note'" in alerts["new_blanks"]


def test_a_month_of_rows_is_not_excused_by_the_weeks_rhythm(nights):
    assert [nights(unlabelled(1000, seed), days=30).alerts for seed in range(1, 5)] == [{}] * 4
    assert "column_drift" in nights(unlabelled(1000, 5).assign(region="south"), days=30).alerts


def test_a_percentage_far_above_those_of_training_is_scored_as_predict_does(nights):
    def in_percent(rows):
        return rows.assign(age=rows["age"].astype(str) + "%")

    nights.watch(model := logistic_on(in_percent(loans(1500))))
    rows = in_percent(unlabelled(300, seed=1).assign(age=900))
    expected = Model(model).predict_proba(rows)[:, 1].mean()
    assert nights(rows).metrics["mean_probability"] == pytest.approx(expected)
