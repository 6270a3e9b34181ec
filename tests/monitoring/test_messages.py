import logging
import time
from datetime import UTC, datetime

import pytest

from calibrant.monitoring import messages
from calibrant.monitoring.history.state import Message, State
from calibrant.monitoring.messages import deliver, post
from services import webhook_server


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(messages._RETRY, "backoff_factor", 0)


def test_an_alert_is_retried_until_it_arrives_as_plain_text(caplog):
    caplog.set_level(logging.DEBUG)
    with webhook_server(503, 429, 200) as (address, received):
        assert post(address, "Drift in <!channel> & co") == (200, None)
    assert received == [{"text": "Drift in &lt;!channel&gt; &amp; co"}] * 3
    assert "secret" not in caplog.text


def test_a_refusal_is_told_and_not_retried():
    with webhook_server(404) as (address, received):
        assert post(address, "text") == (404, "it answered with status 404")
    assert len(received) == 1


def test_a_message_that_is_refused_is_shortened_and_holds_up_no_other():
    texts = ["long " * 1000, "second"]
    state = State(outbox=[Message(at=datetime.now(UTC), text=each, event="") for each in texts])
    with webhook_server(400, 400, 200) as (address, received):
        problems = [problem for _, problem in deliver(state, address)]
    assert (problems, state.outbox) == (["it answered with status 400", None], [])
    assert [len(each["text"]) for each in received] == [5000, 1900, 6]


def test_a_server_that_never_answers_times_out(monkeypatch, caplog):
    monkeypatch.setattr(messages, "_TIMEOUT_SECONDS", 0.1)
    with webhook_server(None, None, None) as (address, _):
        assert post(address, "text")[1].startswith("it could not be reached")
    assert "secret" not in caplog.text


def test_a_wrong_address_is_not_repeated():
    assert post("secret", "text")[1] == "its address, or the proxy's, is not an http or https URL"


def test_a_request_to_wait_is_obeyed(monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    with webhook_server(429, 200, retry_after=6) as (address, _):
        assert post(address, "text") == (200, None)
    assert pauses == [6]
