"""This scores the rows that are new or revised, and adds them to the history."""

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Ints
from calibrant.columns.table import Table
from calibrant.errors import InputError, listing
from calibrant.monitoring.history.log import NOWHERE, latest
from calibrant.monitoring.history.records import PROBABILITY, hashes
from calibrant.monitoring.intake.account import Arrival, Intake
from calibrant.monitoring.intake.arrivals import accounted
from calibrant.monitoring.intake.batches import Batch, batch_of
from calibrant.monitoring.intake.faults import misreadings, renamed_outcome
from calibrant.monitoring.intake.joining import read_outcomes, record_outcomes
from calibrant.monitoring.intake.recognition import Recognition
from calibrant.monitoring.watch import Watch

_SMALLEST_COHORT, _LARGEST_COHORT, _SMALL_COHORTS_A_NIGHT = 200, 50_000, 30
_RECHECKED_SHARE = 0.02
"""A cohort of which this share is revised goes through the input checks again."""


def score_new_rows(watch: Watch, intake: Intake, all_new: bool = False) -> Intake:
    """Take in the tables of rows, batch by batch, with any outcomes that they hold."""
    history, earlier = watch.history, len(watch.state.cohorts)
    for arrival in (each for each in intake.arrivals if each.kind == "rows"):
        with accounted(arrival, watch, intake):
            claimed: Ints = np.empty(0, int)
            for table in arrival.tables():
                rows = _TableOfRows(table, arrival, watch, intake).take_in(claimed, all_new)
                claimed = np.concatenate([claimed, rows])
                if history.open_rows >= _LARGEST_COHORT:
                    history.close_cohort(watch.now)
        # Each file is a cohort of its own, so that one file's outcomes need not wait for another's.
        few = len(watch.state.cohorts) - earlier < _SMALL_COHORTS_A_NIGHT
        if few and history.open_rows >= _SMALLEST_COHORT:
            history.close_cohort(watch.now)
    history.close_cohort(watch.now)
    return intake


class _TableOfRows:
    def __init__(self, table: Table, arrival: Arrival, watch: Watch, intake: Intake) -> None:
        self.table, self.arrival, self.watch, self.intake = table, arrival, watch, intake
        self.schema = watch.model.schema
        self.reading = self.schema.read(table)
        if len(self.reading.absent) == len(self.schema.columns):
            absent = listing(self.reading.absent)
            raise InputError(f"{table.origin} has none of the model's columns: {absent}.")
        self.outcomes, refused, self.unknown = read_outcomes(table, watch)
        intake.counts["outcomes_refused"] += refused

    def take_in(self, claimed: Ints, all_new: bool) -> Ints:
        """Add what is new or revised, and give the numbers of all the rows."""
        source, counts = self.arrival.source, self.intake.counts
        batch = batch_of(
            self.table, self.reading, self.watch, source=source.number, outcome=self.outcomes
        )
        count = len(self.table)
        rows, revised = np.full(count, NOWHERE), np.zeros(count, bool)
        kept = np.ones(count, bool)
        if not all_new:
            rows, revised, kept = self._recognise(batch, claimed)
        new = (rows == NOWHERE) & kept
        rows[new] = self.watch.history.number_rows(int(new.sum()))
        counts.update(rows=int(new.sum()), rows_revised=int(revised.sum()))
        counts["rows_repeated"] += int((kept & ~new & ~revised).sum())

        changed = new | revised
        outcomes, unknown = self.outcomes, self.unknown
        if changed.any():
            self._report_faults(changed)
            self._score(batch, rows, new, revised)
        counts["outcomes"] += int((outcomes[new] != "").sum())
        counts["outcomes_repeated"] += int((outcomes[~kept] != "").sum())
        old = kept & ~new & (outcomes != "").to_numpy()
        said = pd.DataFrame({"row": rows, "outcome": outcomes})[old]
        recorded = record_outcomes(said, source.number, self.watch, self.intake)
        if unknown and (recorded or changed.any()):
            self.intake.fault(self.arrival, unknown)
        elif unknown:
            self.intake.notes.append(unknown)

        source.rows += count
        is_open = self.arrival.ends_abruptly and changed[-1]
        source.open_row = (source.rows - 1, int(rows[-1])) if is_open else None
        return rows

    def _recognise(self, batch: Batch, claimed: Ints) -> tuple[Ints, Flags, Flags]:
        """Give each row's number if it has one, whether it is revised, and whether it is kept."""
        found = Recognition(batch, self.watch.history, claimed)
        arrival, origin = self.arrival, self.table.origin
        entries = batch.entries
        twice = pd.Series(hashes(entries[["spelling", "time", "content", "outcome"]])).duplicated()
        kept = ~(twice & (entries["key"] != 0) & (found.rows == NOWHERE)).to_numpy()
        self.intake.counts["rows_repeated"] += int((~kept).sum())
        if arrival.continued_row:
            position, row = arrival.continued_row[0] - arrival.source.rows, arrival.continued_row[1]
            if 0 <= position < len(kept) and found.rows[position] == NOWHERE:
                found.rows[position], found.revised[position] = row, True
        if arrival.ends_abruptly and kept[-1] and found.is_cut_short():
            kept[-1] = found.revised[-1] = False
            self.intake.counts["rows_refused"] += 1
            self.intake.notes.append(f"{origin} breaks off in its last row, which was refused.")
        if found.doubt:
            self.intake.notes.append(
                f"{origin} has known ids with other values, which were read as {found.doubt}. "
                "To leave no doubt, give each row its date, and name that column in data.time."
            )
        return found.rows, found.revised, kept

    def _report_faults(self, changed: Flags) -> None:
        faults, notes = misreadings(self.table, self.reading, changed, self.watch)
        self.intake.notes += notes
        self.intake.misread |= bool(faults)
        self.watch.history.misread |= bool(faults)
        for fault in [*faults, *renamed_outcome(self.table, self.watch)]:
            self.intake.fault(self.arrival, fault)

    def _score(self, batch: Batch, rows: Ints, new: Flags, revised: Flags) -> None:
        watch, history, changed = self.watch, self.watch.history, new | revised
        names = [PROBABILITY + label for label in watch.model.target.classes]
        records = batch.records.assign(row=rows, version=watch.champion.number)[changed]
        records[names] = watch.model.probabilities(self.reading.values[changed])
        entries = batch.entries.assign(row=rows, outcome_source=batch.entries["source"])[changed]
        if revised.any():
            # A revised row keeps its outcome, which is revised by itself, and its age.
            old = latest(history.revisions(rows[revised])).set_index("row").loc[rows[revised]]
            positions = np.flatnonzero(revised)
            for name in ("outcome", "outcome_source"):
                entries.loc[positions, name] = old[name].array
            records.loc[positions, "date"] = history.records(old.reset_index())["date"].array
            for cohort, count in history.cohorts_of(rows[revised]):
                cohort.tallied = cohort.assessed = False
                if count >= _RECHECKED_SHARE * cohort.rows:
                    cohort.checked = False
                    cohort.misread = history.misread or (cohort.misread and count < cohort.rows / 2)
        watch.state.has_nameless_rows |= bool((entries["key"] == 0).any())
        history.add(entries, records)
