"""This finds what is wrong with the form of a table of new rows."""

from difflib import SequenceMatcher

from calibrant.arrays import Flags
from calibrant.columns.cells import name_key
from calibrant.columns.schema import Reading
from calibrant.columns.table import Table
from calibrant.columns.target import NO_OUTCOME
from calibrant.errors import listing
from calibrant.monitoring.watch import Watch

_UNREADABLE_SHARE = 0.01


def misreadings(
    table: Table, reading: Reading, rows: Flags, watch: Watch
) -> tuple[list[str], list[str]]:
    """Give the faults that spoil these rows' scores, and notes on all that is less serious."""
    faults, notes = [], [*table.notes, *reading.remarks]
    if reading.absent:
        faults.append(f"{table.origin} lacks the columns {listing(reading.absent)}.")
    for column, cells in reading.unknown.items():
        cells = cells[cells.index.isin(table.frame.index[rows])]
        if len(cells):
            serious = not column.is_discrete and len(cells) > _UNREADABLE_SHARE * rows.sum()
            found = faults if serious and not watch.ignores(column.name) else notes
            found += Reading(reading.values, {column: cells}).notes
    roles = watch.roles
    wanted = filter(None, [roles.id, roles.time, roles.group, roles.weight, *roles.breakdown])
    if absent := [name for name in wanted if not table.find(name)]:
        notes.append(f"{table.origin} lacks {listing(absent)}, which the checks would use.")
    return faults, notes


def renamed_outcome(table: Table, watch: Watch) -> list[str]:
    """Look for outcomes under another name, in a table that has none under their own."""
    model, target = watch.model, watch.model.target
    if table.find(target.name):
        watch.state.beside_outcomes = list(map(str, table.frame.columns))
        return []
    seen = [*model.provenance.columns, *watch.state.beside_outcomes]
    known = [*seen, *model.schema.names, *watch.config.data.drop, *watch.roles.breakdown]
    keys = set(map(name_key, [*known, *watch.settings.ignore, "prediction"]))
    for name in table.frame.columns:
        alike = SequenceMatcher(None, name_key(name), name_key(target.name)).ratio() > 0.6
        if name_key(name) in keys or not (seen or alike):
            continue
        classes, unknown = target.read(table.frame[name].head(1000), model.schema.notation)
        if not unknown and (classes != NO_OUTCOME).any():
            return [
                f"{table.origin} has no column {target.name!r}, but {name!r} looks like the "
                "outcomes. Rename it, or list it in monitor.ignore."
            ]
    return []
