"""A training table as arrays: features, outcomes, weights, groups and times."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from calibrant.arrays import MIN_CASES, Floats, Ints
from calibrant.columns.cases import CaseRoles
from calibrant.columns.cells import as_text, is_text, name_key
from calibrant.columns.schema import Schema
from calibrant.columns.table import Table
from calibrant.columns.target import Target, check_class_sizes, find_target
from calibrant.config import Config, make_config
from calibrant.data.breakdown import Breakdown, read_breakdown
from calibrant.data.cases import (
    Cases,
    examine_cases,
    latest_time,
    may_return,
    read_cases,
    roles_of,
    stacked,
)
from calibrant.data.horizon import Clock
from calibrant.data.profile import ColumnProfile, Survey, survey, without_rare_levels
from calibrant.data.reader import read_table
from calibrant.data.roles import named_columns
from calibrant.errors import InputError, listing
from calibrant.formatting import percent


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training table as arrays, with an entry for each row with an outcome."""

    schema: Schema
    target: Target
    values: Floats
    """``(rows, columns)``, as `calibrant.columns.schema` describes them."""
    outcomes: Ints
    weights: Floats | None = None
    groups: Ints | None = None
    times: Floats | None = None
    gap: float = 0
    """The horizon, in the unit of `times`."""
    groups_may_return: bool = False
    """Whether a group may be scored once a horizon has passed since its fitted rows."""
    roles: CaseRoles = field(default_factory=CaseRoles)
    ids: pd.Series = field(default_factory=pd.Series)
    """Each row's id, or else its number in the file."""
    breakdown: Breakdown = field(default_factory=Breakdown)
    test_rows: int = 0
    """How many of the last rows came from a separate test file."""
    origin: str = "The table"
    profile: tuple[ColumnProfile, ...] = ()
    notes: tuple[str, ...] = ()
    read_as: str = ""
    tables: tuple[Table, ...] = ()
    """The same rows' cells, by file. They are kept on request, or for a user's own model."""
    min_cases: int = MIN_CASES
    """The fewest cases that must share whatever a model stores. See `is_shared`."""

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def digest(self) -> str:
        """Hash everything that a fit depends on, which the file's dialect is not."""
        settled = (self.schema.columns, self.target.classes, self.gap, self.groups_may_return)
        digest = hashlib.sha256(repr(settled).encode())
        for array in (self.values, self.outcomes, self.weights, self.groups, self.times):
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def labels_of(self, rows: Ints) -> tuple[Ints, int, Floats | None]:
        """Give these rows' outcomes, the number of classes, and the rows' weights if any."""
        weights = None if self.weights is None else self.weights[rows]
        return self.outcomes[rows], len(self.target.classes), weights

    def cases_of(self, table: Table) -> Cases:
        """Give the first rows as the cases of the table that they were read from."""
        rows, time = np.arange(len(table)), self.breakdown.time
        clock = None if time is None or self.times is None else Clock(time, self.times[rows])
        outcomes, _, weights = self.labels_of(rows)
        return Cases(table, outcomes, weights, clock)

    def find_rows(self, ids: list[str]) -> list[int]:
        """Give the position of the first row that has each id."""
        rows = [np.flatnonzero(self.ids == wanted) for wanted in ids]
        if absent := [wanted for wanted, found in zip(ids, rows, strict=True) if not len(found)]:
            raise InputError(f"explain.ids names {listing(absent)}, which no row has as its id.")
        return [int(found[0]) for found in rows]


def fewest_class_rows(config: Config) -> int:
    """Give the fewest rows that a class needs for the test set and the folds."""
    test_size = 0 if config.data.test_path else config.split.test_size
    return max(math.ceil(config.split.folds / (1 - test_size)), config.data.min_class_rows or 0)


def load_dataset(config: Config, *, keep_tables: bool = False) -> Dataset:
    """Read the config's table, and its test file if it has one."""
    table = read_table(config.data)
    return make_dataset(table, config, read_test_table(table, config), keep_tables=keep_tables)


def read_test_table(table: Table, config: Config) -> Table | None:
    """Read the config's test file, if it has one, which holds the same columns as ``table``."""
    if not config.data.test_path:
        return None
    options = config.data.model_copy(update={"path": config.data.test_path})
    return read_table(options, list(table.frame.columns))


def make_dataset(
    table: Table,
    config: Config,
    test: Table | None = None,
    target: Target | None = None,
    *,
    keep_tables: bool = False,
    fits: bool = True,
) -> Dataset:
    """Find a table's cases, features and, unless given, classes. Read any test table by them."""
    options = config.data
    if options.target is None:
        columns = listing(table.frame.columns, 30)
        raise InputError(f"Name the outcome with --target or data.target. There are {columns}.")
    fewest = fewest_class_rows(config) if fits else 0
    if target is None:
        target = find_target(table[options.target], table.notation, options, fewest)
        target = replace(target, is_text=table.typed and is_text(table[options.target]))
    check_evaluation(target, config)
    latest = -np.inf if test is None else latest_time([table, test], options)
    files = [read_cases(each, target, config, latest) for each in (table, test) if each is not None]
    check_class_sizes(target, files[0].outcomes, fewest, config)
    cases = stacked(files[0], files[1], config) if files[1:] else files[0]

    found = _survey(files, config)
    learns = not all(each.came_trained for each in config.models.values())
    features = dict(zip(found.schema.columns, found.values.T, strict=True))
    repeats = examine_cases(cases, features, config, trains=learns)
    roles = roles_of(cases.table, config, repeats)
    if learns and repeats.column not in (None, *map(table.find, named_columns(options).values())):
        role = "group" if options.id else "id"
        found = _survey(files, make_config(config, {f"data.{role}": repeats.column}))
    found = without_rare_levels(found, repeats.groups, options.min_cases)
    if not found.schema.columns:
        raise InputError(f"{table.origin} has no usable feature. `calibrant inspect` shows why.")

    own = any(each.came_trained or "." in (each.estimator or "") for each in config.models.values())
    return Dataset(
        replace(found.schema, id=roles.id),
        target,
        found.values,
        cases.outcomes,
        cases.weights,
        repeats.groups,
        cases.times,
        gap=cases.clock.gap if cases.clock else 0,
        groups_may_return=options.group is None and may_return(cases, repeats),
        roles=roles,
        ids=as_text(cases.table[roles.id] if roles.id else pd.Series(cases.table.frame.index + 1)),
        breakdown=read_breakdown(cases, config, repeats.groups),
        test_rows=len(cases.table) - len(files[0].table),
        origin=table.origin,
        profile=found.profile,
        notes=(*filter(None, [repeats.note]), *found.notes),
        read_as=table.read_as,
        tables=tuple(each.table for each in files if own or keep_tables),
        min_cases=options.min_cases,
    )


def _survey(files: Sequence[Cases], config: Config) -> Survey:
    """Find the features of the first file, and read any other file by them."""
    needed = {name_key(name) for name in config.calibrate_by}
    dropped = [name for name in config.data.drop if name_key(name) not in needed]
    found = survey(files[0].table, config.data.model_copy(update={"drop": dropped}))
    for test in (each.table for each in files[1:] if found.schema.columns):
        reading = found.schema.read(test).checked(test.origin)
        notes = filter(None, (test.read_as, *test.notes, *reading.notes))
        found = replace(
            found,
            values=np.vstack([found.values, reading.values]),
            notes=(*found.notes, *(f"{test.origin}: {note}" for note in notes)),
        )
    return found


def check_evaluation(target: Target, config: Config) -> None:
    """Refuse decision costs, grades and a capacity for more than two classes."""
    for setting in ("costs", "grades", "capacity"):
        if getattr(config.evaluation, setting) and len(target.classes) > 2:
            raise InputError(
                f"evaluation.{setting} needs two classes. Name the positive one in data.positive."
            )


BaseRate = float | dict[str, float]


def at_base_rate(dataset: Dataset, base_rate: BaseRate | None) -> Dataset:
    """Weight a table to the base rate. A test file, which may be sampled otherwise, goes apart."""
    if base_rate is None:
        return dataset
    target, outcomes = dataset.target, dataset.outcomes
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    first, test = np.split(np.arange(len(dataset)), [len(dataset) - dataset.test_rows])
    parts = [
        weights_at(base_rate, target, outcomes[rows], weights[rows])
        for rows in (first, test)
        if len(rows)
    ]
    note = describe_base_rate(base_rate, target, outcomes[first], weights[first])
    return replace(dataset, weights=np.concatenate(parts), notes=(*dataset.notes, note))


def weights_at(
    base_rate: BaseRate, target: Target, outcomes: Ints, weights: Floats | None
) -> Floats:
    """Weight each class so that it has its share of the population, and keep the total weight.

    This is right where rows were sampled by their class alone (Elkan 2001; King and Zeng 2001).
    """
    weights = np.ones(len(outcomes)) if weights is None else weights
    sampled = np.bincount(outcomes, weights, len(target.classes)) / weights.sum()
    return weights * _shares(base_rate, target)[outcomes] / sampled[outcomes]


def describe_base_rate(
    base_rate: BaseRate, target: Target, outcomes: Ints, weights: Floats | None
) -> str:
    """Tell the user what the weights change."""
    sampled, shares = np.bincount(outcomes, weights), _shares(base_rate, target)
    changes = [
        f"{label!r} from {percent(before)} to {percent(after)}"
        for label, before, after in zip(
            target.classes, sampled / sampled.sum(), shares, strict=True
        )
    ]
    shown = changes[1:] if len(changes) == 2 else changes
    return f"For data.base_rate, rows are weighted to take {', '.join(shown)}."


def _shares(base_rate: BaseRate, target: Target) -> Floats:
    """Give each class's share. One class may go unnamed, and has the rest."""
    classes = target.classes
    if not isinstance(base_rate, dict):
        if len(classes) > 2:
            raise InputError(f"data.base_rate needs a share for each of {listing(classes)}.")
        return np.array([1 - base_rate, base_rate])
    shares = pd.Series(base_rate).reindex(classes)
    if unknown := [name for name in base_rate if name not in classes]:
        raise InputError(
            f"data.base_rate names {listing(unknown)}, but the classes are {listing(classes)}."
        )
    if shares.isna().sum() == 1:
        shares = shares.fillna(1 - shares.sum())
    if not (shares > 0).all() or abs(shares.sum() - 1) > 0.01:
        raise InputError(f"data.base_rate needs shares of {listing(classes)} that add up to 1.")
    return (shares / shares.sum()).to_numpy()
