import numpy as np
import pandas as pd
import pytest

from calibrant import Model
from calibrant.data.table import Table
from calibrant.monitoring.history import Version
from calibrant.monitoring.replay import replay
from samples import config_for, loans, model


def test_a_recalibrated_challenger_mends_a_shift_and_waits_for_a_hand(watch):
    night, later = watch.night(loans(2000, seed=1, odds=4)), loans(5000, seed=2, odds=4)
    assert night.duel.clearly_better and not night.promote
    said = Model(night.duel.challenger).predict_proba(later)[:, 1].mean()
    assert said == pytest.approx((later["default"] == "yes").mean(), abs=0.03)


def test_a_challenger_is_judged_on_later_rows_than_it_was_built_from(watch, champion):
    rows = loans(1000, seed=1, odds=4)
    duel = watch.night(rows).duel
    assert duel.detail.startswith("On 300 rows")
    assert np.array_equal(
        np.sort(duel.challenger.reference.values, axis=0),
        np.sort(champion.schema.values_of(rows[:700]), axis=0),
        equal_nan=True,
    )


def test_retraining_mends_what_no_calibrator_can(watch):
    rows = loans(2000, seed=1)
    turned = rows.assign(income=100 - rows["income"])
    night = watch.night(turned, challenger="retrain", promotion="automatic")
    assert night.promote
    poor, rich = Model(night.duel.challenger).predict_proba(rows[:2].assign(income=[20, 80]))[:, 1]
    assert poor < 0.1 and rich > 0.4


def test_a_challenger_that_is_no_better_is_not_promoted(watch):
    watch.challenger = Version("2", model("tree"))
    night = watch.night(loans(1000, seed=1), promotion="automatic")
    assert (night.duel.version, night.duel.clearly_better, night.promote) == ("2", False, False)


def test_the_other_candidates_show_whether_the_pick_still_holds(watch, champion):
    watch.champion = Version("1", model("tree"))
    night = watch.night(loans(1000, seed=1), rivals=lambda: {champion.name: champion})
    assert list(night.rivals) == ["logistic+platt", "tree+platt"]
    assert "logistic+platt would be picked" in night.notes[-1]


def test_a_replay_finds_the_change_and_automatic_recalibration_ends_it(champion):
    history = Table(pd.concat([loans(2000, 1), loans(3000, 2, odds=4)], ignore_index=True))

    def statuses(promotion):
        config = config_for({"monitor.promotion": promotion})
        return [each.status for each in replay(Version("1", champion), [history], [], 1000, config)]

    assert statuses("manual") == ["ok", "ok", "alert", "alert", "alert"]
    assert statuses("automatic") == ["ok", "ok", "alert", "ok", "ok"]
