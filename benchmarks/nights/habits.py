"""Histories of made-up feeds under automatic promotion, and a clean year of each habit."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir
from datetime import timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import show, winner_of
from benchmarks.nights.feeds import HABITS, USUAL, Habits, Source, Trouble, loans
from benchmarks.nights.streams import MONDAY, QUICK
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.night import Night
from calibrant.monitoring.replay import Simulation
from calibrant.monitoring.watch import Version

HISTORIES, NIGHTS, YEAR = 1000, 12, 365
TRAINING = QUICK | {"data.target": "default", "models": ["logistic"]}
FAILURES = ["worse", "lost", "twice", "wrong outcomes", "missed", "errors"]
_MOST_NIGHTS_OK = 5


@cache
def _champion(seed: int) -> CalibratedModel:
    rows = loans(np.random.default_rng([seed, 1]), 5000, USUAL).drop(columns=["id", "chance"])
    return winner_of(Table(rows), make_config(None, TRAINING))


def _true_brier(model: CalibratedModel, level: float) -> float:
    rows = loans(np.random.default_rng(0), 20_000, level)
    said, chance = model.probabilities(model.schema.values_of(rows))[:, 1], rows["chance"]
    return float(((said - chance) ** 2 + chance * (1 - chance)).mean())


def nights_of(source: Source, seed: int, rule: str | None = None) -> Iterator[Night]:
    """Let a source deliver each day into the working folder, and run a night after each."""
    chosen = {"monitor.promotion": "automatic", "monitor.repeated_ids": rule}
    config = make_config(None, TRAINING | source.habits.settings | chosen)
    storage = Storage(Path("history").resolve()).start()
    nights = Simulation("loans", Version("1", _champion(seed % 5)), storage, assesses=False)
    for day in range(len(source.levels)):
        source.deliver(day)
        night = nights.night(config, MONDAY + timedelta(day, hours=23))
        source.settle(night.intake.faults)
        yield night


def books_of(source: Source, history: History) -> dict[str, int]:
    """Count the cases that a history lacks or has twice, and the outcomes that it has wrong."""
    kept = pd.concat(records for _, records in history.read(history.state.cohorts))
    kept = kept.set_index("cell:balance")
    held, waiting = history.pending("held"), history.pending("waiting")
    found = {*kept.index, *([] if held is None else held["cell:balance"])}
    own = kept[kept.index.isin(source.said.keys())]
    # A line that was cut short may end in "y", which is read as "yes".
    differs = own["outcome"].str[:1] != [source.said[each][0] for each in own.index]
    for pending in (each for each in (held, waiting) if each is not None):
        differs &= ~own["id"].str.lower().isin(pending["id"].str.lower())
    return {
        "lost": len(source.sent - found),
        "twice": int(kept.index.dropna().duplicated().sum()),
        "wrong outcomes": int(differs.sum()),
    }


def history_of(seed: int) -> Counter[str]:
    """Run one history, with one to three troubles. With an odd seed, the odds double early on."""
    rng, found = np.random.default_rng(seed), Counter(histories=1)
    habits, change = HABITS[seed // 2 % len(HABITS)], rng.integers(1, 4) if seed % 2 else NIGHTS
    levels = [USUAL + np.log(2) * (day >= change) for day in range(NIGHTS)]
    troubles = [Trouble.draw(rng, habits, NIGHTS) for _ in range(rng.integers(1, 4))]
    is_text = any(each.kind == "cut short" for each in troubles) or rng.random() < 0.2
    size, rule = int(rng.choice([300, 600])), [None, "revise"][rng.integers(2)]
    if any(each.form == "after the outcome" for each in troubles):
        rule = None  # These are no corrections, and nobody would call them so.
    with TemporaryDirectory() as folder, chdir(folder):
        source = Source(habits, levels, size, rng, troubles, "csv" if is_text else "parquet")
        for day, night in enumerate(nights_of(source, seed, rule)):
            watch, summary = night.watch, night.summary
            found["errors"] += any(check.status == "error" for check in summary.checks)
            could_show = day >= change + habits.delay and watch.champion.number == "1"
            found["nights ok"] += could_show and summary.status == "ok"
            if night.promoted and watch.challenger:
                new, old = (
                    _true_brier(each.model, levels[day])
                    for each in (watch.challenger, watch.champion)
                )
                found.update(promotions=1, worse=int(new > old))
        found.update(books_of(source, night.watch.history))
    found["missed"] = int(found["nights ok"] > _MOST_NIGHTS_OK)
    if failed := {name: found[name] for name in FAILURES if found[name]}:
        print(seed, failed, habits, rule, troubles, file=sys.stderr, flush=True)
    return found


def habits(seeds: range = range(HISTORIES)) -> None:
    """Show what went wrong in the histories whose odds stay, and in those whose odds double."""
    found = pd.DataFrame([history_of(seed) for seed in seeds], seeds).fillna(0).astype(int)
    odds = found.groupby(np.where(found.index % 2, "double", "stay"))
    table = odds.sum().assign(**{"nights ok": odds["nights ok"].max()})
    show(f"Histories of {NIGHTS} nights", table.reset_index(names="the odds"))


def clean_feed(habits: Habits, nights: int, seed: int = 0) -> dict[str, int]:
    """Count the alerts and questions of a feed with no trouble, and check its books."""
    opened: list[str] = []
    with TemporaryDirectory() as folder, chdir(folder):
        source = Source(habits, [USUAL] * nights, 100, np.random.default_rng(seed), [], "parquet")
        for night in nights_of(source, seed):
            opened += night.changes.opened
        books = books_of(source, night.watch.history)
    print(habits, opened, books, file=sys.stderr, flush=True)
    return {"new alerts": len(opened), "questions": opened.count("repeated_ids")} | books


def clean(step: int = 1) -> None:
    """Show a year of each product of habits, or of one in every ``step``."""
    rows = [vars(e) | clean_feed(e, YEAR, seed) for seed, e in [*enumerate(HABITS)][::step]]
    show(f"Clean feeds of {YEAR} nights", pd.DataFrame(rows))
