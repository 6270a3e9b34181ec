"""The intake of rows. Each is scored, or is a repeat, or revises a scoring, or is held.

A scoring is a fact: what the model saw then. Other values under its key replace it only if they
mend a fault that was found in it, or if `monitor.repeated_ids` says so.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints
from calibrant.columns.cells import cell_text
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.errors import InputError, counted
from calibrant.monitoring.history.log import NOWHERE, latest
from calibrant.monitoring.history.records import (
    CELL,
    PROBABILITY,
    content_of,
    identities_of,
    layout_of,
    seen_in_training,
    values_of,
)
from calibrant.monitoring.history.state import evidence_of
from calibrant.monitoring.intake.identity import open_rows, recognise
from calibrant.monitoring.intake.join import join_outcomes, record_outcomes, report_refused
from calibrant.monitoring.intake.ledger import Arrival, Intake, accounted, has_news
from calibrant.monitoring.intake.tables import misreadings, read_cases, renamed_outcome, with_cells
from calibrant.monitoring.watch import Watch

_SMALLEST_COHORT, _LARGEST_COHORT, _SMALL_COHORTS_A_NIGHT = 200, 50_000, 30
_DAYS_OF_A_PERIOD, _MOST_PERIODS = 31, 12
_BACKFILL_DAYS = 90
"""Rows that are dated this long before those of training or an earlier night are a backfill."""
_RECHECKED_SHARE = 0.02
"""A cohort of which this share is revised goes through the input checks again."""
_KEY = ["spelling", "time"]


def layout_number(watch: Watch, columns: Sequence[Column]) -> int:
    """Give the number under which the history knows these columns, and add them if need be."""
    if (layout := layout_of(columns)) not in watch.state.layouts:
        watch.state.layouts.append(layout)
    return watch.state.layouts.index(layout)


def take_in(watch: Watch, arrivals: Sequence[Arrival]) -> Intake:
    """Add what is new in the arrivals to the history, the rows first, and account for all of it."""
    intake = Intake()
    _RowIntake(watch, intake).take_in([each for each in arrivals if each.feed == "rows"])
    join_outcomes([each for each in arrivals if each.feed == "outcomes"], watch, intake)
    if intake.failure and intake.is_empty:  # If the other feed has news, the night goes on.
        raise InputError(intake.failure)
    return intake


class _RowIntake:
    """One night's intake of rows into the history."""

    def __init__(self, watch: Watch, intake: Intake) -> None:
        self._watch, self._history, self._intake = watch, watch.history, intake
        self._held: list[pd.DataFrame] = []
        self._misread: set[str] = set()
        self._part = (True, 0)
        """Whether the open cohort is evidence, and its period."""
        past = [c.dates[0] for c in evidence_of(watch.state.cohorts) if c.dates[0] <= watch.today]
        self._newest_date = max(past, default=-np.inf)

    def take_in(self, arrivals: Sequence[Arrival]) -> None:
        """Take in the held rows, once it is settled what they are, and then each table of rows."""
        watch, history, earlier = self._watch, self._history, len(self._watch.state.cohorts)
        if watch.settings.repeated_ids and (held := history.pending("held")) is not None:
            history.keep_pending("held", held[:0])
            self._take_records(held, Arrival("rows", "held", list), np.empty(0, int))
        for arrival in (each for each in arrivals if has_news(each, watch, self._intake)):
            with accounted(arrival, watch, self._intake):
                taken: Ints = np.empty(0, int)
                for table in arrival.tables():
                    taken = np.concatenate([taken, self._take_table(table, arrival, taken)])
                    if history.open_rows >= _LARGEST_COHORT:
                        self._close_cohort()
            # Each file is a cohort, so that one file's outcomes need not wait for another's.
            few = len(watch.state.cohorts) - earlier < _SMALL_COHORTS_A_NIGHT
            if few and history.open_rows >= _SMALLEST_COHORT:
                self._close_cohort()
        self._close_cohort()
        if self._held:
            held = pd.concat([history.pending("held"), *self._held], ignore_index=True)
            same = [name for name in held if name != "date"]
            history.keep_pending("held", held.drop_duplicates(same, keep="last"))

    def _close_cohort(self) -> None:
        misread, self._misread = sorted(self._misread), set()
        faults = {"misread": bool(misread), "broken": bool(misread), "suspects": misread}
        self._history.close_cohort(self._watch.now, is_evidence=self._part[0], **faults)

    def _take_table(self, table: Table, arrival: Arrival, taken: Ints) -> Ints:
        """Take in one batch of a file, and give the numbers of its rows."""
        watch, intake, source = self._watch, self._intake, arrival.source
        reading = watch.model.schema.read(table)
        table = table.read_like(watch.model.schema.notation)
        cases, refused = read_cases(table, watch)
        records = with_cells(cases, table, reading, watch)
        kept = ~self._history.is_forgotten(records["id"])
        kept[-1] &= not arrival.ends_abruptly or not np.isnan(reading.values[-1]).all()
        intake.counts["rows_refused"] += (~kept).sum()

        rows, scored = np.full(len(table), NOWHERE), np.zeros(len(table), bool)
        outcomes = intake.counts["outcomes"]
        rows[kept], scored[kept] = self._take_records(records[kept], arrival, taken)
        is_news = bool(scored.any() or intake.counts["outcomes"] > outcomes)
        report_refused(refused, table, arrival, intake, is_news)
        if scored.any():
            faults, notes = misreadings(table, reading, scored, watch)
            intake.notes += notes
            intake.misread |= bool(faults)
            self._mark_misread(set(faults), rows[scored])
            problems = list(faults.values())
            if table.find(watch.model.target.name):
                watch.state.beside_outcomes = list(map(str, table.frame.columns))
            else:
                problems += renamed_outcome(table, watch)
            for problem in problems:
                intake.fault(arrival, problem)
        source.rows += len(table)
        is_open = arrival.ends_abruptly and scored[-1]
        source.open_row = (source.rows - 1, int(rows[-1])) if is_open else None
        return rows

    def _mark_misread(self, columns: set[str], rows: Ints) -> None:
        """Mark the cohorts of these rows. One whose rows were mostly mended is cleared."""
        self._misread |= columns
        for cohort, positions in self._history.cohorts_of(rows):
            if columns or len(positions) >= cohort.rows / 2:
                cohort.misread = bool(columns)
            cohort.broken |= cohort.misread
            cohort.suspects = sorted({*cohort.suspects, *columns})

    def _take_records(
        self, records: pd.DataFrame, arrival: Arrival, taken: Ints
    ) -> tuple[Ints, Flags]:
        """Give each record's row or `NOWHERE`, and whether it was scored tonight."""
        columns, rule = self._watch.model.schema.columns, self._watch.settings.repeated_ids
        records = records.reset_index(drop=True)
        entries = identities_of(records).assign(
            content=content_of(records, columns, as_stored=arrival.name != "held"),
            layout=layout_number(self._watch, columns),
            source=arrival.source.number,
            outcome=records["outcome"],
            outcome_source=arrival.source.number,
        )
        named = (entries["key"] != 0).to_numpy() & (not self._watch.is_replay)
        again = named & entries.duplicated(_KEY, "last" if rule == "revise" else "first").to_numpy()
        twin = named & entries.duplicated([*_KEY, "content"]).to_numpy()
        rows, scored = np.full(len(records), NOWHERE), np.zeros(len(records), bool)
        # A key's further lines are taken after its first, so that they find it in the history.
        rounds = [~again] if rule == "revise" else [~again, again & ~twin, twin]
        self._intake.counts["rows_repeated"] += again.sum() if rule == "revise" else 0
        for number, part in enumerate(rounds):
            if part.any():
                given = records[part], entries[part], arrival, taken
                rows[part], scored[part] = self._settle(*given, is_first=number == 0)
        return rows, scored

    def _settle(
        self,
        records: pd.DataFrame,
        entries: pd.DataFrame,
        arrival: Arrival,
        taken: Ints,
        is_first: bool,
    ) -> tuple[Ints, Flags]:
        """Put each record in exactly one account, and record the outcomes of the known ones."""
        watch, rule, counts = self._watch, self._watch.settings.repeated_ids, self._intake.counts
        rows, same = np.full(len(records), NOWHERE), np.zeros(len(records), bool)
        if not self._watch.is_replay:
            rows, same = recognise(records, entries, taken, watch)
        differs, named = (rows != NOWHERE) & ~same, (entries["key"] != 0).to_numpy()
        mended, cut = self._mended_and_cut(records, rows, differs, arrival.ends_abruptly)
        other = differs & named & ~mended & ~cut
        # An id and a time name one scoring, unless one table has both twice.
        held = other & (rule is None) & (entries["time"].isna().to_numpy() | (not is_first))
        corrected = other & (rule == "revise")
        new = (
            (rows == NOWHERE) | (other & (rule == "rescore")) | (differs & ~named & ~mended & ~cut)
        )
        revised, repeated = mended | corrected, ~(new | mended | corrected | held | cut)
        counts.update(rows=new.sum(), rows_revised=revised.sum(), rows_repeated=repeated.sum())
        counts.update(rows_held=held.sum(), rows_refused=cut.sum())
        counts["outcomes"] += (entries["outcome"][new] != "").sum()
        if cut.any():
            self._intake.notes.append(
                f"{arrival.name} breaks off in its last row, which was refused."
            )
        if rule is None and (changed := (other & repeated).sum()):
            self._intake.notes.append(
                f"{counted(changed, 'row')} came again with their id and time, and other values. "
                "They stay as they were scored. If such rows are corrections, set "
                "monitor.repeated_ids to revise and deliver them again."
            )

        self._held += [records[held]] if held.any() else []
        if revised.any():
            self._revise(records[revised], entries[revised].assign(row=rows[revised]))
        for cohort, positions in self._history.cohorts_of(rows[corrected]):
            cohort.corrected += len(positions)
        said = (repeated | revised) & (entries["outcome"] != "").to_numpy()
        record_outcomes(entries[said].assign(row=rows[said]), arrival, watch, self._intake)
        rows[held | cut] = NOWHERE
        for kind, part in self._parts(records, new):
            if kind != self._part:
                self._close_cohort()
            self._part, rows[part] = kind, self._history.number_rows(part.sum())
            self._score(records[part], entries[part].assign(row=rows[part]))
        return rows, new | revised

    def _mended_and_cut(
        self, records: pd.DataFrame, rows: Ints, differs: Flags, ends_abruptly: bool
    ) -> tuple[Flags, Flags]:
        """Flag the rows that mend a fault of their scoring, and a last one that is cut from it."""
        history, (mended, cut) = self._history, np.zeros((2, len(rows)), bool)

        def scored(positions: Ints) -> pd.DataFrame:
            known = latest(history.revisions(rows[positions])).set_index("row", drop=False)
            return history.records(known.loc[rows[positions]].reset_index(drop=True))

        for cohort, positions in history.cohorts_of(rows[differs]):
            columns = [c for c in self._watch.model.schema.columns if c.name not in cohort.suspects]
            if cohort.broken and cohort.suspects and columns:
                at = np.flatnonzero(differs)[positions]
                mended[at] = content_of(scored(at), columns) == content_of(
                    records.iloc[at], columns
                )
        for last in np.flatnonzero(differs & np.isin(rows, open_rows(self._watch))):
            mended[last] |= _is_cut_from(records.iloc[last], scored(np.array([last])).iloc[0])
        if ends_abruptly and differs[-1]:
            cut[-1] = _is_cut_from(scored(np.array([-1])).iloc[0], records.iloc[-1])
        return mended & ~cut, cut

    def _parts(self, records: pd.DataFrame, new: Flags) -> Iterator[tuple[tuple[bool, int], Flags]]:
        """Divide new records among cohorts: those that are no evidence, and the rest by period."""
        if not new.any():
            return
        dates: Floats = records["date"].to_numpy()
        watch, times = self._watch, records["time"].to_numpy()
        slack, until = _BACKFILL_DAYS + (watch.delay or 0), watch.model.provenance.trained_until
        aside = dates < self._newest_date - slack
        if until is not None and not watch.is_replay:
            aside |= times < until - slack * (times == dates)  # A plain number has no slack.
        aside[new] |= seen_in_training(records[new], self._watch.model)
        if count := (aside & new).sum():
            self._intake.notes.append(
                f"Training rows and backfills of old rows are no evidence: {counted(count, 'row')}."
            )
            yield (False, 0), aside & new
        if (new := new & ~aside).any():
            age = dates[new].max() - dates
            periods = age // max(_DAYS_OF_A_PERIOD, age[new].max() / _MOST_PERIODS)
            for period in np.unique(periods[new])[::-1]:
                start = dates[new & (periods == period)].max() // _DAYS_OF_A_PERIOD
                yield (True, int(start)), new & (periods == period)

    def _revise(self, records: pd.DataFrame, entries: pd.DataFrame) -> None:
        """Score rows again. Each keeps its outcome, which is revised by itself, and its age."""
        history, rows = self._history, entries["row"].to_numpy()
        old = latest(history.revisions(rows)).set_index("row").loc[rows].reset_index()
        outcomes = {name: old[name].array for name in ("outcome", "outcome_source")}
        dates = history.records(old)["date"].array
        self._score(records.assign(date=dates), entries.assign(**outcomes))
        for cohort, positions in history.cohorts_of(rows):
            cohort.tallied = cohort.assessed = False
            cohort.checked &= len(positions) < _RECHECKED_SHARE * cohort.rows

    def _score(self, records: pd.DataFrame, entries: pd.DataFrame) -> None:
        watch, model = self._watch, self._watch.model
        records = records.drop(columns="outcome")
        records = records.assign(row=entries["row"], version=watch.champion.number)
        names = [PROBABILITY + label for label in model.target.classes]
        records[names] = model.probabilities(values_of(records, model.schema))
        watch.state.has_nameless_rows |= bool((entries["key"] == 0).any())
        self._history.add(entries, records)


def _is_cut_from(whole: pd.Series, part: pd.Series) -> bool:
    """Tell whether a record is another one that breaks off: in a cell, and blank after that."""
    names = [name for name in part.index if name.startswith(CELL)]
    texts = [(cell_text(whole.get(name)), cell_text(part[name])) for name in names]
    changed = [(then, now) for then, now in texts if then != now]
    begun = [now for _, now in changed if now]
    return len(begun) <= 1 and all(then.startswith(now) for then, now in changed)
