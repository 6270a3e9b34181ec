"""A history of format 1 comes into today's with every row, outcome and night."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.storage import HistoryLost
from calibrant.monitoring.migration import migrate
from samples import ROOT, config_for


@pytest.fixture
def folders():
    return sorted(Path(shutil.copytree(ROOT / "tests/fixtures/format-1/nights", "old")).iterdir())


def migrated(nights, folders):
    watch = nights.simulation.watch(config_for({}), nights.now)
    migrate([(datetime(2025, 2, int(e.name), tzinfo=UTC), e) for e in folders], watch)
    watch.history.save()
    return History(nights.simulation.storage)


def test_every_cell_probability_outcome_and_night_is_kept(nights, folders):
    history = migrated(nights, folders)
    kept = pd.concat(records for _, records in history.read(history.state.cohorts))
    rows, outcomes = (
        pd.concat([pd.read_parquet(each / f"{part}.parquet") for each in folders])
        for part in ("rows", "outcomes")
    )
    for name, cells in rows.items():
        if kept[name].dtype.kind == "f":
            np.testing.assert_array_equal(kept[name], cells.replace("", np.nan).astype(float))
        else:
            assert kept[name].tolist() == cells.tolist()
    expected = outcomes.set_index("row")["outcome"].reindex(range(len(rows)), fill_value="")
    assert kept["outcome"].tolist() == expected.tolist()
    assert [each.at.day for each in history.state.timeline] == [1, 2]


def test_an_alert_of_the_last_night_stays_open(nights, folders):
    night = json.loads((path := folders[-1] / "night.json").read_text())
    night["summary"]["checks"][-2] |= {"status": "alert", "detail": "It was off."}
    path.write_text(json.dumps(night))
    migrated(nights, folders)
    (alert,) = nights(days=-27).open_alerts
    assert (alert.name, alert.since.day, alert.detail) == ("calibration", 2, "It was off.")


def test_a_night_that_is_gone_or_damaged_is_named(nights, folders):
    with pytest.raises(HistoryLost, match=r"Night 1 of loans is gone.*--restart"):
        migrated(nights, folders[1:])
    (folders[1] / "rows.parquet").write_text("PAR1")
    with pytest.raises(HistoryLost, match="night 2 of loans are damaged"):
        migrated(nights, folders)
