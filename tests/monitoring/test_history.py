"""Whatever happens to the files and to the nights, nothing is lost and nothing counts twice."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from calibrant.errors import InputError
from calibrant.monitoring.history import log
from calibrant.monitoring.history.log import History
from calibrant.monitoring.history.storage import HistoryLost, Storage
from calibrant.monitoring.replay import Simulation
from calibrant.monitoring.watch import Version
from samples import config_for, loans, model

ROWS = 6


class Killed(BaseException):
    pass


class DyingStorage(Storage):
    """Its process is killed just before a chosen change to its files."""

    changes_left = -1

    def _change(self):
        self.changes_left -= 1
        if self.changes_left == -1:
            raise Killed

    def put(self, name, content):
        self._change()
        super().put(name, content)

    def discard(self, name):
        self._change()
        super().discard(name)


class Deliveries(RuleBasedStateMachine):
    exports = Bundle("exports")

    def __init__(self):
        super().__init__()
        self.folder, self.clock = Path(mkdtemp(dir=".")), count(1)
        places = {f"monitor.{name}": str(self.folder / name) for name in ("path", "outcomes")}
        for place in places.values():
            Path(place).mkdir()
        self.config = config_for(places | {"monitor.repeated_ids": "revise"})
        self.storage = DyingStorage(self.folder / "history").start()
        self.nights = Simulation("loans", Version("1", model()), self.storage)
        self.tables, self.unfinished, self.outcomes = {}, set(), {}

    def write(self, name, text):
        (self.folder / name).write_text(text)
        os.utime(self.folder / name, (moment := next(self.clock), moment))

    def text(self, export):
        return self.tables[export].to_csv(index=False)

    def new_export(self):
        export = len(self.tables) + 1
        self.tables[export] = loans(ROWS, export).drop(columns="default").fillna(50.0)
        return export

    @initialize(target=exports)
    def a_first_file(self):
        return self.add_a_file()

    @rule(target=exports)
    def add_a_file(self):
        self.finish(export := self.new_export())
        return export

    @rule(target=exports, cut=st.integers(1, 60))
    def begin_a_file(self, cut):
        self.unfinished.add(export := self.new_export())
        self.write(f"path/{export}.csv", self.text(export)[:-cut])
        return export

    @rule(export=exports)
    def finish(self, export):
        self.unfinished.discard(export)
        self.write(f"path/{export}.csv", self.text(export))

    @rule(export=exports, cut=st.just(0) | st.integers(1, 60))
    def copy(self, export, cut):
        self.finish(export)
        self.write(f"path/copy-{next(self.clock)}.csv", self.text(export)[: -cut or None])

    @rule(export=exports, row=st.integers(0, ROWS - 1))
    def revise_a_row(self, export, row):
        self.finish(export)
        self.run_a_night()
        self.tables[export].loc[row, "income"] = 100.25 + next(self.clock)
        self.finish(export)

    @rule(export=exports, ahead=st.booleans(), said=st.lists(st.booleans(), min_size=1, max_size=3))
    def give_outcomes(self, export, ahead, said):
        """They may correct earlier ones, or be those of a file that is still to come."""
        ids = loans(ROWS, export + ahead)["id"][-len(said) :]
        given = dict(zip(ids, ["yes" if each else "no" for each in said], strict=True))
        moment = next(self.clock)
        table = pd.DataFrame({"id": list(given), "default": given.values(), "sent": moment})
        self.write(f"outcomes/{moment}.csv", table.to_csv(index=False))
        self.outcomes |= given

    @rule(changes=st.integers(0, 8))
    def kill_a_night(self, changes):
        self.storage.changes_left = changes
        with suppress(Killed):
            self.night()
        self.storage.changes_left = -1

    def night(self):
        self.nights.night(
            self.config, datetime(2025, 1, 1, tzinfo=UTC) + timedelta(next(self.clock))
        )

    @rule()
    def run_a_night(self):
        self.night()
        history = History(self.storage)
        kept = pd.concat(records for _, records in history.read(history.state.cohorts))
        assert len(kept) == sum(night.metrics["rows"] for night in history.state.timeline)
        assert len(kept) <= ROWS * len(self.tables)
        whole = pd.concat(t for export, t in self.tables.items() if export not in self.unfinished)
        kept = kept.set_index("id").loc[whole["id"]]
        for name in ("income", "age", "region"):
            assert kept[f"cell:{name}"].tolist() == whole[name].tolist()
        assert kept["outcome"].tolist() == [self.outcomes.get(id, "") for id in whole["id"]]

    @rule()
    def finish_all_files(self):
        for export in sorted(self.unfinished):
            self.finish(export)
        self.run_a_night()


def test_nothing_is_lost_and_nothing_counts_twice(monkeypatch):
    monkeypatch.setattr(log, "_MERGED_FILES", 2)
    quick = settings(max_examples=8, stateful_step_count=15, phases=[Phase.generate])
    run_state_machine_as_test(Deliveries, settings=quick)


def test_of_two_nights_at_once_only_the_first_counts(nights):
    first, second = (History(nights.simulation.storage) for _ in range(2))
    first.save()
    with pytest.raises(InputError, match="at the same time"):
        second.save()


def test_a_damaged_file_is_named_and_a_lack_of_memory_is_not_called_damage(nights, monkeypatch):
    nights(loans(300, seed=1))
    with monkeypatch.context() as capped, pytest.raises(MemoryError):
        capped.setattr(pq.ParquetFile, "read", lambda *_, **__: bytes(2**60))
        nights(loans(300, seed=2))
    (Path("history") / (name := nights.state.log[0].file)).write_bytes(b"PAR1")
    with pytest.raises(HistoryLost, match=f"{name} is damaged.*--restart"):
        nights()


def test_a_late_night_reads_no_old_rows_and_few_files(nights, monkeypatch):
    monkeypatch.setattr(log, "_MERGED_FILES", 3)
    for seed in range(1, 10):
        nights(loans(200, seed))
    read, storage = set(), nights.simulation.storage
    monkeypatch.setattr(storage, "fetch", lambda name: read.add(name) or storage.folder / name)
    nights(loans(200, seed=10))
    assert {name for name in read if name.startswith("rows")} == {nights.state.cohorts[-1].file}
    assert sum(name.startswith("log") for name in read) <= 2


@pytest.mark.parametrize("changes", range(0, 15, 2))
def test_an_erasure_that_is_killed_harms_no_other_row_and_a_rerun_ends_it(nights, changes):
    rows, id = loans(ROWS, seed=1), "L1-00002"
    waiting = pd.DataFrame({"id": [id, "X", "Y"], "default": "yes"})
    nights(rows, rows[2:3].assign(age=99), outcomes=waiting)
    storage = DyingStorage(nights.simulation.storage.folder)
    storage.changes_left = changes
    with suppress(Killed):
        History(storage).forget(id)
    storage.changes_left = -1
    History(storage).forget(id)
    for path in storage.folder.rglob("*.*"):
        text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        assert id not in text, path
    assert nights(rows[::-1]).metrics["rows_refused"] == 1
    kept = pd.concat(each for _, each in nights.last.watch.history.read(nights.state.cohorts))
    assert kept["id"].tolist() == rows["id"].drop(2).tolist()


def test_an_erasure_spares_the_customer_whose_id_differs_only_in_case(nights):
    rows = loans(ROWS, seed=1)
    rows.loc[:1, "id"] = ["001xYzA", "001xYza"]
    nights(rows)
    with pytest.raises(InputError, match="Several ids are like"):
        History(nights.simulation.storage).forget("001xyza")
    assert [History(nights.simulation.storage).forget("001xYza")[0] for _ in range(2)] == [1, 0]
    metrics = nights(rows[::-1]).metrics
    assert (metrics["rows_refused"], metrics["rows_repeated"]) == (1, ROWS - 1)
