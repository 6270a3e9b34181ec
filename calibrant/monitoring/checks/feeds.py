"""The checks of the feeds: whether rows and outcomes come, can be read, and find their place."""

from itertools import pairwise

import numpy as np

from calibrant.errors import counted, listing
from calibrant.monitoring.checks.results import CheckResult, Findings, alert, passed, waiting
from calibrant.monitoring.history.state import Feed, evidence_of
from calibrant.monitoring.intake.join import waiting_outcomes
from calibrant.monitoring.intake.ledger import Intake
from calibrant.monitoring.watch import Watch, days

_MOST_FAULTS_NAMED = 5
_FEWEST_UNJOINED, _FEWEST_OVERDUE = 3, 10
_LATE_START = 0.1
"""In days: how much later than its schedule the night before may have run."""


def check_feeds(watch: Watch, intake: Intake) -> Findings:
    """Check what the intake brought, and what it still lacks."""
    found = Findings([_rows_come(watch, intake), _form(watch, intake)], notes=[*intake.notes])
    found.metrics |= intake.metrics()
    heard = _outcomes_heard(watch, intake)
    found.updates = {"patience_days": watch.settings.patience_days, "outcomes_heard": heard}
    if revised := intake.counts["outcomes_revised"]:
        found.notes.append(f"{counted(revised, 'outcome')} changed, and the latest counts.")
    if (held := watch.history.pending("held")) is not None:
        detail = (
            f"{counted(len(held), 'row')} came with a known id, other values and no new time, such "
            f"as {listing(held['id'].unique(), 3)}. They wait for monitor.repeated_ids."
        )
        found.checks.append(alert("repeated_ids", detail, "choose"))
    if not watch.is_replay:  # It is given all of its outcomes at once.
        found.checks += filter(None, [_outcomes_come(watch, intake), _joins(watch, found.notes)])
    return found


def deliveries(feed: Feed, watch: Watch, intake: Intake) -> list[float]:
    """List the moments, in days, at which a feed brought something new."""
    past = [days(night.at) for night in watch.state.timeline if night.metrics.get(feed)]
    return past + [watch.today] * bool(intake.counts[feed])


def _outcomes_heard(watch: Watch, intake: Intake) -> float:
    """Give the day up to which the feed has told of all events.

    An export that only repeats itself tells that too. A single delivery of everything is no feed.
    """
    moments = deliveries("outcomes", watch, intake)
    is_one_off = len({*moments, *deliveries("rows", watch, intake)}) == 1
    if is_one_off or intake.counts["outcomes_repeated"]:
        return watch.today
    return max([watch.state.outcomes_heard * bool(moments), *moments])


def patience(moments: list[float], watch: Watch) -> float:
    """Give the days that a feed may be silent: the setting's, or more if it is slower."""
    pauses = [later - earlier for earlier, later in pairwise(moments[-10:])]
    return max(watch.settings.patience_days - _LATE_START, 1.25 * float(np.median(pauses or 0)))


def _rows_come(watch: Watch, intake: Intake) -> CheckResult:
    moments, nights = deliveries("rows", watch, intake), watch.state.timeline
    silence = watch.today - max(moments, default=days(nights[0].at) if nights else watch.today)
    brought = f"{intake.phrase('rows')} and {intake.phrase('outcomes')}."
    if silence < patience(moments, watch):
        return passed("new_data", brought)
    detail = f"No new row has come for {counted(round(silence), 'day')}. Tonight brought {brought}"
    return alert("new_data", detail, "deliver")


def _outcomes_come(watch: Watch, intake: Intake) -> CheckResult | None:
    """Count the silence from when rows fell due, so that outcomes which take long are no alert."""
    moments, settings = deliveries("outcomes", watch, intake), watch.settings
    if not (moments or settings.outcomes):
        return None
    last, events_only = max(moments, default=0), settings.missing_outcome is not None
    due = [
        (moment, cohort.rows * watch.rarest_rate if events_only else cohort.rows - cohort.known)
        for cohort in evidence_of(watch.state.cohorts)
        if last < (moment := max(days(cohort.arrived), cohort.dates[1] + (watch.delay or 0)))
        and moment <= watch.today
    ]
    silence = watch.today - max(last, min((moment for moment, _ in due), default=np.inf) - 1)
    if silence < patience(moments, watch) or sum(count for _, count in due) < _FEWEST_OVERDUE:
        return passed("new_outcomes", "No outcome is overdue.")
    detail = f"No new outcome has come for {counted(round(silence), 'day')}."
    if moments or watch.delay is not None:
        return alert("new_outcomes", detail, "deliver")
    return waiting("new_outcomes", f"{detail} If they take longer, set monitor.outcome_delay.")


def _joins(watch: Watch, notes: list[str]) -> CheckResult | None:
    if (left := waiting_outcomes(watch)) is None:
        return None
    notable = left[left["notable"] & (left["arrived"] > watch.state.unjoined_accepted)]
    is_alert = len(notable) >= _FEWEST_UNJOINED
    causes = {
        False: "with no scored row of that id and time",
        True: "that are ambiguous without data.time, since their id was scored more than once",
    }
    detail = " ".join(
        f"Still waiting: {counted(len(part), 'outcome')} {causes[ambiguous]}, such as "
        f"{listing(part['id'].unique(), 3)}."
        for ambiguous, part in (notable if is_alert else left).groupby("ambiguous")
    )
    if is_alert:
        return alert("join", detail, "join")
    notes.append(detail)
    return None


def _form(watch: Watch, intake: Intake) -> CheckResult:
    if problems := intake.problems:
        if more := len(problems[_MOST_FAULTS_NAMED:]):
            problems[_MOST_FAULTS_NAMED:] = [f"That leaves {counted(more, 'more fault')}."]
        # Tomorrow's file with the same fault is the same incident.
        feeds = {location.partition(":")[0] for location in intake.faults}
        return alert("schema", " ".join(problems), "fix" if intake.misread else "fix file", feeds)
    has_faulty_files = any(source.misread_with for source in watch.state.sources.values())
    if "schema" in watch.state.incidents and not intake.has_read and has_faulty_files:
        return waiting("schema", "No file is new.")
    return passed("schema", "No column is absent or unreadable.")
