"""Finding which rows of a table a history holds already."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from calibrant.arrays import Ints
from calibrant.data.schema import Schema
from calibrant.monitoring.history import KEYS, stored_fields, values_of

UNSEEN = -1
_RUN = 10


class Seen:
    """Fingerprints of what rows say, without their outcomes, which may be filled in later.

    A row is stored with the columns of the champion of its day, so it is compared on those alone.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._by_fields: dict[tuple[str, ...], pd.DataFrame] = {}

    def add(self, rows: pd.DataFrame) -> None:
        """Rows of the history, whose index is their position in it."""
        for _, part in rows.groupby("version", sort=False):
            if fields := stored_fields(part, self._schema):
                prints = self._fingerprints(part, fields)
                self._by_fields[fields] = pd.concat([self._by_fields.get(fields), prints])

    def find(self, cells: pd.DataFrame) -> Ints:
        """Each row's position in the history, or `UNSEEN`."""
        rows, given = np.full(len(cells), UNSEEN), stored_fields(cells, self._schema)
        for fields, known in self._by_fields.items():
            if not len(left := np.flatnonzero(rows == UNSEEN)):
                break
            keys = [key for key in KEYS if key in fields and key in given]
            prints = self._fingerprints(cells.iloc[left], fields)
            new, old = (hashes(each[["values", *keys]]) for each in (prints, known))
            if keys or _overlap(new, old):
                found = matches(new, old)
                rows[left[found != UNSEEN]] = known.index[found[found != UNSEEN]]
        return rows

    def _fingerprints(self, rows: pd.DataFrame, fields: tuple[str, ...]) -> pd.DataFrame:
        values = pd.DataFrame(values_of(rows[list(fields)], self._schema))
        parts = {"values": values.astype(np.float32).fillna(np.inf)} | {k: rows[k] for k in KEYS}
        return pd.DataFrame({name: hashes(part) for name, part in parts.items()}, rows.index)


def hashes(rows: pd.DataFrame | pd.Series) -> Ints:
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


def matches(keys: Ints, known: Ints) -> Ints:
    """The position in ``known`` of each key: of its n-th occurrence for the key's n-th."""

    def numbered(each: Ints) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([each, pd.Series(each).groupby(each).cumcount()])

    return numbered(known).get_indexer(numbered(keys))


def _overlap(prints: Ints, known: Ints) -> bool:
    """Cases without ids can look alike. Where rows often repeat, only a shared run counts."""
    if len(np.unique(known)) >= 0.99 * len(known):
        return True
    run = min(_RUN, len(prints), len(known))
    mixer = np.random.default_rng(0).integers(2**63, size=run, dtype=np.uint64) * 2 + 1
    new, old = (sliding_window_view(each, run) @ mixer for each in (prints, known))
    return bool(np.isin(new, old).any())
