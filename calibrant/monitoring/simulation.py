"""This runs nights with no server: for a replay of past rows, and for studies."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from calibrant.columns.table import Table
from calibrant.config import Config
from calibrant.monitoring.candidates import assess_champion
from calibrant.monitoring.challengers.building import build_challenger
from calibrant.monitoring.challengers.judging import judge_challenger
from calibrant.monitoring.checks.inputs import check_inputs
from calibrant.monitoring.checks.labelled import gather_outcomes
from calibrant.monitoring.checks.outcomes import check_outcomes
from calibrant.monitoring.checks.review import Review, review_findings
from calibrant.monitoring.checks.tallies import tally_outcomes
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.intake.account import Intake
from calibrant.monitoring.intake.arrivals import arrival_of, find_arrivals
from calibrant.monitoring.intake.joining import join_outcomes
from calibrant.monitoring.intake.scoring import score_new_rows
from calibrant.monitoring.night import Night
from calibrant.monitoring.watch import Version, Watch


def run_checks(watch: Watch, intake: Intake) -> Review:
    """Run one after another the checks that the nightly flow runs side by side."""
    inputs = check_inputs(watch)
    tally_outcomes(watch)
    labelled = gather_outcomes(watch)
    return review_findings(watch, intake, inputs, labelled, check_outcomes(watch, labelled))


@dataclass(eq=False)
class Simulation:
    """A simulation takes the steps of the nightly flow, and stands in for the registry."""

    name: str
    champion: Version
    storage: Storage
    challenger: Version | None = None
    assesses: bool = True
    """Whether nights also measure the champion's metrics, on which no check depends."""

    def watch(self, config: Config, now: datetime) -> Watch:
        """Open the history for a night."""
        return Watch(self.name, self.champion, self.challenger, History(self.storage), config, now)

    def night(
        self,
        config: Config,
        now: datetime,
        rows: Sequence[Table] = (),
        outcomes: Sequence[Table] = (),
        all_new: bool = False,
    ) -> Night:
        """Run a night on the files that the config names, and on these tables."""
        watch = self.watch(config, now)
        intake = find_arrivals(watch)
        intake.arrivals += [arrival_of(watch, "rows", e.origin, [e].copy) for e in rows]
        intake.arrivals += [arrival_of(watch, "outcomes", e.origin, [e].copy) for e in outcomes]
        join_outcomes(watch, score_new_rows(watch, intake, all_new))

        review = run_checks(watch, intake)
        challenge = build_challenger(watch, review, judge_challenger(watch, review))
        assessment = assess_champion(watch, review.labelled) if self.assesses else None
        return self._act(Night(watch, review, challenge, assessment))

    def _act(self, night: Night) -> Night:
        challenger = self.challenger
        if night.challenger and night.challenger.built:
            number = f"replay-{len(night.watch.state.timeline) + 1}"
            challenger = Version(number, night.challenger.model, night.watch.now)
            night = night.with_challenger(version=number)
        night.remember()
        if challenger and night.promotes:
            self.champion, challenger = challenger, None
        self.challenger = challenger
        return night
