"""No guess about a feed harms the champion or hides a fault. Promotion is automatic throughout."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.nights.feeds import HABITS
from benchmarks.nights.habits import FAILURES, clean_feed, history_of
from calibrant import Model
from calibrant.monitoring.alerts import accept
from calibrant.monitoring.history.log import History
from calibrant.monitoring.status import status_of
from calibrant.monitoring.watch import days
from samples import loans, trained


@pytest.fixture(autouse=True)
def automatic(nights):
    nights.settings["monitor.promotion"] = "automatic"


def scored(rows):
    return rows.drop(columns="default")


def rate(rows):
    return pytest.approx((rows["default"] == "yes").mean())


def champion_of(rows):
    return trained(rows, {"models": "logistic"})["logistic+platt"].model


def accept_changes(nights):
    history = History(nights.simulation.storage)
    closed = accept(history.state, days(nights.now))
    history.save()
    return closed


def test_a_backfill_of_a_bad_year_neither_builds_nor_judges_a_challenger(nights):
    nights.settings["data.time"] = "on"
    for seed in (1, 2, 3):
        today = loans(300, seed).assign(on=f"{nights.now:%Y-%m-%d}")
        old = [loans(3000, 10 + seed, odds=3).assign(on="2022-06-01")] * (seed > 1)
        night = nights(*old, today)
        assert (night.status, night.challenger) == ("ok", None)
        assert night.metrics["outcome_rate"] == rate(today)
    assert nights.state.rows == 6900


def test_the_later_line_of_a_log_counts(nights):
    rows = loans(1000, seed=1)
    log = pd.concat([rows.assign(default="no"), rows[rows["default"] == "yes"]])
    night = nights(scored(rows), outcomes=log[["id", "default"]])
    assert (night.status, night.metrics["outcomes_unmatched"]) == ("ok", 0)
    assert night.metrics["outcome_rate"] == rate(rows)


def test_events_whose_ids_a_spreadsheet_spoiled_are_an_alert_and_nothing_is_judged(nights):
    nights.settings |= {"monitor.missing_outcome": "no", "monitor.outcome_delay": "0d"}
    for seed in (1, 2):
        rows = loans(1500, seed)
        events = rows[rows["default"] == "yes"][["id", "default"]]
        spoiled = events["id"].mask(np.arange(len(events)) % 5 < 2, "4.00013E+15")
        night = nights(scored(rows), outcomes=events.assign(id=spoiled))
        assert (list(night.alerts), night.challenger) == (["join"], None)
        assert "4.00013E+15" in night.alerts["join"] and "brier" not in night.metrics


def test_a_snapshot_whose_values_change_after_the_outcome_is_judged_as_it_was_scored(
    nights, champion
):
    book = loans(1500, seed=1)
    nights.write(book.assign(default=""), "book")
    nights()
    later = book.assign(income=book["income"].mask(book["default"] == "yes", 5))
    nights.write(later, "book")
    asked = nights()
    assert (list(asked.alerts), asked.challenger) == (["repeated_ids"], None)
    assert asked.metrics["rows_held"] == (book["default"] == "yes").sum()
    kept = pd.concat(r for _, r in nights.last.watch.history.read(nights.state.cohorts))
    np.testing.assert_allclose(kept["probability:yes"], Model(champion).predict_proba(book)[:, 1])


@pytest.mark.parametrize(("rule", "scorings"), [("rescore", 2000), ("revise", 1000)])
def test_ids_that_come_again_with_other_values_wait_for_the_setting(nights, rule, scorings):
    rows = scored(loans(1000, seed=1))
    nights(rows)
    asked = nights(rows.assign(age=rows["age"].to_numpy()[::-1] + 0.5))
    assert (asked.metrics["rows_held"], nights.state.rows) == (1000, 1000)
    assert f"--set monitor.repeated_ids={rule}`" in asked.advice[0]
    assert "repeated_ids" in nights().alerts
    settled = nights(repeated_ids=rule, days=0.1)
    assert (settled.open_alerts, nights.state.rows, nights.state.held) == ([], scorings, None)


@pytest.mark.parametrize("spelling", ["2025-03-01", "2025-03-01T10:30:00+01:00"])
def test_an_id_that_was_scored_once_joins_however_the_time_is_spelt(nights, spelling):
    nights.settings["data.time"] = "on"
    rows = loans(1000, seed=1, odds=3)
    late = rows[["id", "default"]].assign(on=spelling)
    night = nights(scored(rows).assign(on="2025-03-01 10:30:00"), outcomes=late)
    assert (night.metrics["outcomes"], list(night.alerts)) == (1000, ["calibration"])


@pytest.mark.parametrize("dead", ["new_data", "new_outcomes"])
def test_each_feed_has_its_own_clock(nights, dead):
    first = loans(1250, seed=1)
    nights(scored(first[:250] if dead == "new_outcomes" else first), outcomes=first[:250])
    for day in (1, 2, 3):
        if dead == "new_data":
            night = nights(outcomes=first[250 * day :][:250])
        else:
            night = nights(scored(loans(250, seed=day + 1)))
        assert list(night.alerts) == [dead] * (day == 3)


def test_rows_of_sorted_categories_without_ids_are_all_kept(nights):
    columns = ["region", "owner", "default"]
    nights.watch(champion_of(loans(3000)[["id", *columns]]))
    for seed in range(1, 6):
        nights.write(loans(2000, seed)[columns].sort_values(columns), "today")
        nights()
    assert nights.state.rows == 10_000


def test_a_row_of_a_snapshot_without_ids_is_known_by_its_place(nights):
    book = loans(900, seed=1).drop(columns="id")
    nights.write(book[:600], "book")
    nights()
    nights.write(book.assign(income=book["income"].mask(book.index % 4 == 0, 77.7)), "book")
    assert nights().metrics["rows"] == 300


@pytest.mark.parametrize("name", ["hr", "term_month"])
def test_no_name_exempts_a_column(nights, name):
    nights.watch(champion_of(loans(3000).rename(columns={"age": name})))
    rows = scored(loans(500, seed=1)).rename(columns={"age": name})
    assert name in nights(rows.assign(**{name: rows[name] + 40})).alerts["column_drift"]


def test_outcomes_of_approved_applicants_alone_show_in_the_status(nights, champion):
    rows = loans(2000, seed=1, odds=3)
    approved = Model(champion).predict_proba(rows)[:, 1] < 0.3
    night = nights(scored(rows), outcomes=rows[approved][["id", "default"]])
    assert (night.status, night.challenger) == ("not_judged", None)
    assert "refused applicants" in night.checks[-1].detail


def test_ids_that_differ_only_in_their_letter_case_are_never_joined_wrongly(nights):
    nights(scored(loans(2, seed=1)).assign(id=["001Ab", "001aB"]))
    late = pd.DataFrame({"id": ["001aB", "001AB"], "default": ["yes", "no"]})
    nights(outcomes=late)
    ((_, kept),) = nights.last.watch.history.read(nights.state.cohorts)
    assert kept["outcome"].tolist() == ["", "yes"]


@pytest.mark.parametrize("weight", ["-3", "abc"])
def test_a_weight_that_training_would_refuse_is_refused(nights, weight):
    nights.settings["data.weight"] = "share"
    night = nights(loans(300, seed=1).assign(share=[weight] + ["1"] * 299))
    assert "'share'" in night.alerts["schema"] and nights.state.rows == 0


def test_the_training_rows_in_a_cumulative_export_are_no_evidence(nights):
    past, new = loans(3000), loans(400, seed=1)
    (overfitted,) = trained(past, {"models": "tree"}).values()
    nights.watch(overfitted.model)
    night = nights(pd.concat([past, new]))
    assert (night.status, nights.state.rows) == ("ok", 3400)
    assert night.metrics["outcome_rate"] == pytest.approx(rate(new).expected, abs=0.01)


def test_checks_by_hand_and_a_half_written_file_are_quiet(nights):
    nights(loans(300, seed=1))
    Path("incoming/today.csv.part").write_text('id,income,age\nL,2,"')
    assert [nights(days=0.002).status for _ in range(4)] == ["no_new_data"] * 4


def test_a_verdict_stands_until_someone_acts(nights):
    for seed in (1, 2):
        nights(loans(1500, seed, odds=4), promotion="manual")
    night, version = nights(promotion="manual"), nights.simulation.challenger.number
    command = f"`calibrant promote loans {version}`"
    assert night.challenger.clearly_better and command in night.advice[-1]
    assert not any("No challenger was built" in note for note in night.notes)
    assert command in status_of("loans", nights.state, "1", version, nights.now).next_step


def test_drift_that_is_accepted_closes_and_lets_challengers_go_on(nights):
    def young(seed, odds=1):
        return loans(6000, seed, odds).query("age < 30")

    assert "`calibrant accept loans`" in " ".join(nights(young(1)).advice)
    assert "column_drift" in accept_changes(nights)
    assert nights(young(2)).status == "ok"
    assert nights(young(3, odds=4)).challenger.built
    assert nights(young(4, odds=4)).challenger.promoted
    older = loans(6000, 5, odds=4).query("age > 65")
    assert "column_drift" in nights(older).alerts


def test_the_models_horizon_is_the_default_of_the_outcome_delay(nights, champion):
    made = champion.provenance.model_copy(update={"horizon": "2d"})
    nights.watch(replace(champion, provenance=made))
    found = [nights(loans(300, seed)) for seed in (1, 2, 3)]
    assert ["brier" in night.metrics for night in found] == [False, False, True]


def test_a_night_that_has_not_run_for_long_is_overdue(nights):
    for seed in (1, 2):
        nights(loans(300, seed))
    soon, late = (
        status_of("loans", nights.state, "1", None, nights.now + timedelta(n)) for n in (1, 4)
    )
    assert (soon.status, late.status, len(late.open_alerts)) == ("ok", "overdue", 1)


@pytest.mark.parametrize("habits", HABITS[::5], ids=lambda each: "-".join(vars(each).values()))
def test_a_clean_feed_raises_no_alert_and_its_books_balance(habits):
    assert not any(clean_feed(habits, nights=6).values())


@pytest.mark.parametrize("seed", [9, 47, 74])
def test_a_history_with_troubles_loses_nothing_and_promotes_nothing_worse(seed):
    found = history_of(seed)
    assert not any(found[name] for name in FAILURES)


def test_accepting_a_change_excuses_its_own_column_alone_and_for_good(nights):
    def rows(count, seed, **changed):
        return loans(count, seed).drop(columns="default").assign(**changed)

    def some_blank(frame):
        return frame["owner"].mask(frame.index % 3 == 0)

    assert "new_blanks" in nights(rows(60, 1, owner=some_blank)).alerts
    accept_changes(nights)
    blanks = rows(2000, 2, age=lambda frame: frame["age"].mask(frame.index % 8 == 0))
    assert "'age'" in nights(blanks).alerts["new_blanks"]
    accept_changes(nights)
    assert nights(rows(500, 3, owner=some_blank)).alerts == {}


def test_rows_that_matured_after_the_last_delivery_of_events_are_not_yet_judged(nights):
    settings, days_rows = {"missing_outcome": "no", "outcome_delay": "1d"}, []
    for day in range(1, 8):
        days_rows.append(loans(700, seed=day))
        events = pd.concat(days_rows).query("default == 'yes'")[["id", "default"]]
        late = events[~events["id"].isin(days_rows[-1]["id"])] if day % 3 == 0 else None
        night = nights(days_rows[-1].drop(columns="default"), outcomes=late, **settings)
        assert "calibration" not in night.alerts and night.challenger is None
    assert nights.state.cohorts[4].known == 700 and nights.state.cohorts[5].known == 0
    nights(outcomes=events, **settings)
    nights(outcomes=events[::-1], **settings)
    assert nights.state.outcomes_heard == days(nights.now)
