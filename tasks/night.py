"""The steps of a nightly run: find things out, log them, move aliases, and tell people."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from calibrant.config import Config
from calibrant.errors import InputError
from calibrant.evaluation.assessment import Assessment
from calibrant.monitoring import candidates
from calibrant.monitoring.challengers import building, judging
from calibrant.monitoring.checks import inputs, labelled, outcomes, review, tallies
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.state import PastNight, State
from calibrant.monitoring.intake import arrivals, joining, scoring
from calibrant.monitoring.intake.account import Intake
from calibrant.monitoring.messages import deliver, report_failure
from calibrant.monitoring.night import Night
from calibrant.monitoring.replay import replay
from calibrant.monitoring.summary import LoggedNight, NightSummary
from calibrant.monitoring.watch import Watch
from calibrant.reporting.nights import dated_name, night_files, night_markdown, night_page, run_name
from calibrant.reporting.timeline import timeline_table
from calibrant.tasks.task_pool import name_flow_run, say, step
from calibrant.tracking import nights, registry
from calibrant.tracking.history import open_history
from calibrant.tracking.runs import Run, open_run
from calibrant.tracking.store import open_store
from calibrant.tracking.watched import Owner, Watched, find_watched, history_key, open_watch
from calibrant.workspace.folders import locked, report_path, write_report

load_history = step("open the history")(open_watch)
find_new_files = step("find the new files")(arrivals.find_arrivals)
score_new_rows = step("score the new rows")(scoring.score_new_rows)
join_outcomes = step("join the outcomes")(joining.join_outcomes)
check_outcomes = step("check the outcomes")(outcomes.check_outcomes)
review_findings = step("open and close alerts")(review.review_findings)
assess_champion = step("assess the champion")(candidates.assess_champion)
judge_challenger = step("judge the challenger")(judging.judge_challenger)
build_challenger = step("build a challenger")(building.build_challenger)


@step("load the champion")
def find_champion(config: Config) -> Watched:
    """Load the model that the config watches."""
    if not config.monitor.path and not config.monitor.outcomes:
        raise InputError("Name the new data, or set monitor.path in the config.")
    return find_watched(open_store(create=False), config.watched)


@step("check the inputs")
def check_inputs(watch: Watch, intake: Intake) -> inputs.InputFindings:
    """Check the rows that the ``intake`` has added to the history."""
    say(f"Took in {intake.sentence()}")
    return inputs.check_inputs(watch)


@step("tally the outcomes")
def tally_outcomes(watch: Watch, intake: Intake) -> None:
    """Tally the outcomes that the ``intake`` has added, and those that have matured."""
    tallies.tally_outcomes(watch)


@step("choose the rows to judge")
def gather_outcomes(
    watch: Watch, checked: inputs.InputFindings, tallied: None
) -> labelled.Labelled:
    """Gather the outcomes to judge, once it is known which rows are sound and which are mature."""
    return labelled.gather_outcomes(watch)


@step("score the other candidates")
def rank_candidates(
    watched: Watched, watch: Watch, rows: labelled.Labelled, own: Assessment | None
) -> candidates.Ranking:
    """Rank the champion among the candidates that it was chosen from."""
    return candidates.rank_candidates(watch, rows, own, watched.rivals() if own else {})


_UNFINISHED = "unfinished"
"""A night has this status until it is logged, and so for good if it fails or is killed."""


@contextmanager
def guarding(config: Config) -> Iterator[None]:
    """Wait for any other night of this model to end, and tell people if this one fails."""
    name_flow_run(dated_name(_UNFINISHED, config.watched))
    with locked(f"night-{history_key(config.watched)}"):
        try:
            yield
        except Exception as error:
            tell_of_failure(config, error)
            raise


@contextmanager
def night_run(watched: Watched, kind: str) -> Iterator[Run]:
    """Give the MLflow run of a night or a replay."""
    with open_run(watched.owner.store, watched.experiment, kind) as run:
        nights.log_status(run, dated_name(_UNFINISHED, watched.owner.name), _UNFINISHED)
        yield run


@step("register the challenger")
def register_challenger(run: Run, watched: Watched, night: Night) -> Night:
    """Give a challenger that was built tonight its version."""
    if night.challenger and night.challenger.built:
        return night.with_challenger(version=nights.log_challenger(run, watched, night.challenger))
    return night


@step("log the night")
def log_night(run: Run, night: Night) -> LoggedNight:
    """Log the night, and save the history. Until that last step, the night has not counted."""
    nights.log_rivals(run, night.summary.candidates)
    logged = _publish(run, night, night.watch.state.timeline)
    night.remember(run.id, run.link)
    return logged


@step("move the aliases")
def move_aliases(run: Run, night: Night, logged: LoggedNight) -> LoggedNight:
    """Name a new challenger, or promote one, unless somebody has moved the champion meanwhile."""
    watch, result = night.watch, night.challenger
    if result and result.built:
        registry.name_challenger(run.store, watch.name, str(result.version))
    elif result and night.promotes:
        reason, champion = f"Automatic. {result.detail}", watch.champion.number
        try:
            registry.promote(run.store, watch.name, str(result.version), reason, champion)
        except Exception as error:  # The log says that it was promoted, and must be put right.
            held = night.with_challenger(held=f"the alias could not be moved ({error})")
            watch.state.timeline.pop()
            logged = _publish(run, held, watch.state.timeline)
            watch.state.timeline.append(held.summary.on_timeline())
    return logged


@step("tell people")
def send_messages(watched: Watched, watch: Watch, logged: LoggedNight) -> LoggedNight:
    """Send tonight's message and any that earlier nights could not, and note any failure."""
    notes = _send(watched.owner, watch.history, watch.config)
    return logged.model_copy(update={"notes": [*logged.notes, *notes]})


@step("tell people of the failure")
def tell_of_failure(config: Config, error: Exception) -> None:
    """Open an incident. Where the history is what failed, there is only the message."""
    now = datetime.now(UTC)
    try:
        owner = Owner.of(open_store(create=False), config.watched)
        history = open_history(owner.store, owner.history_run or "")
        report_failure(history.state, config, error, now)
        history.save()
    except Exception:
        report_failure(state := State(), config, error, now)
        _emit(state, config.watched)
        list(deliver(state, os.environ.get(config.monitor.webhook_env)))
    else:
        _send(owner, history, config)


def _send(owner: Owner, history: History, config: Config) -> list[str]:
    state, notes = history.state, []
    before = [each.model_copy() for each in state.outbox]
    for message in state.outbox:
        if message.if_promoted:
            (version, text), message.if_promoted = message.if_promoted, None
            if registry.aliases(owner.store, owner.name).get(registry.CHAMPION) == version:
                message.text = text
    _emit(state, owner.name)
    for message, problem in deliver(state, os.environ.get(config.monitor.webhook_env)):
        outcome = f"delivered {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        if problem:
            outcome = f"The alert did not reach the webhook: {problem}. The next run tries again."
            say(outcome)
            notes.append(outcome)
        nights.log_delivery(owner.store, message.run_id, outcome)
    if state.outbox != before:
        history.save()
    return notes


def _emit(state: State, name: str) -> None:
    resource = {"prefect.resource.id": f"calibrant.model.{name}", "prefect.resource.name": name}
    for message in (each for each in state.outbox if not each.emitted):
        payload = {"text": message.text, "advice": message.advice, "run_id": message.run_id}
        emit_event(message.event, resource, payload=payload)
        message.emitted = True


@step("replay the rows")
def replay_rows(run: Run, watched: Watched, rows: int, config: Config) -> LoggedNight:
    """Replay the config's rows, and log the last batch that alerted or else could be judged."""
    batches: list[NightSummary] = []
    shown, weights = None, {"alert": 2, "ok": 1}
    for number, night in enumerate(replay(watched.owner.name, watched.champion, rows, config), 1):
        batches.append(night.summary.model_copy(update={"batch": number}))
        say(f"Batch {number}: {night.status}")
        if shown is None or weights.get(night.status, 0) >= weights.get(shown[0].status, 0):
            shown = night, batches[-1]
    assert shown is not None
    return _publish(run, shown[0], [], shown[1], batches)


def _publish(
    run: Run,
    night: Night,
    past: Sequence[PastNight],
    summary: NightSummary | None = None,
    batches: list[NightSummary] | None = None,
) -> LoggedNight:
    """Show a night, or a replay's batches, in a report, in MLflow and in Prefect."""
    name, summary = night.watch.name, summary or night.summary
    report = report_path(f"{name}-{'replay' if batches else 'night'}-{run.id[:8]}")
    where = {"run_id": run.id, "report": str(report), "mlflow_url": run.link}
    logged = LoggedNight(**dict(summary), **where, name=name, batches=batches)
    timeline = timeline_table([*past, *(each.on_timeline() for each in batches or [summary])])
    files = night_files(night, timeline)
    page = night_page(logged, timeline, files)
    write_report(report, page)
    run.log_files(files | {"report.html": page.encode()})
    description = night_markdown(logged, run.report_link)
    nights.log_summary(run, logged, description)
    create_markdown_artifact(description, "night", "The night's checks")
    # Prefect colours a run by its state alone, and a night that alerts has completed.
    name_flow_run("🔴 " * bool(logged.open_alerts) + run_name(logged))
    return logged
