"""What the stages of a nightly run are given: the models, the history and the settings."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from calibrant.columns.cases import CaseRoles
from calibrant.columns.cells import name_key
from calibrant.config import Config, EvaluationConfig, MonitorConfig
from calibrant.config.evaluation import Subgroup
from calibrant.config.fields import days_in
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.state import Judgement, State

LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, eq=False)
class Version:
    """A model as the registry knows it."""

    number: str
    model: CalibratedModel
    made: datetime = LONG_AGO


@dataclass(frozen=True)
class OtherColumns(CaseRoles):
    """The columns that are no features. Each is the model's own, or else the config's."""

    subgroups: list[Subgroup] = field(default_factory=list)
    grades: str | list[float] | None = None

    @property
    def breakdown(self) -> list[str]:
        """List the columns that the subgroups and grades are read from."""
        return EvaluationConfig(subgroups=self.subgroups, grades=self.grades).columns


@dataclass(frozen=True, eq=False)
class Watch:
    """One night's view of a model."""

    name: str
    champion: Version
    challenger: Version | None
    history: History
    config: Config
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    follows_alias: bool = True
    """Whether the model is watched as a name's champion, which a challenger could replace."""
    notes: Sequence[str] = ()
    is_replay: bool = False
    """Whether the rows are the lines of a table of the past, each of which is a case."""

    @property
    def model(self) -> CalibratedModel:
        """Give the champion's model."""
        return self.champion.model

    @property
    def settings(self) -> MonitorConfig:
        """Give the config's ``monitor`` section."""
        return self.config.monitor

    @property
    def state(self) -> State:
        """Give the history's state."""
        return self.history.state

    @property
    def today(self) -> float:
        """Give the moment of the night in days since 1970."""
        return days(self.now)

    @property
    def delay(self) -> float | None:
        """Give the days that an outcome takes: `monitor.outcome_delay`, or else the horizon."""
        span, last = self.settings.outcome_delay or self.roles.horizon, self.state.cohorts[-1:]
        is_counter = any(
            c.time is not None and not c.dates[0] <= c.time <= c.dates[1] for c in last
        )
        # Beside a time that is a plain number, a horizon without a unit is not in days.
        return None if not span or (is_counter and span[-1].isdigit()) else days_in(span)

    @property
    def judgement(self) -> Judgement | None:
        """Give an earlier night's verdict on the challenger, which stands until someone acts."""
        number = self.challenger.number if self.challenger else None
        return self.state.judgement_on(number, self.champion.number)

    def ignores(self, column: str) -> bool:
        """Tell whether `monitor.ignore` exempts a column."""
        return name_key(column) in map(name_key, self.settings.ignore)

    @cached_property
    def rarest_rate(self) -> float:
        """Give the share of the rows that the champion expects its rarest class to have."""
        return float(self.model.reference.probabilities.mean(axis=0).min())

    @cached_property
    def roles(self) -> OtherColumns:
        """Name the columns that are no features."""
        made, data, evaluation = self.model.provenance, self.config.data, self.config.evaluation
        own = {role: name or getattr(data, role) for role, name in asdict(self.model.roles).items()}
        named = evaluation.subgroups or made.subgroups
        subgroups = [*named, *(name for name in made.calibrate_by if name not in named)]
        return OtherColumns(**own, subgroups=subgroups, grades=evaluation.grades)


def days(moment: datetime) -> float:
    """Give a moment in days since 1970."""
    return moment.timestamp() / 86_400


def command_for(config: Config) -> str:
    """Give the command of a night with the data and the model that a config names."""
    settings = config.monitor
    outcomes = ["--outcomes", settings.outcomes] if settings.outcomes else []
    data = [settings.path] if settings.path else []
    return shlex.join(["calibrant", "monitor", *data, "--model", config.watched, *outcomes])
