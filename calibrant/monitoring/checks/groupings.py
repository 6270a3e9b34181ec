"""This divides records into the named subgroups, in the same way on every night."""

from contextlib import suppress

import numpy as np
import pandas as pd

from calibrant.columns.table import Table
from calibrant.config.evaluation import Factor, Subgroup
from calibrant.config.fields import as_list
from calibrant.data.breakdown import FEW_NUMBERS, read_subgroups
from calibrant.errors import InputError
from calibrant.monitoring.watch import Watch


def subgroups_of(table: Table, watch: Watch) -> tuple[list[Subgroup], pd.DataFrame]:
    """Give the entries of `evaluation.subgroups` that stored cells allow, and each row's groups."""
    entries: list[Subgroup] = []
    for entry in watch.roles.subgroups:
        with suppress(InputError):  # These rows lack the column, which the intake has noted.
            fixed = [_with_cuts(factor, table, watch) for factor in as_list(entry)]
            read_subgroups(table, [fixed])
            entries.append(fixed)
    return entries, read_subgroups(table, entries)


def _with_cuts(factor: Factor, table: Table, watch: Watch) -> Factor:
    """Cut numbers at the quartiles of the first rows to have them, and not at each night's own."""
    if not isinstance(factor, str):
        return factor
    cells, cuts = table[factor], watch.state.cuts
    if factor not in cuts and cells.dtype.kind == "f" and cells.nunique() > FEW_NUMBERS:
        cuts[factor] = np.unique(np.nanquantile(cells, [0.25, 0.5, 0.75], method="lower")).tolist()
    return {factor: cuts[factor]} if factor in cuts else factor
