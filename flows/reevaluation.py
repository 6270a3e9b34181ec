"""The nightly job: is the champion still calibrated?"""

from typing import Any

from prefect import flow

from calibrant.config import ComputeConfig, Config, make_config
from calibrant.errors import InputError
from calibrant.flows.recovery import sign_run
from calibrant.monitoring.night import Night
from calibrant.monitoring.watch import Watch
from calibrant.tasks.night import (
    assess_champion,
    build_challenger,
    check_inputs,
    check_outcomes,
    find_champion,
    find_new_files,
    gather_outcomes,
    guarding,
    join_outcomes,
    judge_challenger,
    load_history,
    log_night,
    move_aliases,
    night_run,
    rank_candidates,
    register_challenger,
    replay_rows,
    review_findings,
    score_new_rows,
    send_messages,
    tally_outcomes,
)
from calibrant.tasks.task_pool import Pool, say, workers
from calibrant.tracking.watched import Watched
from calibrant.workspace.folders import DEFAULT_CONFIG


@flow(name="reevaluate", on_running=[sign_run])
def reevaluate(config: str | Config | None = None, restart: bool = False) -> dict[str, Any] | None:
    """Check the champion on all the rows and outcomes that it has not seen yet.

    Args:
        config: The path of a YAML config, or the settings themselves. By default calibrant.yaml.
        restart: Set the model's history aside, and start a new one.
    """
    if config is None and not (
        DEFAULT_CONFIG.exists() and make_config(DEFAULT_CONFIG).monitor.path
    ):
        say(f"Nothing is watched. Set monitor.path in {DEFAULT_CONFIG}.")
        return None
    config = make_config(config or DEFAULT_CONFIG)
    with guarding(config), workers(ComputeConfig()) as (_, submit):
        watched = find_champion(config)
        watch = submit(load_history, watched, config, restart).result()
        with night_run(watched, "night") as run:
            night = _judge(watched, watch, submit)
            night = submit(register_challenger, run, watched, night).result()
            logged = submit(log_night, run, night).result()
            logged = submit(move_aliases, run, night, logged).result()
        logged = submit(send_messages, watched, watch, logged).result()
    if failure := night.review.intake.failure:  # All else has run, and people have been told.
        raise InputError(failure)
    return logged.document()


def _judge(watched: Watched, watch: Watch, submit: Pool) -> Night:
    """Take in what is new, run the checks side by side, and settle on a challenger."""
    files = submit(find_new_files, watch)
    scored = submit(score_new_rows, watch, files)
    intake = submit(join_outcomes, watch, scored)

    inputs = submit(check_inputs, watch, intake)
    tallied = submit(tally_outcomes, watch, intake)
    labelled = submit(gather_outcomes, watch, inputs, tallied)
    outcomes = submit(check_outcomes, watch, labelled)
    assessment = submit(assess_champion, watch, labelled)
    ranking = submit(rank_candidates, watched, watch, labelled, assessment)

    review = submit(review_findings, watch, intake, inputs, labelled, outcomes)
    standing = submit(judge_challenger, watch, review)
    challenge = submit(build_challenger, watch, review, standing)

    for step in (files, scored, intake, inputs, tallied, labelled, outcomes, review, standing):
        step.result()  # In order, so that a failure is raised by its cause.
    return Night(watch, review.result(), challenge.result(), assessment.result(), ranking.result())


@flow(name="replay")
def replay(config: Config, rows: int) -> dict[str, Any]:
    """Show what nights of that many rows would have found. It changes no history and no alias."""
    watched = find_champion(config)
    with night_run(watched, "replay") as run:
        return replay_rows(run, watched, rows, config).document()
