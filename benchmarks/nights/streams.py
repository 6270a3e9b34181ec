"""Nights of rows that are drawn from a real table, and a champion that was trained on others."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import config_of, winner_of
from calibrant.columns.table import Table
from calibrant.config import Config, make_config
from calibrant.data.dataset import make_dataset
from calibrant.data.reader import read_table
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.night import Night
from calibrant.monitoring.replay import Simulation
from calibrant.monitoring.watch import Version

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
QUICK = {
    "models": ["logistic", "boosting"],
    "calibrators": ["platt"],
    "evaluation.resamples": 100,
}
_CUSTOMERS_ROWS = 5


@cache
def _rows_of(name: str) -> pd.DataFrame:
    """Give a table's features, and its outcome as the column ``y`` of 0 and 1."""
    config = config_of(name, {"data.test_path": None, "split.ordered": False})
    dataset = make_dataset(read_table(config.data), config)
    return dataset.schema.frame_of(dataset.values).assign(y=dataset.outcomes)


@dataclass
class Stream:
    """A table's rows in two halves: one to train on, and one to draw nights from."""

    table: str
    rows: int
    """So many come each night."""
    rate: float | None = None
    """Events are thinned or thickened to this share."""
    training_rows: int = 5000
    weekend: str | None = None
    """At weekends, rows in the lower half of this column are three times as likely to come."""
    names_the_day: bool = False
    repeats: bool = False
    """Whether each customer has five rows, all with the same values and outcome."""
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.rows, *self.table.encode()])

    @cached_property
    def pool(self) -> pd.DataFrame:
        return _rows_of(self.table).sample(frac=0.5, random_state=self.seed)

    @cached_property
    def config(self) -> Config:
        roles = {"data.target": "y", "data.positive": 1, "data.id": "id", "seed": self.seed}
        group = {"data.group": "customer"} if self.repeats else {}
        return make_config(None, QUICK | roles | group | self.settings)

    @cached_property
    def champion(self) -> CalibratedModel:
        """Train on a week of rows, none of which is drawn twice."""
        days, past = [], _rows_of(self.table).drop(self.pool.index)
        for day in range(-7, 0):
            count = self.training_rows // 7 // (_CUSTOMERS_ROWS if self.repeats else 1)
            chances = self._chances(past, day)
            events = self.rng.binomial(count, chances[past["y"] == 1].sum() / chances.sum())
            drawn = pd.concat(
                past[kept].sample(n, weights=chances[kept], random_state=self.rng)
                for kept, n in ((past["y"] == 1, events), (past["y"] == 0, count - events))
            )
            days.append(self.named(drawn.sample(frac=1, random_state=self.rng), day))
            past = past.drop(drawn.index)
        return winner_of(Table(pd.concat(days, ignore_index=True)), self.config)

    def draw(self, tilt: Any, *shape: int, day: int = 0) -> np.ndarray:
        """Draw positions in the pool. ``tilt`` multiplies the chance of each of its rows."""
        chances = self._chances(self.pool, day) * tilt
        return self.rng.choice(len(chances), shape, p=chances / chances.sum())

    def night(self, day: int) -> pd.DataFrame:
        """Draw a day's rows, with no change."""
        count = self.rows // (_CUSTOMERS_ROWS if self.repeats else 1)
        return self.named(self.pool.iloc[self.draw(1, count, day=day)], day)

    def odds_times(self, factor: float) -> np.ndarray:
        """Give the tilt that multiplies every row's odds, by drawing events more often."""
        return np.where(self.pool["y"], factor, 1.0)

    def _chances(self, rows: pd.DataFrame, day: int) -> np.ndarray:
        chances, share = np.ones(len(rows)), rows["y"].mean()
        if self.rate:
            chances *= np.where(rows["y"], self.rate / share, (1 - self.rate) / (1 - share))
        if self.weekend and day % 7 > 4:
            chances *= np.where(rows[self.weekend] < self.pool[self.weekend].median(), 3, 1)
        return chances

    def named(self, rows: pd.DataFrame, day: int) -> pd.DataFrame:
        def names(count: int) -> list[str]:
            return [f"D{day}-{number}" for number in range(count)]

        if self.repeats:
            rows = rows.assign(customer=names(len(rows)))
            rows = rows.iloc[np.repeat(range(len(rows)), _CUSTOMERS_ROWS)]
        if self.names_the_day:
            rows = rows.assign(weekday=f"{MONDAY + timedelta(day):%a}")
        return rows.assign(id=names(len(rows))).reset_index(drop=True)

    def watch(
        self, arrivals: Iterable[tuple[pd.DataFrame, pd.DataFrame | None]]
    ) -> Iterator[Night]:
        """Run a night on each pair of rows and late outcomes, starting from an empty history."""
        config = make_config(self.config, {"monitor.challenger": "none"})
        with TemporaryDirectory() as folder:
            storage = Storage(Path(folder)).start()
            nights = Simulation(self.table, Version("1", self.champion), storage, assesses=False)
            for day, (rows, late) in enumerate(arrivals):
                outcomes = [] if late is None else [Table(late, f"outcomes {day}")]
                now = MONDAY + timedelta(day + 1)
                night = nights.night(config, now, [Table(rows, f"rows {day}")], outcomes)
                assert all(each.status != "error" for each in night.summary.checks), night.summary
                yield night
