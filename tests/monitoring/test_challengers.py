"""Challengers mend what has changed, and no accident puts one in the champion's place."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant import Model
from calibrant.models.storage import load_model, save_model
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.replay import replay
from calibrant.monitoring.watch import Version
from samples import config_for, loans, model, trained


@pytest.fixture
def automatic(nights):
    nights.settings["monitor.promotion"] = "automatic"
    return nights


def test_a_recalibrated_challenger_mends_a_shift_and_waits_for_a_hand(nights, champion):
    nights(loans(2000, seed=1, odds=4))
    night, later = nights(loans(2000, seed=2, odds=4)), loans(5000, seed=3, odds=4)
    assert night.challenger.clearly_better and not night.challenger.promoted
    assert f"`calibrant promote loans {night.challenger.version}`" in night.advice[-1]
    challenger = nights.simulation.challenger.model
    said = Model(challenger).predict_proba(later)[:, 1].mean()
    assert said == pytest.approx((later["default"] == "yes").mean(), abs=0.03)
    assert np.array_equal(challenger.reference.values, champion.reference.values, equal_nan=True)


def test_a_challenger_is_promoted_only_on_rows_that_came_after_it(automatic):
    first = automatic(loans(2000, seed=1, odds=4))
    assert (first.challenger.built, first.challenger.promoted) == (True, False)
    assert "is a new challenger" in first.headline
    second = automatic(loans(1000, seed=2, odds=4))
    assert second.challenger.promoted and second.challenger.detail.startswith("On 1,000 rows")
    assert "is now the champion" in second.headline
    third = automatic(loans(1000, seed=3, odds=4))
    assert (third.status, third.open_alerts) == ("ok", [])


@pytest.mark.parametrize("made", ["after the rows came", "before"])
def test_a_challenger_is_not_judged_on_rows_of_its_training_table(automatic, made):
    rows = loans(1000, seed=1)
    (overfitted,) = trained(pd.concat([loans(), rows]), {"models": "tree"}).values()
    if made == "after the rows came":
        automatic(rows.drop(columns="default"))
    automatic.challenge_with(overfitted.model)
    night = automatic(rows)
    assert night.challenger is None and any("that it has not seen" in n for n in night.notes)
    assert automatic(loans(300, seed=2)).challenger.detail.startswith(("On 29", "On 300 rows"))


@pytest.mark.parametrize(
    "accident",
    [
        lambda rows: rows.assign(income=rows["income"] * 100),
        lambda rows: rows.replace("south", "S"),
        lambda rows: rows.drop(columns="income"),
    ],
    ids=["cents", "a renamed category", "a lost column"],
)
def test_broken_data_promote_nothing_and_stay_an_alert_until_they_are_fixed(automatic, accident):
    for seed in range(1, 5):
        night = automatic(accident(loans(1500, seed)))
        assert (night.status, night.challenger) == ("alert", None)
        assert night.advice[0].startswith("Fix the data")
    assert automatic(loans(1500, seed=5)).status == "ok"


def test_a_spell_of_outcomes_that_all_say_no_promotes_nothing_once_it_ends(automatic):
    automatic(loans(1000, seed=1))
    for seed in range(2, 10):
        assert "calibration" in automatic(loans(200, seed).assign(default="no")).alerts
    automatic(loans(200, seed=10))
    assert automatic.simulation.champion.number == "1"


def test_retraining_mends_what_no_calibrator_can_but_a_person_must_promote_it(automatic):
    for seed in (1, 2):
        rows = loans(2000, seed)
        night = automatic(rows.assign(income=100 - rows["income"]), challenger="retrain")
    assert night.challenger.clearly_better
    assert (night.challenger.promoted, night.challenger.held) == (
        False,
        "discrimination has fallen",
    )
    challenger = Model(automatic.simulation.challenger.model)
    poor, rich = challenger.predict_proba(rows.iloc[[0, 0]].assign(income=[20, 80]))[:, 1]
    assert rich > poor + 0.5


def test_a_retrained_challenger_stores_no_more_than_its_champion_might(nights):
    settings = {"models": "logistic", "data.min_cases": 40}
    nights.watch(trained(loans(3000), settings)["logistic+platt"].model)
    nights(loans(2000, seed=1, odds=4), challenger="retrain")
    assert nights.simulation.challenger.model.provenance.min_cases == 40


def test_retraining_keeps_weights_groups_and_time(nights):
    nights.settings |= {"data.weight": "share", "data.group": "branch", "data.time": "day"}
    rows = loans(3000, seed=1).assign(branch=np.arange(3000) // 2, day=np.arange(3000) // 100)
    nights(rows.assign(share=np.where(rows["default"] == "yes", 4, 1)), challenger="retrain")
    challenger = nights.simulation.challenger.model
    bad = (rows["default"] == "yes").mean()
    said = np.average(Model(challenger).predict_proba(rows)[:, 1])
    assert said > bad + 0.15
    assert (challenger.provenance.group_size, challenger.provenance.ordered) == (2, True)


def test_a_challenger_that_is_no_better_is_not_promoted(automatic):
    automatic.challenge_with(model("tree"))
    result = automatic(loans(1000, seed=1)).challenger
    assert (result.version, result.clearly_better, result.promoted) == ("2", False, False)


def test_a_challenger_is_not_judged_without_its_columns(nights, champion):
    nights.challenge_with(champion)
    nights.watch(
        trained(loans().drop(columns="age"), {"models": "logistic"})["logistic+platt"].model
    )
    night = nights(loans(300, seed=1).drop(columns="age"))
    assert night.challenger is None and "it also needs 'age'" in night.notes[-1]
    assert nights(loans(300, seed=2)).challenger.version == "2"


def test_a_readme_among_the_rows_blocks_no_challenger(nights):
    Path("incoming/README.txt").write_text("Drop the nightly exports here.\n")
    night = nights(loans(1500, seed=1, odds=4))
    assert (list(night.alerts), night.challenger.built) == (["calibration"], True)


def test_a_challenger_that_is_not_built_has_its_reason(nights):
    night = nights(loans(1500, seed=1, odds=4), challenger="none")
    assert "No challenger was built: monitor.challenger is none." in night.notes


def test_the_other_candidates_show_whether_the_pick_still_holds(nights, champion):
    nights.watch(model("tree"))
    rivals = {champion.name: lambda: champion, "lost": lambda: load_model(Path("nowhere"))}
    nights.simulation.rivals = lambda: rivals
    night = nights(loans(1000, seed=1))
    assert [each.name for each in night.candidates] == ["logistic+platt", "tree+platt"]
    assert "lost could not be scored" in " ".join(night.notes)
    assert "logistic+platt would be picked" in " ".join(night.notes)


def test_a_replay_finds_the_change_and_automatic_recalibration_ends_it(champion):
    pd.concat([loans(2000, 1), loans(3000, 2, odds=4)]).to_csv("year.csv", index=False)

    def statuses(promotion):
        config = config_for({"monitor.promotion": promotion, "monitor.path": "year.csv"})
        return [
            each.summary.status for each in replay("loans", Version("1", champion), 1000, config)
        ]

    assert statuses("manual") == ["ok", "ok", "alert", "alert", "alert"]
    assert statuses("automatic") == ["ok", "ok", "alert", "alert", "ok"]


def test_a_fall_in_events_must_last_a_week_before_it_promotes_by_itself(automatic):
    found = [automatic(loans(1000, seed, odds=0.25), days=2).challenger for seed in range(1, 6)]
    assert found[1].clearly_better and "under a week" in found[1].held
    assert [each.promoted for each in found] == [False] * 4 + [True]


def test_outcomes_on_the_wrong_rows_promote_nothing(automatic):
    for seed in range(1, 4):
        rows = loans(2000, seed)
        moved = rows["default"].mask(rows.index % 2 == 0, np.roll(rows["default"], 1))
        night = automatic(rows.assign(default=moved))
    assert "discrimination" in night.alerts and automatic.simulation.champion.number == "1"


def test_a_model_that_was_saved_and_loaded_elsewhere_is_judged_alike(nights, champion):
    save_model(champion, Path("saved"))
    rows, found = loans(3000, seed=1, odds=1.6).query("age < 60"), []
    for number, each in enumerate([champion, load_model(Path("saved"))]):
        nights.simulation.storage = Storage(Path(f"history-{number}").resolve()).start()
        nights.watch(each)
        found.append(nights(*[rows][number:], days=0, challenger="none"))
    assert found[0].alerts and found[0].checks == found[1].checks
