"""People hear when an incident opens, changes or closes. A message waits until it is delivered."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from calibrant.config import Config, MonitorConfig
from calibrant.errors import InputError
from calibrant.monitoring.checks.advice import ADVICE
from calibrant.monitoring.checks.results import alert
from calibrant.monitoring.history.state import Message, State
from calibrant.monitoring.incidents import Changes, raise_incident
from calibrant.monitoring.webhook import post_alert

ALERT, NOTICE = "calibrant.alert", "calibrant.notice"
"""These name the Prefect events: while an alert is open, and of any other news."""
_MOST_MESSAGES = 20


def is_reminder_due(state: State, now: datetime, settings: MonitorConfig) -> bool:
    """Tell whether an alert has stayed open for long without a word."""
    silence = now - (state.last_told or now)
    return bool(state.incidents) and silence >= timedelta(settings.reminder_days)


def incident_lines(state: State, changes: Changes) -> list[str]:
    """Write a line for each incident that is open or has just closed."""
    labels = dict.fromkeys(changes.opened, "New") | dict.fromkeys(changes.changed, "Changed")
    return [
        f"{labels.get(name, f'Open since {each.since:%Y-%m-%d}')}, {name}: {each.detail}"
        for name, each in state.incidents.items()
    ] + [f"Closed, {name}: its cause is gone." for name in changes.closed]


def enqueue(state: State, message: Message) -> None:
    """Put a message in the outbox. Each lists all open alerts, so the oldest can be spared."""
    state.outbox, state.last_told = [*state.outbox, message][-_MOST_MESSAGES:], message.at


def report_failure(state: State, config: Config, error: Exception, now: datetime) -> None:
    """Open the incident of a night that failed, and tell of it unless people know."""
    kind, changes = type(error).__name__, Changes()
    cause = str(error) if isinstance(error, InputError) else f"{kind}: {str(error)[:300]}"
    raise_incident(state, alert("night", cause, "run again", [kind]), now, changes)
    if changes or is_reminder_due(state, now, config.monitor):
        opening = f"Calibrant alert for {config.watched}. The night failed."
        advice = [ADVICE["run again"]]
        text = "\n".join([opening, *incident_lines(state, changes), *advice])
        enqueue(state, Message(at=now, text=text, event=ALERT, advice=advice))


def deliver(state: State, address: str | None) -> Iterator[tuple[Message, str | None]]:
    """Post the outbox in order. Give each message that was tried, and why it failed if it did."""
    if not address:
        # A run that has the address will send what failed before, and the latest alert.
        latest_alert = [each for each in state.outbox[-1:] if each.event == ALERT]
        state.outbox = [each for each in state.outbox if each.tried or each in latest_alert]
    while address and state.outbox:
        message = state.outbox[0]
        late = f"Held since {message.at:%Y-%m-%d %H:%M} UTC. " * message.tried
        if problem := post_alert(address, late + message.text):
            for each in state.outbox:
                each.tried = True
            yield message, problem
            return
        yield state.outbox.pop(0), None
