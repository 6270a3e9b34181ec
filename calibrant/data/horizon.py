"""Outcomes that take time: rows too young to know, and rows that left before the horizon."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.config import DataConfig
from calibrant.config.fields import days_in
from calibrant.data.kinds import examine
from calibrant.data.roles import refuse_rows
from calibrant.errors import InputError, counted
from calibrant.formatting import percent


@dataclass(frozen=True, eq=False)
class Clock:
    """When each row of a table is, in the unit of its time column, which for dates is days."""

    column: Column
    times: Floats
    gap: float = 0
    """The horizon, in that unit."""
    unit: float = 1
    """How many of the horizon's days that unit has."""

    @property
    def latest(self) -> float:
        """Give the latest of the rows' times."""
        return float(np.nanmax(self.times, initial=-np.inf))


def read_clock(table: Table, options: DataConfig) -> Clock | None:
    """Read the time column, if one is named. A blank stays NaN."""
    if options.time is None:
        if options.as_of or (
            options.horizon and days_in(options.horizon) and not options.follow_up
        ):
            raise InputError(
                f"data.{'as_of' if options.as_of else 'horizon'} needs to know when each row is. "
                "Name that column with --time."
            )
        return None
    name = table.require(options.time)
    kinds = {table.find(each): kind for each, kind in options.kinds.items()}
    found = examine(table, name, kinds.get(name))
    column = found.column
    times = np.where(column.is_discrete, np.nan, column.numbers(found.values))
    if not options.horizon or not np.isfinite(times).any():
        return Clock(column, times)
    unit = _unit(column, times[np.isfinite(times)], options.horizon)
    return Clock(column, times, days_in(options.horizon) / unit, unit)


def _unit(column: Column, times: Floats, horizon: str) -> float:
    if column.kind == "date" or column.duration == "days" or not days_in(horizon):
        return 1
    if all(pd.Series(times).astype(str).str.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])(\d\d)?\.0")):
        raise InputError(
            f"Column {column.name!r} holds dates as numbers, such as {times[0]:.0f}. Make it a "
            "date in data.kinds, or write it like 2024-01-31."
        )
    if horizon[-1].isdigit():
        return 1
    if times.min() >= 1900 and times.max() <= 2100:
        return 365.25
    raise InputError(
        f"Column {column.name!r} holds plain numbers, so data.horizon cannot be {horizon!r}. "
        "Give it as a bare number, in that column's unit."
    )


@dataclass(frozen=True, eq=False)
class Known:
    """The rows whose outcome within the horizon is known. Arrays cover all rows of the table."""

    rows: Flags
    outcomes: Ints
    weights: Floats | None
    notes: list[str]


def known_outcomes(
    table: Table,
    outcomes: Ints,
    weights: Floats | None,
    clock: Clock | None,
    options: DataConfig,
    latest: float = -np.inf,
) -> Known:
    """Leave out the rows that are too young, and weight for those that left early.

    ``outcomes`` are below 0 for rows that do not count. ``latest`` is the latest time of any other
    file of the same table.
    """
    rows, notes = outcomes >= 0, []
    if options.follow_up and not (options.horizon and days_in(options.horizon)):
        raise InputError(
            "data.follow_up needs data.horizon: the time within which an event counts."
        )
    followed = _followed(table, outcomes, clock, options) if options.follow_up else None
    if clock and clock.gap:
        ends = clock.times + (0 if followed is None else np.nan_to_num(followed) / clock.unit)
        now = _as_of(table, clock, options, max(latest, np.nanmax(ends)))
        young = rows & (clock.times + clock.gap > now + 1e-6)
        since = f"less than {options.horizon} old on {clock.column.text(now)}"
        remedy = "If outcomes are known up to a later day, give it as data.as_of."
        if not (rows := rows & ~young).any():
            raise InputError(f"Every row of {table.origin} is {since}. {remedy}")
        if young.any():
            notes.append(f"Set aside {counted(young.sum(), 'row')} that are {since}. {remedy}")
    if followed is None:
        return Known(rows, outcomes, weights, notes)
    horizon = days_in(options.horizon or "")
    if not (followed[rows] >= horizon).any():
        raise InputError(
            f"No row was followed for {options.horizon}: the most in {options.follow_up!r} is "
            f"{followed[rows].max():g}, which counts as days. Shorten data.horizon."
        )
    events = (outcomes == 1) & (followed <= horizon)
    weights = np.ones(len(rows)) if weights is None else weights.copy()
    weights[rows] *= censoring_weights(followed[rows], events[rows], horizon, weights[rows])
    left = rows & ~events & (followed < horizon)
    notes.append(
        f"The outcome is an event within {options.horizon}. {counted(left.sum(), 'row')} "
        f"({percent(left.sum() / rows.sum())}) left before then, and the others are weighted "
        "for them."
    )
    return Known(rows & ~left, events.astype(int), weights, notes)


def censoring_weights(followed: Floats, events: Flags, horizon: float, weights: Floats) -> Floats:
    """Weight each known outcome by one over the chance of being followed that long (IPCW).

    That chance is Kaplan and Meier's estimate, with events before departures of the same day, so
    the weighted rate of events is theirs too (Graf et al. 1999). All arrays are ``(rows,)``.
    """
    _, at = np.unique(np.minimum(followed, horizon), return_inverse=True)
    left = ~events & (followed < horizon)
    exits, leavers = np.bincount(at, weights), np.bincount(at, weights * left)
    could_leave = exits[::-1].cumsum()[::-1] - np.bincount(at, weights * events)
    staying = np.cumprod(np.append(1, 1 - leavers[:-1] / could_leave[:-1]))
    return np.where(left, 0, 1 / staying[at])


def _followed(table: Table, outcomes: Ints, clock: Clock | None, options: DataConfig) -> Floats:
    """Read how many days each row was followed."""
    name = options.follow_up or ""
    found = examine(table, name)
    days = np.where(found.column.is_discrete, np.nan, found.column.numbers(found.values))
    wanted = "the days, 0 or more, until the event or else until the row was last seen"
    if outcomes.max() > 1:
        raise InputError("data.follow_up needs two classes. Name the event in data.positive.")
    if found.column.kind == "date":
        if clock is None or clock.column.kind != "date":
            raise InputError(
                f"{name!r} holds dates. Name the date of each row's start with --time."
            )
        if options.as_of:
            now = _as_of(table, clock, options, clock.latest)
            days = np.where(np.isnan(days) & (outcomes == 0), now, days)
        days = days - clock.times
        wanted = (
            "the date, from the row's start on, of the event or else of the last sighting "
            "(with data.as_of, a blank means that it is still followed)"
        )
    elif found.column.duration == "hours":
        days = days / 24
    refuse_rows(table, name, ~(days >= 0) & (outcomes >= 0), wanted)
    return days


def _as_of(table: Table, clock: Clock, options: DataConfig, latest: float) -> float:
    if options.as_of is None:
        return latest
    (day,), _ = clock.column.read(pd.Series([options.as_of], name="data.as_of"), table.notation)
    if not day >= np.floor(clock.latest):
        raise InputError(
            f"data.as_of is {options.as_of!r}, but must be a time like those of "
            f"{clock.column.name!r}, from {clock.column.text(clock.latest)} on."
        )
    return float(day)
