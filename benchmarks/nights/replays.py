"""Recalibration on two real tables that drift."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import config_of, show, winner_of
from benchmarks.nights.streams import MONDAY
from calibrant.columns.table import Table
from calibrant.config import Config, make_config
from calibrant.data.reader import read_table
from calibrant.models.model import CalibratedModel
from calibrant.monitoring.history.storage import Storage
from calibrant.monitoring.replay import Simulation
from calibrant.monitoring.watch import Version

TRAINING_ROWS, ROWS = 12_000, 1000
POLICIES = {
    "frozen": {"monitor.challenger": "none"},
    "automatic": {"monitor.promotion": "automatic"},
    "by hand": {},
}
"""By hand, each challenger is promoted on the morning after a night calls it clearly better."""


def replay_of(
    table: Table, champion: CalibratedModel, config: Config, policy: str
) -> dict[str, Any]:
    """Give a table's later rows to a champion, night after night."""
    config, errors, versions = (
        make_config(config, POLICIES[policy] | {"data.id": "case"}),
        [],
        set(),
    )
    with TemporaryDirectory() as folder:
        nights = Simulation("replay", Version("1", champion), Storage(Path(folder)).start())
        for day, start in enumerate(range(TRAINING_ROWS, len(table), ROWS)):
            frame = table.frame[start : start + ROWS]
            rows = replace(table, frame=frame.assign(case=frame.index), origin=str(day))
            night = nights.night(config, MONDAY + timedelta(day), [rows])
            own, challenger = night.ranking.champion, night.summary.challenger
            errors += [own["calibration_error"]] if own else []
            versions.add(night.watch.champion.number)
            if policy == "by hand" and challenger and challenger.clearly_better:
                nights.champion, nights.challenger = nights.challenger, None
    return {"mean error": np.mean(errors), "promotions": len(versions) - 1}


def replays() -> None:
    """Show how much of the calibration error promotions take away."""
    rows = []
    for name in ("bank", "elec"):
        config = config_of(name, {"split.ordered": False})
        table = read_table(config.data)
        champion = winner_of(replace(table, frame=table.frame[:TRAINING_ROWS]), config)
        found = {policy: replay_of(table, champion, config, policy) for policy in POLICIES}
        for policy, each in found.items():
            cut = 100 * (1 - each["mean error"] / found["frozen"]["mean error"])
            rows.append({"table": name, "champion": champion.name, "promotion": policy})
            rows[-1] |= each | {"cut, %": cut}
    show(f"Trained on the first {TRAINING_ROWS:,} rows, then {ROWS:,} a night", pd.DataFrame(rows))
