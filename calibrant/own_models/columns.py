"""A table's schema, fitted to the columns that a trained model takes.

A model may use a column that never varies in this table, or know levels that do not occur in it.
The schema must have both, or later rows would not be scored as the model itself scores them.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.columns.cells import Levels, cell_text, name_key, tidy, value_key
from calibrant.columns.schema import Column
from calibrant.columns.strings import carrying
from calibrant.columns.table import Table
from calibrant.config import DataConfig
from calibrant.data.dataset import Dataset
from calibrant.data.kinds import examine
from calibrant.data.profile import LIKE_AN_ID, UNVARYING
from calibrant.errors import InputError, listing


def table_of(dataset: Dataset) -> Table:
    """Give the training rows' cells as they came, or else as the schema spells them."""
    return dataset.tables[0] if dataset.tables else Table(dataset.schema.frame_of(dataset.values))


def usable_columns(dataset: Dataset, reasons: tuple[str, ...] = UNVARYING) -> list[str]:
    """List the features, and the columns that are only left out for one of these reasons."""
    left_out = {each.name for each in dataset.profile if each.reason in reasons}
    usable = left_out | set(dataset.schema.names)
    return [name for name in table_of(dataset).frame.columns if name in usable]


def find_columns(names: Iterable[str], dataset: Dataset, origin: str) -> list[str]:
    """Give the table's spelling of each name, and refuse a column that cannot be a feature."""
    table = table_of(dataset)
    found = {name: table.find(name) for name in names}
    if absent := [name for name, ours in found.items() if ours is None]:
        raise InputError(
            f"{origin} needs the columns {listing(absent)}, which {table.origin} lacks."
        )
    usable = usable_columns(dataset, (*UNVARYING, LIKE_AN_ID))
    if unfit := [ours for ours in found.values() if ours not in usable]:
        raise InputError(
            f"{origin} needs the columns {listing(unfit)}, which are no features here. "
            "Give them no other role, and do not drop them."
        )
    return [str(ours) for ours in found.values()]


def column_of(name: str, dataset: Dataset) -> Column:
    """Give a column as the schema has it, or as it would if it were not left out."""
    known = {column.name: column for column in dataset.schema.columns}
    if name in known:
        return known[name]
    found = examine(table_of(dataset), name)
    if found.unfit in ("id", "text"):
        found = examine(table_of(dataset), name, found.column.kind)
    return found.column


def as_categories(column: Column, categories: Iterable[object], dataset: Dataset) -> Column:
    """Make the column a category that has these levels, unless it reads them all as yes or no."""
    table = table_of(dataset)
    texts = [text for each in categories if (text := tidy(cell_text(each)))]
    if (
        column.kind == "boolean"
        and np.isin(column.read(pd.Series(texts), table.notation)[0], (0, 1)).all()
    ):
        return column
    if column.kind != "category":
        column = examine(table, column.name, "category").column
    return replace(column, levels=with_levels(column.levels, texts))


def as_written(column: Column, categories: Iterable[object], dataset: Dataset) -> Column:
    """Make the column keep each cell's own string, with each of these spellings as a level."""
    if column.kind == "text" and not (categories := list(categories)):
        return replace(column, verbatim=True)
    if column.kind != "category":
        column = examine(table_of(dataset), column.name, "category").column
    texts = [each for text in map(cell_text, categories) for each in (text, text.strip()) if each]
    return replace(column, levels=tuple(dict.fromkeys([*column.levels, *texts])), verbatim=True)


def with_levels(levels: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    """Add those levels that are not just another spelling of one that is there."""
    known = Levels([(level, 0) for level in levels])
    return (*levels, *{value_key(text): text for text in more if known.find(text) is None}.values())


def with_columns(dataset: Dataset, columns: Iterable[Column], options: DataConfig) -> Dataset:
    """Read the table again with these columns. A kind that the user has set is kept."""
    current = {column.name: column for column in dataset.schema.columns}
    settled = {name_key(name): kind for name, kind in options.kinds.items()}
    changed = {
        column.name: column
        for column in columns
        if column != current.get(column.name)
        and (
            column.name not in current or settled.get(name_key(column.name)) in (None, column.kind)
        )
    }
    if not changed:
        return dataset
    part = replace(dataset.schema, columns=tuple(changed.values()), refusals=())
    readings = [
        part.read(table).checked(table.origin) for table in dataset.tables or [table_of(dataset)]
    ]
    values = dict(zip(current, dataset.values.T, strict=True))
    values |= zip(changed, np.vstack([each.values for each in readings]).T, strict=True)
    names = [name for name in table_of(dataset).frame.columns if name in values]
    outdated = " ".join(each.note for each in dataset.profile if each.name in changed)
    notes = [note for note in dataset.notes if note not in outdated]
    notes += [
        f"Column {name!r} is read as a category, as a model takes it."
        for name, column in changed.items()
        if column.kind == "category" and current.get(name, column).kind in ("number", "date")
    ]
    return replace(
        dataset,
        schema=replace(dataset.schema, columns=tuple((current | changed)[name] for name in names)),
        values=carrying(np.column_stack([values[name] for name in names]), *values.values()),
        profile=tuple(
            replace(each, kind=changed[each.name].kind, role="feature", reason=None, note="")
            if each.name in changed
            else each
            for each in dataset.profile
        ),
        notes=tuple(notes),
    )
