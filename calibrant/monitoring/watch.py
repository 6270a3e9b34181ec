"""A watch is all that the steps of a night share: the models, the history and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from calibrant.columns.cells import name_key
from calibrant.config import Config, EvaluationConfig, MonitorConfig
from calibrant.config.evaluation import Subgroup
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.state import State

LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, eq=False)
class Version:
    """This is a model as the registry knows it."""

    number: str
    model: CalibratedModel
    made: datetime = LONG_AGO


@dataclass(frozen=True)
class Roles:
    """These columns are no features. Each is the model's own, or else the config's."""

    id: str | None
    time: str | None
    group: str | None
    weight: str | None
    subgroups: list[Subgroup]
    grades: str | list[float] | None

    @property
    def breakdown(self) -> list[str]:
        """List the columns that the subgroups and grades are read from."""
        return EvaluationConfig(subgroups=self.subgroups, grades=self.grades).columns


@dataclass(frozen=True, eq=False)
class Watch:
    """This is one night's view of a model."""

    name: str
    champion: Version
    challenger: Version | None
    history: History
    config: Config
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    follows_alias: bool = True
    """Whether the model is watched as a name's champion, which a challenger could replace."""
    notes: Sequence[str] = ()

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

    def ignores(self, column: str) -> bool:
        """Tell whether `monitor.ignore` exempts a column."""
        return name_key(column) in map(name_key, self.settings.ignore)

    @cached_property
    def rarest_rate(self) -> float:
        """Give the share of the rows that the champion expects its rarest class to have."""
        return float(self.model.reference.probabilities.mean(axis=0).min())

    @cached_property
    def roles(self) -> Roles:
        """Name the columns that are no features."""
        schema, made, data = self.model.schema, self.model.provenance, self.config.data
        named = self.config.evaluation.subgroups or made.subgroups
        return Roles(
            schema.id or data.id,
            schema.time or data.time,
            made.group or data.group,
            made.weight or data.weight,
            [*named, *(name for name in made.calibrate_by if name not in named)],
            self.config.evaluation.grades,
        )


def days(moment: datetime) -> float:
    """Give a moment in days since 1970."""
    return moment.timestamp() / 86_400
