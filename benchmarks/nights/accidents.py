"""Random histories with accidents, under automatic promotion. The true probabilities are known."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import show, winner_of
from benchmarks.nights.streams import MONDAY, QUICK
from benchmarks.simulation import Rng
from calibrant.columns.table import Table
from calibrant.config import Config, make_config
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.simulation import Simulation
from calibrant.monitoring.watch import Version

HISTORIES, NIGHTS = 200, 20
ROLES = {"data.target": "default", "data.id": "id", "models": ["logistic"]}


def loans(rng: Rng, rows: int, level: float, prefix: str = "L") -> pd.DataFrame:
    """Draw loans whose log odds of default lie about ``level``, with their true ``chance``."""
    income, age = rng.lognormal(3.9, 0.3, rows).round(2), rng.integers(18, 80, rows)
    region = rng.choice(["north", "south", "east"], rows)
    chance = expit(level + (52 - income) / 16 + (45 - age) / 30 + (region == "south"))
    return pd.DataFrame(
        {
            "id": pd.Series(range(rows)).astype("str").radd(f"{prefix}-"),
            "income": income,
            "age": age,
            "region": region,
            "default": np.where(rng.random(rows) < chance, "yes", "no"),
            "chance": chance,
        }
    )


@dataclass
class Delivery:
    """A delivery is the two files of one day, which an accident may spoil."""

    rows: pd.DataFrame
    outcomes: pd.DataFrame
    rng: Rng
    cut: int = 0

    def write(self, name: object) -> None:
        text = self.rows.to_csv(index=False)
        Path(f"incoming/{name}.csv").write_text(text[: len(text) - self.cut])
        self.outcomes.to_csv(f"outcomes/{name}.csv", index=False)

    def bad_news_first(self) -> None:
        chance = np.where(self.outcomes["default"] == "yes", 0.8, 0.25)
        self.outcomes = self.outcomes[self.rng.random(len(chance)) < chance]

    def only_bad_news(self) -> None:
        self.outcomes = self.outcomes[self.outcomes["default"] == "yes"]

    def cents(self) -> None:
        self.rows["income"] *= 100

    def other_currency(self) -> None:
        self.rows["income"] *= 0.4

    def blank_column(self) -> None:
        self.rows["income"] = np.nan

    def lost_column(self) -> None:
        del self.rows["age"]

    def renamed_category(self) -> None:
        self.rows = self.rows.replace("south", "S")

    def all_repaid(self) -> None:
        self.outcomes["default"] = "no"

    def same_ids(self) -> None:
        for table in (self.rows, self.outcomes):
            table["id"] = [f"C-{number}" for number in table.index]

    def lower_case_ids(self) -> None:
        self.outcomes["id"] = self.outcomes["id"].str.lower()

    def renamed_outcome(self) -> None:
        self.outcomes.columns = ["id", "defaulted"]

    def rounded(self) -> None:
        self.rows["income"] = self.rows["income"].round()

    def cut_short(self) -> None:
        self.cut = 3

    def readme(self) -> None:
        Path("incoming/README.txt").write_text("Drop the nightly exports here.\n")


ACCIDENTS: list[Callable[[Delivery], None]] = [
    getattr(Delivery, name)
    for name, each in vars(Delivery).items()
    if callable(each) and name[0] != "_" and name != "write"
]


@cache
def _champion(level: float, seed: int) -> CalibratedModel:
    rows = loans(np.random.default_rng(seed), 5000, level).drop(columns="chance")
    return winner_of(Table(rows), make_config(None, QUICK | ROLES))


def _overfitted(rows: pd.DataFrame) -> CalibratedModel:
    """Train a challenger by hand, on a table that holds rows which the nights will see."""
    settings = {"models": {"tree": {"min_samples_leaf": 1, "max_depth": 30}}, "calibrators": "raw"}
    return winner_of(Table(rows), make_config(None, QUICK | ROLES | settings))


def _true_brier(model: CalibratedModel, rows: pd.DataFrame) -> float:
    said, chance = model.probabilities(model.schema.values_of(rows))[:, 1], rows["chance"]
    return float(((said - chance) ** 2 + chance * (1 - chance)).mean())


def _history(seed: int, config: Config) -> Counter[str]:
    """Run one history. In half of them the odds truly change, so that promotions are due."""
    rng, found = np.random.default_rng(seed), Counter[str]()
    usual, size = rng.choice([-1.6, -3.5], p=[0.75, 0.25]), rng.choice([300, 600, 1500])
    change = rng.choice([-1, 1]) * rng.uniform(0.4, 1.2) * (seed % 2)
    levels = usual + change * (np.arange(NIGHTS) >= rng.integers(12))
    spells = [
        (rng.choice(ACCIDENTS), range(start, start + rng.integers(1, 8)), rng.random() < 0.5)
        for start in rng.integers(NIGHTS - 2, size=rng.integers(1, 4))
    ]
    by_hand = rng.integers(NIGHTS) if rng.random() < 0.1 else None
    champion = Version("1", _champion(usual, seed % 5))
    nights = Simulation("loans", champion, Storage(Path("history")).start(), assesses=False)
    days = [loans(rng, size, level, f"D{day}") for day, level in enumerate(levels)]

    def delivery(day: int) -> Delivery:
        return Delivery(days[day].iloc[:, :4].copy(), days[day][["id", "default"]].copy(), rng)

    for day, level in enumerate(levels):
        today, now = delivery(day), MONDAY + timedelta(day)
        for accident, spell, is_mended in sorted(spells, key=lambda e: ACCIDENTS.index(e[0])):
            if day in spell:
                accident(today)
            for earlier in spell if is_mended and day == spell.stop else ():
                delivery(earlier).write(earlier)
        today.write(day)
        if day == by_hand:
            table = pd.concat(days[max(day - 2, 0) : day + 1]).drop(columns="chance")
            nights.challenger = Version("by hand", _overfitted(table), now - timedelta(hours=1))
        before, night = nights.champion, nights.night(config, now)
        if night.promotes:
            fresh = loans(np.random.default_rng(0), 20_000, level)
            worse = _true_brier(nights.champion.model, fresh) > _true_brier(before.model, fresh)
            found.update({"promotions": 1, "to a worse model": int(worse)})
            if worse:
                print(f"History {seed}, night {day}: {spells}", file=sys.stderr, flush=True)
    found.update({"histories": 1, "with a promotion": int(found["promotions"] > 0)})
    return found


def accidents(seeds: range = range(HISTORIES)) -> None:
    """Show how many promotions there were, and how many of them made the true Brier score worse."""
    totals = {name: Counter[str]() for name in ("never change", "change once")}
    watched = {"path": "incoming", "outcomes": "outcomes", "promotion": "automatic"}
    for seed in seeds:
        method = {"challenger": "retrain" if seed % 10 < 2 else "recalibrate"}
        config = make_config(None, QUICK | ROLES | {"monitor": watched | method})
        with TemporaryDirectory() as folder, chdir(folder):
            for name in ("incoming", "outcomes"):
                Path(name).mkdir()
            [*totals.values()][seed % 2].update(_history(seed, config))
        if seed % 20 == 19:
            print(totals, file=sys.stderr, flush=True)
    columns = ["histories", "with a promotion", "promotions", "to a worse model"]
    rows = [
        {"the true odds": name} | {c: each[c] for c in columns} for name, each in totals.items()
    ]
    show(f"Histories of {NIGHTS} nights, each with one to three accidents", pd.DataFrame(rows))
