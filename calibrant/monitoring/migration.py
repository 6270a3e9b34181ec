"""The migration of a history of format 1, with every row, outcome and night.

Format 1 kept, in each night's run, what that night added: ``rows.parquet`` with every cell as
text, ``outcomes.parquet`` with each outcome's ``row`` by position, and ``night.json``.
"""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from calibrant.columns.numbers import read_numbers
from calibrant.columns.schema import Column
from calibrant.data.kinds import examine
from calibrant.monitoring.alerts import update_incidents
from calibrant.monitoring.checks.inputs import INPUT_CHECKS
from calibrant.monitoring.checks.results import CheckResult
from calibrant.monitoring.history.log import NOWHERE, latest
from calibrant.monitoring.history.records import (
    PLAIN,
    PROBABILITY,
    content_of,
    identities_of,
    read_cells,
    table_of,
)
from calibrant.monitoring.history.state import PastNight
from calibrant.monitoring.history.storage import HistoryLost, check_format
from calibrant.monitoring.intake.rows import layout_number
from calibrant.monitoring.summary import TIMELINE_METRICS
from calibrant.monitoring.watch import Watch, days

_YEAR_1990 = 7305
_REMEDIES = {name: check.remedy for name, check in INPUT_CHECKS.items()} | {
    "new_data": "deliver",
    "schema": "fix",
    "calibration": "recalibrate",
    "discrimination": "retrain",
}


def migrate(nights: Iterable[tuple[datetime, Path]], watch: Watch) -> None:
    """Add each night, given its start and its folder, to a history that is still empty."""
    state, judged = watch.state, 0
    for number, (started, folder) in enumerate(nights, 1):
        try:
            night = json.loads((folder / "night.json").read_bytes())
            check_format(night["format"], newest=1)
            rows, outcomes = (
                pd.read_parquet(folder / f"{n}.parquet") for n in ("rows", "outcomes")
            )
        except (OSError, json.JSONDecodeError, pa.ArrowInvalid):
            raise HistoryLost(f"The files of night {number} of {watch.name} are damaged.") from None
        if night["night"] != number:
            raise HistoryLost(f"Night {number} of {watch.name} is gone from MLflow, with its rows.")
        _add_rows(rows, started, night["summary"], watch)
        _add_outcomes(outcomes, watch)
        _add_summary(night["summary"], started, watch)
        judged += len(outcomes)
        progress = night["progress"]
        for cohort in state.cohorts:
            cohort.checked = cohort.first_row < progress["judged_rows"]
            cohort.assessed |= progress["judged_outcomes"] >= judged
    watch.history.write_log()


def _add_rows(rows: pd.DataFrame, started: datetime, summary: dict[str, Any], watch: Watch) -> None:
    if not len(rows):
        return
    history, rows = watch.history, rows.dropna(axis=1, how="all")
    table = table_of(rows)
    known = {column.name: column for column in watch.model.schema.columns}
    columns = [known.get(name) or examine(table, name).column for name in table.frame]
    # A column that the champion reads as another kind than the one stored loses nothing as text.
    columns = [
        Column(each.name, "category") if each.read(table[each.name], PLAIN)[1].any() else each
        for each in columns
    ]
    cells, times = read_cells(table, columns, PLAIN), read_numbers(rows["time"], PLAIN)[0]
    # Format 1 did not say whether a time is a date. As days since 1970, a date lies in this range.
    is_date = (times > _YEAR_1990) & (times < days(started) + 366)
    records = pd.DataFrame(
        {
            "row": history.number_rows(len(rows)),
            "id": rows["id"],
            "time": times,
            "date": np.where(is_date, times, days(started)),
            "version": rows["version"],
            "weight": 1.0,
        }
    )
    entries = identities_of(records).assign(
        row=records["row"],
        content=content_of(cells, columns),
        layout=layout_number(watch, columns),
        source=NOWHERE,
        outcome="",
        outcome_source=NOWHERE,
    )
    served = rows[[name for name in rows if name.startswith(PROBABILITY)]]
    history.add(entries, pd.concat([records.assign(group=entries["key"]), cells, served], axis=1))
    history.close_cohort(started)
    watch.state.has_nameless_rows |= bool((entries["key"] == 0).any())
    watch.state.cohorts[-1].broken = any(
        check["status"] == "alert" and check["name"] in ("new_blanks", "new_categories")
        for check in summary["checks"]
    )


def _add_outcomes(outcomes: pd.DataFrame, watch: Watch) -> None:
    rows = outcomes["row"].to_numpy()
    entries = latest(watch.history.revisions(rows))
    texts = outcomes.drop_duplicates("row", keep="last").set_index("row")["outcome"]
    watch.history.add(entries.assign(outcome=texts.loc[entries["row"]].array))
    for cohort, _ in watch.history.cohorts_of(rows):
        cohort.assessed = False


def _add_summary(summary: dict[str, Any], started: datetime, watch: Watch) -> None:
    state, version, challenger = watch.state, summary["model_version"], summary["challenger"] or {}
    checks = [
        CheckResult(**check, remedy=_REMEDIES.get(check["name"]))
        for check in summary["checks"]
        if check["status"] != "error"
    ]
    update_incidents(state, checks, started, version)
    state.last_told = started
    state.timeline.append(
        PastNight(
            at=started,
            status=summary["status"],
            version=version,
            alerts=[check.name for check in checks if check.status == "alert"],
            metrics={k: v for k, v in summary["metrics"].items() if k in TIMELINE_METRICS},
            promoted=challenger["version"] if challenger.get("promoted") else None,
        )
    )
