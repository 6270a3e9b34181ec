"""This turns a table of rows into records and entries, as the history keeps them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.columns.cells import as_text
from calibrant.columns.numbers import read_numbers
from calibrant.columns.schema import Column, Reading
from calibrant.columns.table import Table
from calibrant.data.kinds import examine
from calibrant.errors import InputError
from calibrant.monitoring.history.records import (
    cells_of,
    content_of,
    identities_of,
    key_of,
    layout_of,
    read_cells,
)
from calibrant.monitoring.watch import Watch


@dataclass(eq=False)
class Batch:
    """This is a table of rows on its way into the history."""

    records: pd.DataFrame
    entries: pd.DataFrame
    """Their entries for the log, still without a row."""
    columns: tuple[Column, ...]
    content_in: Callable[[int], Ints]
    """This fingerprints the rows by any of the history's layouts."""


def batch_of(table: Table, reading: Reading, watch: Watch, **entry: object) -> Batch:
    """Make a batch of a table that has been read. ``entry`` gives further fields for the log."""
    schema = watch.model.schema
    table = table.read_like(schema.notation)
    cells, own = cells_of(table, schema.columns, reading), layout_number(watch, schema.columns)

    @cache
    def content_in(number: int) -> Ints:
        layout = watch.state.layouts[number]
        same = cells if number == own else read_cells(table, layout, schema.notation)
        return content_of(same, layout)

    records = ids_and_times(table, watch)
    entries = identities_of(records).assign(content=content_in(own), layout=own, **entry)
    # Without a column for the group, the rows of one id belong together.
    group = watch.roles.group and table.find(watch.roles.group)
    groups = key_of(as_text(table[group])) if group else entries["key"]
    records = records.assign(group=groups, weight=_weights(table, watch))
    others = read_cells(table, _other_columns(table, watch), schema.notation)
    return Batch(pd.concat([records, cells, others], axis=1), entries, schema.columns, content_in)


def layout_number(watch: Watch, columns: Sequence[Column]) -> int:
    """Give the number under which the history knows these columns, and add them if need be."""
    if (layout := layout_of(columns)) not in watch.state.layouts:
        watch.state.layouts.append(layout)
    return watch.state.layouts.index(layout)


def ids_and_times(table: Table, watch: Watch) -> pd.DataFrame:
    """Give each row's ``id``, ``time`` and ``date``, as `records` describes them."""
    roles, rows = watch.roles, pd.RangeIndex(len(table))
    times: Floats = np.full(len(table), np.nan)
    is_date = False
    if roles.time and (name := table.find(roles.time)):
        found = examine(table.read_like(watch.model.schema.notation), name)
        if found.column.kind == "category":
            raise InputError(f"{table.origin}: column {name!r} must hold dates or numbers.")
        times, is_date = found.values, found.column.kind == "date"
    return pd.DataFrame(
        {
            "id": as_text(table[roles.id]) if roles.id and table.find(roles.id) else "",
            "time": times,
            "date": np.where(is_date & ~np.isnan(times), times, watch.today),
        },
        rows,
    )


def _weights(table: Table, watch: Watch) -> Floats:
    name = watch.roles.weight
    if not name or not table.find(name):
        return np.ones(len(table))
    weights, _ = read_numbers(table[name], table.notation)
    return np.where(weights >= 0, weights, 1.0)


def _other_columns(table: Table, watch: Watch) -> list[Column]:
    """List the columns that are kept for the subgroups and the challenger."""
    columns = {}
    for name in watch.roles.breakdown:
        if found := table.find(name):
            column = examine(table, found).column
            # Yes and no are kept as words, which name the groups.
            columns[name] = (
                Column(name, "category") if column.is_discrete else replace(column, name=name)
            )
    if watch.challenger:
        columns |= {each.name: each for each in watch.challenger.model.schema.columns}
    own = watch.model.schema.names
    return [each for name, each in columns.items() if name not in own and table.find(name)]
