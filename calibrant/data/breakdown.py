"""The columns by which a result is broken down, such as subgroups."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.columns.schema import Column
from calibrant.columns.table import Table
from calibrant.config import Config
from calibrant.config.evaluation import Factor, Subgroup
from calibrant.config.fields import as_list
from calibrant.data.cases import Cases
from calibrant.data.kinds import ExaminedColumn, examine
from calibrant.errors import InputError

MAX_SUBGROUPS = 20
MAX_CROSSED = 100
MAX_GRADES = 100
CROSSED = " and "
FEW_NUMBERS = 10


@dataclass(frozen=True, eq=False)
class Breakdown:
    """A breakdown says, for each row, where it falls. Every part may be absent."""

    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A categorical column for each entry of ``evaluation.subgroups``."""
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The column of ``data.group``, where its groups are few enough to show."""
    grades: pd.Categorical | None = None
    searched: dict[Column, Floats] = field(default_factory=dict)
    """The values in which to look for segments."""
    time: Column | None = None
    """The column that the rows' times were read from."""

    def take(self, rows: Ints) -> "Breakdown":
        """Keep some rows."""
        return Breakdown(
            self.subgroups if self.subgroups.empty else self.subgroups.iloc[rows],
            self.groups if self.groups.empty else self.groups.iloc[rows],
            None if self.grades is None else self.grades[rows],
            {column: values[rows] for column, values in self.searched.items()},
            self.time,
        )


def read_breakdown(cases: Cases, config: Config, groups: Ints | None) -> Breakdown:
    """Read the subgroups and grades that the config names. ``groups`` are the rows' codes."""
    table, settings, name = cases.table, config.evaluation, config.data.group
    time = cases.clock.column if cases.clock else None
    found = Breakdown(read_subgroups(table, settings.subgroups), time=time)
    if name and groups is not None and table.find(name) and len(np.unique(groups)) <= MAX_SUBGROUPS:
        read = examine(table, name, "category")
        named = _levels(read.column, read.values, MAX_SUBGROUPS)
        found = replace(found, groups=pd.DataFrame({table.require(name): named}))
    if isinstance(settings.grades, str):
        found = replace(found, grades=_grades(table, settings.grades))
    return found


def read_searched(
    table: Table, config: Config, ignored: Collection[str]
) -> tuple[dict[Column, Floats], list[str]]:
    """Read the columns in which to look for segments, with a note for each that cannot be read."""
    options = config.data
    named = (options.target, options.id, options.weight, options.group, options.follow_up)
    roles = (*named, *options.drop, *ignored)
    skipped = {
        table.require(name) for name in roles if name and (table.find(name) or name == "last")
    }
    kinds = {table.find(name): kind for name, kind in options.kinds.items()}
    searched, notes = {}, []
    for name in (name for name in table.frame.columns if name not in skipped):
        try:
            found = examine(table, name, kinds.get(name))
        except InputError as error:
            notes.append(f"Column {name!r} was not searched for segments. {error}")
            continue
        if not found.unfit and found.column.kind != "text":
            searched[found.column] = found.values
    return searched, notes


def read_subgroups(table: Table, subgroups: Sequence[Subgroup]) -> pd.DataFrame:
    """Give each row's group under each entry. Numbers with no cut points are cut into quarters."""
    found: dict[str, pd.Categorical] = {}
    for entry in subgroups:
        names, factors = zip(*(_factor(table, each) for each in as_list(entry)), strict=True)
        name = CROSSED.join(names)
        while name in found:  # The same column may be cut in two ways.
            name += " "
        found[name] = _crossing(name, factors) if factors[1:] else factors[0]
    return pd.DataFrame(found)


def ranges(values: Floats, cuts: Sequence[float], ends: Sequence[str]) -> pd.Categorical:
    """Put each value in the range up to and including a cut. ``ends`` spells the cuts."""
    between = (f"over {low} to {high}" for low, high in pairwise(ends))
    return _labelled(
        values, np.searchsorted(cuts, values), [f"up to {ends[0]}", *between, f"over {ends[-1]}"]
    )


def _factor(table: Table, factor: Factor) -> tuple[str, pd.Categorical]:
    name, cuts = (factor, None) if isinstance(factor, str) else next(iter(factor.items()))
    found = _examine_groups(table, name)
    column, values = found.column, found.values
    if cuts and column.kind != "number":
        raise InputError(f"Column {name!r} does not hold numbers, so it takes no cut points.")
    if not cuts and found.unfit == "id":
        raise InputError(f"Column {name!r} differs in nearly every row, so it has no subgroups.")
    if not cuts and (column.is_discrete or pd.Series(values).nunique() <= FEW_NUMBERS):
        return table.require(name), _levels(column, values, MAX_SUBGROUPS)
    cuts = cuts or np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower")).tolist()
    return table.require(name), ranges(values, cuts, [column.text(cut) for cut in cuts])


def _examine_groups(table: Table, name: str) -> ExaminedColumn:
    """Read a column that puts rows in groups. Text does so as a category, if its cells recur."""
    if (found := examine(table, name)).column.kind != "text":
        return found
    cells = pd.Series(found.values)
    unfit = "id" if cells.nunique() > 0.9 * cells.count() else None
    return replace(examine(table, name, "category"), unfit=unfit)


def _grades(table: Table, name: str) -> pd.Categorical:
    found = _examine_groups(table, name)
    if found.unfit == "id" or pd.Series(found.values).nunique() > MAX_GRADES:
        raise InputError(
            f"Column {name!r} has over {MAX_GRADES} values or hardly repeats one, so it holds no "
            "grades. To grade the probabilities, give evaluation.grades their cut points."
        )
    return _levels(found.column, found.values, MAX_GRADES)


def _levels(column: Column, values: Floats, most: int) -> pd.Categorical:
    levels, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    kept = np.sort(levels[np.argsort(-sizes, kind="stable")[:most]])
    codes = np.where(np.isin(values, kept), np.searchsorted(kept, values), len(kept))
    return _labelled(values, codes, [*map(column.text, kept), "(all others)"])


def _labelled(values: Floats, codes: Ints, labels: Sequence[str]) -> pd.Categorical:
    of_label, distinct = pd.factorize(np.array([*labels, "(missing)"], object))
    groups = pd.Categorical.from_codes(of_label[np.where(np.isnan(values), -1, codes)], distinct)
    return groups.remove_unused_categories()


def _crossing(name: str, factors: Sequence[pd.Categorical]) -> pd.Categorical:
    codes, seen = pd.MultiIndex.from_arrays(factors).factorize(sort=True)
    if len(seen) > MAX_CROSSED:
        raise InputError(
            f"Crossing {name} gives {len(seen):,} groups, over the limit of {MAX_CROSSED}. "
            "Cross fewer columns, or give cut points."
        )
    return _labelled(codes.astype(float), codes, [CROSSED.join(each) for each in seen])
