"""These are the steps of a night that find things out. None of them changes what is stored."""

from calibrant.config import Config
from calibrant.errors import InputError
from calibrant.evaluation.assessment import Assessment
from calibrant.monitoring import candidates
from calibrant.monitoring.challengers import building, judging
from calibrant.monitoring.checks import inputs, labelled, outcomes, review, tallies
from calibrant.monitoring.intake import arrivals, joining, scoring
from calibrant.monitoring.intake.account import Intake
from calibrant.monitoring.watch import Watch
from calibrant.tasks.running import say, step
from calibrant.tracking.store import open_store
from calibrant.tracking.watched import Watched, find_watched, open_watch

open_history = step("open the history")(open_watch)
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
