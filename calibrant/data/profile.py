"""A survey of a table's columns: which are features, and what each one holds."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.columns.cells import distinct, tidy, value_key
from calibrant.columns.dates import settle_zones
from calibrant.columns.schema import Schema
from calibrant.columns.strings import carrying
from calibrant.columns.table import Table
from calibrant.config import DataConfig
from calibrant.data.kinds import RARE_ROWS, ExaminedColumn, common_levels, examine
from calibrant.data.roles import named_columns
from calibrant.errors import InputError, counted

_WHY_UNFIT = {
    "empty": "it is empty",
    "constant": "it never varies",
    "id": "it looks like an id",
    "rare": "too few cases share each of its values (data.min_cases decides)",
    "nested": "it holds lists or records, not single values",
    "complex": "it holds complex numbers",
}
UNVARYING = (_WHY_UNFIT["empty"], _WHY_UNFIT["constant"], _WHY_UNFIT["rare"])
"""A column that is left out for one of these reasons can still be read."""
LIKE_AN_ID = _WHY_UNFIT["id"]
_SHOWN_AS_GIVEN = ("id", "text", "nested", "complex")


@dataclass(frozen=True)
class ColumnProfile:
    """One column as `calibrant inspect` shows it."""

    name: str
    kind: str
    role: str
    """One of "feature" and "left out", or one of `named_columns`."""
    missing: int
    summary: str
    reason: str | None = None
    """Why it is left out."""
    note: str = ""
    """What the survey's notes say of how it is read."""


@dataclass(frozen=True, eq=False)
class Survey:
    """A table's features, their values, and what there is to say of each column."""

    schema: Schema
    values: Floats
    profile: tuple[ColumnProfile, ...]
    notes: tuple[str, ...]


def survey(table: Table, options: DataConfig) -> Survey:
    """Examine each column, and make a schema of those that can be features."""
    named = {role: table.require(name) for role, name in named_columns(options).items()}
    roles = {name: role for role, name in reversed(named.items())}
    if list(named.values()).count(named.get("target", "")) > 1:
        raise InputError(f"Column {named['target']!r} is the target, and can have no other role.")
    dropped = {table.require(name) for name in options.drop}
    kinds = {table.require(name): kind for name, kind in options.kinds.items()}
    features, profile, notes = [], [], list(table.notes)
    for name in table.frame.columns:
        if name in roles or name in dropped:
            profile.append(_set_apart(table, name, roles.get(name)))
            continue
        found = examine(table, name, kinds.get(name))
        note = _left_out(name, found.unfit) if found.unfit else found.note
        profile.append(replace(_described(table, found), note=note or ""))
        notes += filter(None, [note])
        if not found.unfit:
            features.append(found)
    columns = tuple(found.column for found in features)
    dates = [table[f.column.name][~np.isnan(f.values)] for f in features if f.column.kind == "date"]
    zones = settle_zones(dates, table.origin)
    notation = replace(table.notation, has_offsets=zones, evidence=None)
    schema = Schema(columns, notation, named.get("id"), named.get("time"), tuple(options.columns))
    values = np.array([found.values for found in features]).reshape(-1, len(table)).T.copy()
    values = carrying(values, *(found.values for found in features))
    return Survey(schema, values, tuple(profile), tuple(notes))


def without_rare_levels(found: Survey, groups: Ints | None, min_cases: int) -> Survey:
    """Count each level that too few cases share as "(other)", so that no model names it."""
    columns, values, notes = [], found.values.copy(), list(found.notes)
    profile = {each.name: each for each in found.profile}
    for at, column in enumerate(found.schema.columns):
        if column.kind == "category":
            common, name = common_levels(column, values[:, at], groups, min_cases), column.name
            recoded = np.append(np.where(common, common.cumsum() - 1, common.sum()), common.sum())
            filled = ~np.isnan(values[:, at])
            values[filled, at] = recoded[values[filled, at].astype(int)]
            levels = tuple(compress(column.levels, common))
            keys = set(map(value_key, levels))
            spellings = tuple(each for each in column.spellings if value_key(each) in keys)
            column = replace(column, levels=levels, spellings=spellings)
            note = (
                f"Column {name!r} has {counted((~common).sum(), 'value')} that too few cases "
                "share, read as (other) (data.min_cases decides)."
            )
            if not common.any():
                profile[name] = replace(profile[name], role="left out", reason=_WHY_UNFIT["rare"])
                note = _left_out(name, "rare")
            if not (common.any() and common.all()):
                profile[name] = replace(profile[name], note=f"{profile[name].note} {note}".strip())
                notes.append(note)
        columns.append(column)
    kept = [profile[column.name].role == "feature" for column in columns]
    schema = replace(found.schema, columns=tuple(compress(columns, kept)))
    values = values if all(kept) else values[:, kept].copy()
    return Survey(schema, values, tuple(profile.values()), tuple(notes))


def _left_out(name: str, unfit: str) -> str:
    return f"Column {name!r} is left out: {_WHY_UNFIT[unfit]}."


def _set_apart(table: Table, name: str, role: str | None) -> ColumnProfile:
    """Describe a column that is not a feature, without ever refusing it."""
    try:
        found = examine(table, name)
    except InputError:
        found = examine(table, name, "category")
    seen = _described(table, found, as_id=role == "id")
    reason = None if role else "it is dropped"
    return ColumnProfile(name, seen.kind, role or "left out", seen.missing, seen.summary, reason)


def _described(table: Table, found: ExaminedColumn, as_id: bool = False) -> ColumnProfile:
    column = found.column
    filled = found.values[~np.isnan(found.values)]
    kind = "id" if as_id else found.unfit if found.unfit in _SHOWN_AS_GIVEN else column.kind
    if not len(filled):
        summary = "no values"
    elif kind in _SHOWN_AS_GIVEN:
        summary = ", ".join(tidy(text)[:30] for text in distinct(table[column.name].head(3))[1])
    elif column.is_discrete:
        levels, sizes = np.unique(filled, return_counts=True)
        top = np.argsort(-sizes, kind="stable")[:4]
        summary = ", ".join(f"{column.text(levels[at])} ({sizes[at]:,})" for at in top)
        if len(levels) > len(top):
            rare = (sizes < RARE_ROWS).sum()
            summary += f" and {len(levels) - len(top):,} more" + (
                f" ({rare:,} rare)" if rare else ""
            )
    else:
        median = np.partition(filled, half := (len(filled) - 1) // 2)[half]
        low, middle, high = map(column.text, (filled.min(), median, filled.max()))
        summary = f"{low} to {high}, median {middle}"
    role, reason = ("left out", _WHY_UNFIT[found.unfit]) if found.unfit else ("feature", None)
    return ColumnProfile(column.name, str(kind), role, len(table) - len(filled), summary, reason)
