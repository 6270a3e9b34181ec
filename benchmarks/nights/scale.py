"""What a night costs as its history grows."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import cpu_timed, run_job, show
from benchmarks.nights.feeds import USUAL, loans
from benchmarks.nights.habits import TRAINING
from calibrant.config import make_config
from calibrant.monitoring.replay import Simulation
from calibrant.tracking.store import open_store
from calibrant.tracking.watched import find_watched, open_watch

ROWS, YEAR, MILLIONS = 2000, 365, 10
CONFIG = make_config(None, {"name": "loans", "monitor.path": "incoming"})


def _rows(number: int, count: int = ROWS) -> pd.DataFrame:
    return loans(np.random.default_rng(number), count, USUAL, f"D{number}").drop(columns="chance")


@contextmanager
def _project() -> Iterator[None]:
    """Work in a new folder in which ``loans`` has a champion."""
    with TemporaryDirectory() as folder, chdir(folder):
        Path("incoming").mkdir()
        _rows(0, 20_000).to_csv("loans.csv", index=False)
        job = {"data.path": "loans.csv", "data.id": "id", "explain.candidates": "none"}
        run_job(make_config(CONFIG, TRAINING | job), Path(folder))
        yield


def _command(what: str) -> dict[str, Any]:
    """Run `calibrant monitor`, and measure it with the servers and workers that it starts."""
    command = [sys.executable, "-m", "calibrant", "monitor", "incoming", "--model", "loans"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0
    seconds, megabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
    return {"night": what, "command, CPU s": seconds, "largest process, MB": megabytes}


def _year() -> Iterator[dict[str, Any]]:
    """Time the steps alone as the median of the nights around, which run without servers."""
    watched = find_watched(open_store(create=False), "loans")
    storage = open_watch(watched, CONFIG, restart=False).history.storage
    nights, seconds, commands = Simulation("loans", watched.champion, storage), {}, {}
    for day in range(1, YEAR + 5):
        _rows(day).to_csv(f"incoming/{day}.csv", index=False)
        if day in (5, YEAR):
            commands[day] = _command(f"{day}, of {ROWS:,} rows each")
        else:
            nights.assesses = not 9 < day < YEAR - 4  # Only the nights that are timed need metrics.
            seconds[day] = cpu_timed(lambda: nights.night(CONFIG, datetime.now(UTC)))[0]
    for day, found in commands.items():
        around = [each for other, each in seconds.items() if abs(other - day) <= 4]
        yield found | {"steps alone, CPU s": np.median(around)}


def _millions() -> Iterator[dict[str, Any]]:
    for number in range(1, MILLIONS + 1):
        _rows(number, 10**6).to_parquet(f"incoming/{number}.parquet")
    yield _command(f"{MILLIONS} million rows at once")
    _rows(99).to_csv("incoming/next.csv", index=False)
    yield _command(f"{ROWS:,} rows after those")


def scale() -> None:
    """Show CPU time and memory, with every old file left in its folder."""
    for study in (_year, _millions):
        with _project():
            show("The cost of a night", pd.DataFrame(study()))
