"""A table's rows as cases: their outcomes, weights and times, and which belong together."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.columns.cases import CaseRoles
from calibrant.columns.cells import as_text
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.columns.target import NO_OUTCOME, Target
from calibrant.config import Config, DataConfig
from calibrant.data.horizon import Clock, known_outcomes, read_clock
from calibrant.data.near_copies import Ranks
from calibrant.data.repeats import Repeats, case_codes, find_repeats, named_repeats
from calibrant.data.roles import named_columns, read_weights, refuse_rows
from calibrant.data.trends import refuse_open_outcomes, refuse_unnamed_time
from calibrant.errors import InputError, counted, listing


@dataclass(frozen=True, eq=False)
class Cases:
    """The rows of a table whose outcome is known. Arrays have an entry for each."""

    table: Table
    outcomes: Ints
    weights: Floats | None = None
    clock: Clock | None = None

    @property
    def times(self) -> Floats | None:
        """Give the rows' times, if they are in time."""
        return self.clock.times if self.clock else None

    def take(self, rows: Ints) -> "Cases":
        """Keep some rows."""
        return Cases(
            replace(self.table, frame=self.table.frame.iloc[rows]),
            self.outcomes[rows],
            None if self.weights is None else self.weights[rows],
            self.clock and replace(self.clock, times=self.clock.times[rows]),
        )


def read_cases(table: Table, target: Target, config: Config, latest: float = -np.inf) -> Cases:
    """Keep the rows that have some weight and a known outcome. See `known_outcomes`."""
    options, notes = config.data, list(table.notes)
    outcomes, unknown = target.read(table[target.name], table.notation)
    if unknown:
        raise InputError(f"{table.origin} has outcomes that training lacks: {listing(unknown)}.")
    kept = outcomes != NO_OUTCOME
    if not kept.all():
        why = "without an outcome" + (" or of a small class" * (options.small_classes == "drop"))
        notes.append(f"Set aside {counted((~kept).sum(), 'row')} {why}.")
    weights = read_weights(table, options.weight, kept) if options.weight else None
    if weights is not None and (weightless := kept & (weights == 0)).any():
        notes.append(f"Set aside {counted(weightless.sum(), 'row')} of weight 0.")
        kept &= ~weightless
    if not kept.any():
        raise InputError(f"{table.origin} has no row with an outcome in {target.name!r}.")
    if options.group:
        blank = case_codes(table, options.group) < 0
        refuse_rows(table, options.group, kept & blank, "the row's group")
    if clock := read_clock(table, options):
        refuse_rows(
            table, clock.column.name, kept & ~np.isfinite(clock.times), "a date or a number"
        )
    known = known_outcomes(table, np.where(kept, outcomes, -1), weights, clock, options, latest)
    rows = known.rows
    if clock:
        clock = replace(clock, times=clock.times[rows])
    elif config.split.ordered:
        clock = Clock(Column("row", "number"), np.flatnonzero(rows) + 1.0)
    frame = table.frame if rows.all() else table.frame[rows]
    return Cases(
        replace(table, frame=frame, notes=(*notes, *known.notes)),
        known.outcomes[rows],
        None if known.weights is None else known.weights[rows],
        clock,
    )


def latest_time(tables: Iterable[Table], options: DataConfig) -> float:
    """Give the latest time in any file of one table, from which a row's age is counted."""
    clocks = [read_clock(each, options) for each in tables] if options.horizon else []
    return max((each.latest for each in clocks if each), default=-np.inf)


def stacked(cases: Cases, test: Cases, config: Config) -> Cases:
    """Put a test file's cases after the others, with the columns that both have."""
    table = cases.table
    for name in (*named_columns(config.data).values(), *config.evaluation.columns):
        test.table.require(name)
    frame = pd.DataFrame(
        {
            name: pd.concat([as_text(table[name]), as_text(test.table[name])]).array
            for name in table.frame.columns
            if test.table.find(name)
        }
    )
    clock = cases.clock
    if clock and test.clock:
        after = 0 if config.data.time else clock.times.max()
        clock = replace(clock, times=np.append(clock.times, test.clock.times + after))
    weights = None
    if cases.weights is not None and test.weights is not None:
        weights = np.append(cases.weights, test.weights)
    outcomes = np.append(cases.outcomes, test.outcomes)
    return Cases(replace(table, frame=frame), outcomes, weights, clock)


def examine_cases(
    cases: Cases,
    features: Mapping[Column, Floats],
    config: Config,
    *,
    settled: Collection[str] = (),
    trains: bool = False,
) -> Repeats:
    """Find which rows belong together, and stop where a role that no setting gives would matter.

    The ``settled`` columns, and those in ``data.kinds``, are known to be features. Where a
    model ``trains``, a wrong guess costs more, so more is asked.
    """
    table, options = cases.table, config.data
    found = named_repeats(table, options.id, options.group)
    settled = {*filter(None, map(table.find, (*settled, *options.kinds)))}
    roles = {*map(table.find, named_columns(options).values())}
    features = {column: values for column, values in features.items() if column.name not in roles}
    ranks = Ranks(features, cases.outcomes, cases.times)
    if options.group is None:
        candidates = [name for name in table.frame.columns if name not in {*settled, *roles}]
        found = find_repeats(table, found, ranks, candidates, ask=trains)
    if cases.clock is None:
        dates = {column: each for column, each in features.items() if column.name not in settled}
        refuse_unnamed_time(dates, ranks, found.groups, trains=trains)
    elif cases.clock.column.kind == "date" and options.horizon is None:
        refuse_open_outcomes(cases.clock.column.name, cases.clock.times, ranks, found.groups)
    return found


def may_return(cases: Cases, repeats: Repeats) -> bool:
    """Tell whether a customer may be scored once a horizon has passed since its fitted rows.

    Not if its event nearly always recurs by then: that outcome is the customer's, not the row's.
    """
    if repeats.groups is None or cases.clock is None:
        return False
    times, events = cases.clock.times, cases.outcomes != np.bincount(cases.outcomes).argmax()
    firsts = pd.Series(np.where(events, times, np.inf)).groupby(repeats.groups).transform("min")
    later = events[times >= firsts.to_numpy() + cases.clock.gap]
    return bool(later.sum() <= 0.9 * len(later))


def roles_of(table: Table, config: Config, repeats: Repeats) -> CaseRoles:
    """Give the roles that a model keeps, with the columns as this table spells them."""
    options = config.data
    named = {role: table.find(name) for role, name in named_columns(options).items()}
    return CaseRoles(
        id=named.get("id") or (None if options.group else repeats.column),
        group=repeats.column,
        time=named.get("time"),
        horizon=options.horizon,
        follow_up=named.get("follow_up"),
        weight=named.get("weight"),
    )


def digest_of(table: Table) -> str:
    """Hash a table's names and cells, by which a report says which rows it is about."""
    cells = pd.util.hash_pandas_object(table.frame.astype("str"), index=False, categorize=False)
    names = repr(list(table.frame.columns)).encode()
    return hashlib.sha256(names + cells.to_numpy().tobytes()).hexdigest()[:32]
