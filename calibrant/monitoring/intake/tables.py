"""A table of new rows or outcomes, read as the history keeps it, and what is wrong with it."""

from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats
from calibrant.columns.cells import as_text, name_key
from calibrant.columns.schema import Column, Reading
from calibrant.columns.table import Table
from calibrant.columns.target import NO_OUTCOME
from calibrant.data.kinds import examine
from calibrant.data.roles import read_weights
from calibrant.errors import InputError, listing
from calibrant.monitoring.history.records import cells_of, key_of, read_cells
from calibrant.monitoring.watch import Watch

_UNREADABLE_SHARE = 0.01


def read_cases(table: Table, watch: Watch) -> tuple[pd.DataFrame, list[str]]:
    """Give each row's ``id``, ``time``, ``date`` and ``outcome``, and the outcomes of no class."""
    roles, target = watch.roles, watch.model.target
    times: Floats = np.full(len(table), np.nan)
    is_date = False
    if roles.time and (name := table.find(roles.time)):
        found = examine(table, name)
        if found.column.kind in ("category", "text"):
            raise InputError(f"{table.origin}: column {name!r} must hold dates or numbers.")
        times, is_date = found.values, found.column.kind == "date"
    ids = as_text(table[roles.id]) if roles.id and table.find(roles.id) else ""
    dates = np.where(is_date & ~np.isnan(times), times, watch.today)
    cases = pd.DataFrame({"id": ids, "time": times, "date": dates, "outcome": ""})
    if not table.find(target.name):
        return cases, []
    classes, unknown = target.read(table[target.name], table.notation)
    texts = as_text(table[target.name])
    refused = texts[texts.isin([text.strip() for text in unknown])].tolist()
    return cases.assign(outcome=texts.mask(classes == NO_OUTCOME, "")), refused


def with_cells(cases: pd.DataFrame, table: Table, reading: Reading, watch: Watch) -> pd.DataFrame:
    """Make records of a table's cases: add their groups, weights and cells."""
    roles, schema = watch.roles, watch.model.schema
    if len(reading.absent) == len(schema.columns):
        absent = listing(reading.absent)
        raise InputError(f"{table.origin} has none of the model's columns: {absent}.")
    # Without a column for the group, the rows of one id belong together.
    groups = as_text(table[roles.group]) if roles.group and table.find(roles.group) else cases["id"]
    weights = (
        read_weights(table, roles.weight) if roles.weight and table.find(roles.weight) else 1.0
    )
    cells = cells_of(table, schema.columns, reading)
    others = read_cells(table, _other_columns(table, watch), schema.notation)
    return pd.concat([cases.assign(group=key_of(groups), weight=weights), cells, others], axis=1)


def _other_columns(table: Table, watch: Watch) -> list[Column]:
    """List the columns that are kept for the subgroups, the challenger and earlier champions."""
    columns = {each.name: each for layout in watch.state.layouts for each in layout}
    for name in filter(table.find, watch.roles.breakdown):
        column = replace(examine(table, table.require(name)).column, name=name)
        # Yes and no are kept as words, which name the groups.
        columns[name] = Column(name, "category") if column.is_discrete else column
    if watch.challenger:
        columns |= {each.name: each for each in watch.challenger.model.schema.columns}
    own = watch.model.schema.names
    return [each for name, each in columns.items() if name not in own and table.find(name)]


def misreadings(
    table: Table, reading: Reading, rows: Flags, watch: Watch
) -> tuple[dict[str, str], list[str]]:
    """Give by column the faults that spoil these rows' scores, and notes on all that is less."""
    lacks = f"{table.origin} lacks the columns {listing(reading.absent)}."
    faults, notes = dict.fromkeys(reading.absent, lacks), [*table.notes, *reading.remarks]
    for column, cells in reading.unknown.items():
        if len(cells := cells[cells.index.isin(table.frame.index[rows])]):
            (problem,) = Reading(reading.values, {column: cells}).notes
            is_serious = not column.is_discrete and len(cells) > _UNREADABLE_SHARE * rows.sum()
            if is_serious and not watch.ignores(column.name):
                faults[column.name] = problem
            else:
                notes.append(problem)
    roles = watch.roles
    wanted = filter(None, [roles.id, roles.time, roles.group, roles.weight, *roles.breakdown])
    if absent := [name for name in dict.fromkeys(wanted) if not table.find(name)]:
        notes.append(f"{table.origin} lacks {listing(absent)}, which the checks would use.")
    return faults, notes


def renamed_outcome(table: Table, watch: Watch) -> list[str]:
    """Look for outcomes under another name, in a table that has none under their own."""
    model, target = watch.model, watch.model.target
    seen = [*model.provenance.columns, *watch.state.beside_outcomes]
    known = [*seen, *model.schema.names, *watch.config.data.drop, *watch.roles.breakdown]
    keys = set(map(name_key, [*known, *watch.settings.ignore, "prediction"]))
    for name in table.frame.columns:
        alike = SequenceMatcher(None, name_key(name), name_key(target.name)).ratio() > 0.6
        if name_key(name) not in keys and (seen or alike):
            classes, unknown = target.read(table.frame[name].head(1000), table.notation)
            if not unknown and (classes != NO_OUTCOME).any():
                return [
                    f"{table.origin} has no column {target.name!r}, but {name!r} looks like the "
                    "outcomes. Rename it, or list it in monitor.ignore."
                ]
    return []
