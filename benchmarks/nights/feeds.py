"""Made-up feeds of loans: a product of habits, with troubles on top. The true chances are known."""

from collections.abc import Container
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.nights.streams import MONDAY
from benchmarks.simulation import Rng

USUAL = -1.6
"""The level of the log odds in training, at which about 26% of the loans default."""
FEATURES = ["balance", "income", "age", "region"]
"""No two loans have the same balance, and no trouble changes it, so it tells which is which."""
_WINDOW, _DELAY = 4, 2


def loans(rng: Rng, rows: int, level: float, prefix: str = "L") -> pd.DataFrame:
    """Draw loans whose log odds of default lie about ``level``, with their true ``chance``."""
    income, age = rng.lognormal(3.9, 0.3, rows).round(2), rng.integers(18, 80, rows)
    region = rng.choice(["north", "south", "east"], rows)
    chance = expit(level + (52 - income) / 16 + (45 - age) / 30 + (region == "south"))
    return pd.DataFrame(
        {
            "id": pd.Series(range(rows)).astype("str").radd(f"{prefix}-"),
            "balance": rng.uniform(1000, 9000, rows).round(8),
            "income": income,
            "age": age,
            "region": region,
            "default": np.where(rng.random(rows) < chance, "yes", "no"),
            "chance": chance,
        }
    )


@dataclass(frozen=True)
class Habits:
    """How a team exports its rows, names them, and reports their outcomes."""

    export: str
    keys: str
    outcomes: str

    @property
    def columns(self) -> list[str]:
        """List the columns that name a row."""
        return {"none": [], "returning": ["id", "time"]}.get(self.keys, self.keys.split(" and "))

    @property
    def delay(self) -> int:
        """Give the days that an outcome takes. A row that is sent only once must bring it along."""
        return 0 if (self.export, self.outcomes) == ("increments", "rows") else _DELAY

    @property
    def settings(self) -> dict[str, Any]:
        """Give the roles and settings that describe such a feed."""
        return {f"data.{name}": name for name in self.columns} | {
            "monitor.path": "rows",
            "monitor.outcomes": None if self.outcomes == "rows" else "outcomes",
            "monitor.outcome_delay": f"{self.delay}d",
            "monitor.missing_outcome": "no" if self.outcomes == "events" else None,
        }


HABITS = [
    habits
    for each in product(
        ["increments", "window", "snapshot"],
        ["none", "time", "id", "id and time", "returning"],
        ["rows", "files", "log", "events"],
    )
    if "id" in (habits := Habits(*each)).columns or habits.outcomes == "rows"
]
"""`returning` customers are scored each day under one id. Outcomes sent apart need an id."""
TROUBLES = {
    "late": ["files", "good news", "bad news"],
    "out of order": ["days", "backfill"],
    "corrected": ["outcomes", "values", "after the outcome", "unit"],
    "cut short": ["a line", "half"],
    "respelt": ["lower case", "spreadsheet", "times"],
    "stopped": ["for good", "for a while"],
}


@dataclass(frozen=True)
class Trouble:
    """One form of a trouble, which strikes one feed for some days."""

    kind: str
    form: str
    feed: str
    days: range

    @classmethod
    def draw(cls, rng: Rng, habits: Habits, nights: int) -> "Trouble":
        """Draw one that a feed of these habits can have."""
        kind = str(rng.choice([*TROUBLES]))
        form, start = str(rng.choice(TROUBLES[kind])), int(rng.integers(1, nights - 3))
        feed = "rows" if habits.outcomes == "rows" or rng.random() < 0.4 else "outcomes"
        has_id, changes_values = "id" in habits.columns, kind == "corrected" and form != "outcomes"
        # A row with no id and no place that comes with other values is, to anyone, another row.
        if (changes_values and not (has_id or habits.export == "snapshot")) or (
            (form in ("backfill", "times") and "time" not in habits.columns)
            or (form in ("lower case", "spreadsheet") and feed == "rows")
        ):
            return cls.draw(rng, habits, nights)
        end = nights if form == "for good" else start + int(rng.integers(1, 6))
        return cls(kind, form, feed, range(start, end))


@dataclass
class Source:
    """The system behind a feed. It writes each day's files, and remembers what it has sent."""

    habits: Habits
    levels: list[float]
    """The true level of the log odds on each day."""
    size: int
    rng: Rng
    troubles: list[Trouble] = field(default_factory=list)
    suffix: str = "csv"
    sent: set[float] = field(default_factory=set)
    """The balances of the loans whose rows were delivered whole."""
    said: dict[float, str] = field(default_factory=dict)
    """The outcome that was last delivered for each loan, under its own id."""

    def __post_init__(self) -> None:
        days = [self._day(day, level) for day, level in enumerate(self.levels)]
        for trouble in (each for each in self.troubles if each.form == "backfill"):
            old = [self._day(day, USUAL + 1, years_ago=2) for day in trouble.days]
            days += [each for each in old if not any(each["id"][0] == d["id"][0] for d in days)]
        cases = pd.concat(days, ignore_index=True).sort_values("day", kind="stable")
        self.cases = cases.assign(due=cases["day"] + self.habits.delay)
        for trouble in self.troubles:
            self._delay(trouble)
        self._log, self._today, self._waiting = [], [], {"rows": [], "outcomes": []}
        for folder in self._waiting:
            Path(folder).mkdir()

    def _day(self, day: int, level: float, years_ago: int = 0) -> pd.DataFrame:
        returning = self.habits.keys == "returning" and not years_ago
        rows = loans(self.rng, self.size, level, "C" if returning else f"D{years_ago}{day}")
        time = f"{MONDAY + timedelta(day - 365 * years_ago):%Y-%m-%d}"
        return rows.assign(day=day, time=time, luck=self.rng.random(self.size))

    def _delay(self, trouble: Trouble) -> None:
        cases = self.cases
        if trouble.form in ("good news", "bad news"):
            is_slow = (cases["default"] == "no") == (trouble.form == "good news")
            struck = cases["due"].isin(trouble.days) & is_slow & (cases["luck"] < 0.7)
            cases.loc[struck, "due"] = trouble.days.stop

    def deliver(self, day: int) -> None:
        """Write the files of a day."""
        habits, cases = self.habits, self.cases[self.cases["day"] <= day].copy()
        is_new, is_due = cases["day"] == day, cases["due"] == day
        for trouble in (each for each in self.troubles if each.kind == "corrected"):
            mended = self._falsify(cases, trouble, day)
            is_due |= mended & (trouble.form == "outcomes")
            is_new |= mended & (trouble.form != "outcomes" or habits.outcomes == "rows")
        cases["default"] = cases["default"].where(cases["due"] <= day, "")
        in_window = is_new | (cases["day"] > day - _WINDOW)
        rows = {"increments": cases[is_new], "window": cases[in_window], "snapshot": cases}
        columns = [*habits.columns, *FEATURES, *["default"] * (habits.outcomes == "rows")]
        name = "all" if habits.export == "snapshot" else f"{day:03}"
        self._send("rows", name, rows[habits.export], columns, day)
        if habits.outcomes != "rows":
            known = cases[is_due & ((cases["default"] == "yes") | (habits.outcomes != "events"))]
            self._send("outcomes", f"{day:03}", known, [*habits.columns, "default"], day)

    def _falsify(self, cases: pd.DataFrame, trouble: Trouble, day: int) -> pd.Series:
        """Put in what the source believes today, and flag the cases that it corrects today."""
        if trouble.form == "after the outcome":
            is_bad = (cases["default"] == "yes") & (cases["due"] <= day) & (cases["day"] < day)
            cases.loc[is_bad & (day >= trouble.days.start), "income"] *= 0.5
            return is_bad & False
        struck = cases["due" if trouble.form == "outcomes" else "day"].isin(trouble.days)
        struck &= cases["luck"] < (1 if trouble.form == "unit" else 0.5)
        if day < trouble.days.stop:
            if trouble.form == "outcomes":
                cases.loc[struck, "default"] = "no"
            else:
                cases.loc[struck, "income"] *= 100 if trouble.form == "unit" else 0.7
        return struck & (day == trouble.days.stop)

    def _send(
        self, feed: str, name: str, table: pd.DataFrame, columns: list[str], day: int
    ) -> None:
        forms = {each.form for each in self.troubles if each.feed == feed and day in each.days}
        if forms & {"for good", "for a while"}:
            return
        table, waiting = self._respelt(table.assign(intact=True), forms), self._waiting[feed]
        if feed == "outcomes" and self.habits.outcomes == "log":
            self._log.append(table)
            name, table = "log", pd.concat(self._log)
        waiting[:] = [*(each for each in waiting if each[0] != name), (name, table)]
        if "files" in forms or ("days" in forms and day % 2):
            return
        for name, table in waiting[:: -1 if "days" in forms else 1]:
            self._write(Path(feed, f"{name}.{self.suffix}"), table, columns, forms)
        waiting.clear()

    def _respelt(self, table: pd.DataFrame, forms: set[str]) -> pd.DataFrame:
        if "lower case" in forms:
            table["id"] = table["id"].str.lower()
        if "times" in forms:
            table["time"] += " 00:00:00"
        if "spreadsheet" in forms:
            table["intact"] = table["luck"] > 0.4
            table["id"] = table["id"].where(table["intact"], "4.00013E+15")
        return table

    def _write(self, path: Path, table: pd.DataFrame, columns: list[str], forms: set[str]) -> None:
        if not len(table):
            return
        if self.suffix == "parquet":
            table[columns].to_parquet(path, index=False)
        else:
            text = table[columns].to_csv(index=False)
            if forms & {"a line", "half"}:
                text = text[: len(text) // 2 if "half" in forms else -3]
                table = table[: max(text.count("\n") - 1, 0)]
            path.write_text(text)
        self._today.append((path, table, columns))

    def settle(self, faulty: Container[str]) -> None:
        """Remember what today's files said, but for those that the night has named as faulty."""
        for path, table, columns in self._today:
            known = table[table["intact"] & (table["default"] != "") & ("default" in columns)]
            if f"{path.parent}:{path}" in faulty:
                self.said = {key: self.said[key] for key in self.said.keys() - {*table["balance"]}}
            else:
                self.sent.update(table["balance"] if "balance" in columns else ())
                self.said.update(zip(known["balance"], known["default"], strict=True))
        self._today = []
