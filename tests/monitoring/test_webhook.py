import logging

import pytest

from calibrant.monitoring import webhook
from calibrant.monitoring.webhook import post_alert
from services import webhook_server


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "_PAUSES", (0, 0, 0))


def test_an_alert_is_retried_until_it_arrives_as_plain_text(caplog):
    caplog.set_level(logging.DEBUG)
    with webhook_server(503, 429, 200) as (address, received):
        assert post_alert(address, "Drift in <!channel> & co") is None
    assert received == [{"text": "Drift in &lt;!channel&gt; &amp; co"}] * 3
    assert "secret" not in caplog.text


def test_a_refusal_is_told_and_not_retried():
    with webhook_server(404) as (address, received):
        assert post_alert(address, "text") == "it answered with status 404"
    assert len(received) == 1


def test_a_server_that_never_answers_times_out(monkeypatch):
    monkeypatch.setattr(webhook, "_TIMEOUT_SECONDS", 0.1)
    with webhook_server(None, None, None) as (address, _):
        assert post_alert(address, "text") == "it could not be reached (ReadTimeout)"


def test_a_wrong_address_is_not_repeated():
    assert post_alert("secret", "text") == "its address is not an http or https URL"


def test_a_request_to_wait_is_obeyed(monkeypatch):
    monkeypatch.setattr(webhook.time, "sleep", (pauses := []).append)
    with webhook_server(429, 200, retry_after=6) as (address, _):
        assert post_alert(address, "text") is None
    assert pauses == [0, 6]
