"""An alert opens, stays open and closes, and people hear of each change once."""

import pytest

from calibrant.monitoring import messages
from calibrant.monitoring.checks import inputs, outcomes
from calibrant.monitoring.messages import deliver
from samples import loans
from services import webhook_server


def blank(seed, *columns):
    return loans(300, seed).drop(columns="default").assign(**dict.fromkeys(columns))


def test_an_alert_stays_open_across_an_empty_night(nights):
    first = nights(loans(1000, seed=1, odds=3), challenger="none")
    empty = nights(challenger="none")
    assert (empty.status, empty.headline) == ("no_new_data", "No new data, and 1 alert still open")
    assert (empty.open_alerts, empty.advice) == (first.open_alerts, first.advice)
    assert nights(blank(2), challenger="none").status == "alert"


def test_an_alert_on_calibration_closes_when_the_outcomes_are_as_predicted_again(nights):
    nights(loans(1000, seed=1, odds=3), challenger="none")
    assert nights(loans(1000, seed=2), challenger="none").status == "ok"
    assert "Closed, calibration" in nights.messages[-1]


def test_people_hear_when_an_alert_opens_changes_and_closes_and_are_seldom_reminded(nights):
    told = []
    for seed, columns in enumerate([["owner"]] * 16 + [["owner", "region"]] * 2 + [[]] * 2):
        before = len(nights.messages)
        nights(blank(seed + 1, *columns))
        told += [(seed, text) for text in nights.messages[before:]]
    assert [night for night, _ in told] == [0, 14, 16, 18]
    labels = ["New", "Open since 2025-03-03", "Changed", "Closed"]
    for (_, text), label in zip(told, labels, strict=True):
        assert f"{label}, new_blanks" in text
    assert "'owner' (0% to 100% of rows)" in told[0][1] and "`calibrant " in told[0][1]


def test_a_message_that_was_not_delivered_is_sent_by_a_later_run(nights, monkeypatch):
    monkeypatch.setattr(messages._RETRY, "backoff_factor", 0)
    nights(blank(1, "owner"))
    state = nights.state
    with webhook_server(503, 503, 503, 200) as (address, received):
        assert [problem for _, problem in deliver(state, address)] == [
            "it answered with status 503. The next run tries again"
        ]
        assert [problem for _, problem in deliver(state, address)] == [None]
    assert received[-1]["text"] == f"Held since 2025-03-03 02:00 UTC. {received[0]['text']}"
    assert state.outbox == []


@pytest.mark.parametrize("name", ["new_blanks", "calibration"])
def test_a_check_that_fails_stops_no_other_and_loses_no_evidence(nights, monkeypatch, name):
    with monkeypatch.context() as broken:
        if name == "calibration":
            broken.setattr(outcomes, "check_calibration", None)
        else:
            broken.setitem(inputs.INPUT_CHECKS, name, inputs.Check(None, "fix"))
        night = nights(loans(1000, seed=1, odds=4).assign(owner=None))
    statuses = {check.name: check.status for check in night.checks}
    assert statuses.pop(name) == "error" and "error" not in statuses.values()
    assert f"New, {name} error" in nights.messages[-1]
    assert name in nights().alerts
