"""Messages to people, which wait in an outbox until a Slack-compatible webhook has taken them."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from html import escape

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from calibrant.monitoring.alerts import Changes, advice_for, raise_incident
from calibrant.monitoring.checks.results import alert
from calibrant.monitoring.history.state import Message, PastNight, State

_ALERT, _NOTICE = "calibrant.alert", "calibrant.notice"
"""The Prefect events: while an alert is open, and of any other news."""
_MOST_MESSAGES = 20
_TIMEOUT_SECONDS = 10
_RETRY = Retry(
    total=2,
    backoff_factor=1,
    allowed_methods=["POST"],
    status_forcelist=[429, 500, 502, 503, 504],
    retry_after_max=30,
    raise_on_status=False,
)
_REFUSALS = (400, 413, 422)
"""The statuses that refuse one message, and say nothing of the next."""
_SHORT = 1900
"""Discord takes 2,000 characters."""


def is_reminder_due(state: State, now: datetime, reminder_days: int) -> bool:
    """Tell whether an alert has stayed open for long without a word."""
    return bool(state.incidents) and now - (state.last_told or now) >= timedelta(reminder_days)


def message_of(
    state: State, changes: Changes, now: datetime, subject: str, rest: list[str], advice: list[str]
) -> Message:
    """Write a message with a line for each incident that is open or has just closed."""
    labels = dict.fromkeys(changes.opened, "New") | dict.fromkeys(changes.changed, "Changed")
    lines = [f"Calibrant{' alert' * bool(state.incidents)} for {subject}"]
    for name, each in state.incidents.items():
        lines.append(
            f"{labels.get(name, f'Open since {each.since:%Y-%m-%d}')}, {name}: {each.detail}"
        )
    lines += [f"Closed, {name}: its cause is gone." for name in changes.closed]
    text = "\n".join(filter(None, [*lines, *rest]))
    return Message(at=now, text=text, event=_ALERT if state.incidents else _NOTICE, advice=advice)


def enqueue(state: State, message: Message) -> None:
    """Put a message in the outbox. Each lists all open alerts, so the oldest can be spared."""
    state.outbox, state.last_told = [*state.outbox, message][-_MOST_MESSAGES:], message.at


def record_failure(state: State, name: str, cause: str, now: datetime, reminder_days: int) -> None:
    """Enter a failed night on the timeline and among the alerts, and tell of it once."""
    changes, before = Changes(), state.incidents.get("night")
    raise_incident(state, alert("night", cause, "run again"), now, changes)
    state.caller.process, alerts = None, [*state.incidents]
    state.timeline.append(
        PastNight(at=now, status="failed", version=state.champion or "", alerts=alerts)
    )
    if not before or before.detail != cause or is_reminder_due(state, now, reminder_days):
        advice = [str(advice_for("run again", name, state))]
        enqueue(
            state, message_of(state, changes, now, f"{name}. The night failed.", advice, advice)
        )


def deliver(state: State, address: str | None) -> Iterator[tuple[Message, str | None]]:
    """Post the outbox in order. Give each message that was tried, and why it failed if it did."""
    if not address:
        # A run that has the address will send what failed before, and the latest alert.
        latest_alert = [each for each in state.outbox[-1:] if each.event == _ALERT]
        state.outbox = [each for each in state.outbox if each.tried or each in latest_alert]
        return
    for message in state.outbox.copy():
        text = f"Held since {message.at:%Y-%m-%d %H:%M} UTC. " * message.tried + message.text
        status, problem = post(address, text)
        if not problem or status in _REFUSALS:
            state.outbox.remove(message)
            yield message, problem
            continue
        for each in state.outbox:
            each.tried = True
        yield message, f"{problem}. The next run tries again"
        return


def post(address: str, text: str) -> tuple[int | None, str | None]:
    """Give the answer's status, and why the text did not arrive, in words free of the address."""
    # Slack reads <...> as a mention or a link, and a column may be named anything.
    text, log = escape(text, quote=False), logging.getLogger("urllib3")
    level = log.level
    log.setLevel(logging.CRITICAL)  # It would log the address, which is a secret.
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
            for body in dict.fromkeys([text, text[:_SHORT]]):
                answer = session.post(
                    address, json={"text": body}, timeout=_TIMEOUT_SECONDS, allow_redirects=False
                )
                if (status := answer.status_code) not in _REFUSALS:
                    break
    except ValueError:
        return None, "its address, or the proxy's, is not an http or https URL"
    except requests.RequestException as error:
        return None, f"it could not be reached ({type(error).__name__})"
    finally:
        log.setLevel(level)
    return status, f"it answered with status {status}" if status >= 300 else None
