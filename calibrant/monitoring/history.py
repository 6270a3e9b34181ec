"""All that a model's nights have seen. It only grows, so each night stores what it added."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pydantic import BaseModel

from calibrant.arrays import Floats, Ints
from calibrant.data.cells import as_text
from calibrant.data.kinds import examine
from calibrant.data.notation import Notation
from calibrant.data.schema import Reading, Schema
from calibrant.data.table import Table
from calibrant.data.target import NO_OUTCOME
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel

FORMAT = 1
KEYS = ("id", "time")
_CELL, _PROBABILITY = "cell:", "probability:"


@dataclass(frozen=True, eq=False)
class Version:
    """A model as the registry knows it."""

    number: str
    model: CalibratedModel
    born: int = 0
    """How many outcomes the history held when it was made. It has seen none after those."""


class Progress(BaseModel, frozen=True):
    """How far the checks have come. What lies beyond is pooled until there is enough."""

    judged_rows: int = 0
    judged_outcomes: int = 0
    empty_nights: int = 0


def _no_rows() -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype="str") for name in (*KEYS, "version")})


def _no_outcomes() -> pd.DataFrame:
    return pd.DataFrame({"row": pd.Series(dtype=int), "outcome": pd.Series(dtype="str")})


@dataclass(frozen=True, eq=False)
class History:
    rows: pd.DataFrame = field(default_factory=_no_rows)
    """``id``, ``time``, ``version``, ``cell:<column>`` and ``probability:<class>``."""
    outcomes: pd.DataFrame = field(default_factory=_no_outcomes)
    """``row`` (a position in `rows`) and ``outcome``, in the order in which they arrived."""
    progress: Progress = field(default_factory=Progress)

    def extended(self, *later: "History") -> "History":
        parts = (self, *later)
        rows = pd.concat([part.rows for part in parts], ignore_index=True)
        outcomes = pd.concat([part.outcomes for part in parts], ignore_index=True)
        return History(rows, outcomes, parts[-1].progress)

    def since(self, earlier: "History") -> "History":
        added = self.rows[len(earlier.rows) :], self.outcomes[len(earlier.outcomes) :]
        return History(*added, self.progress)

    def values(self, schema: Schema, rows: Ints | slice) -> Floats:
        return values_of(self.rows.iloc[rows], schema)

    def scorable(self, model: CalibratedModel, start: int = 0) -> tuple[Ints, Ints]:
        """As `labelled`, but only the rows of which all that model's columns were kept."""
        rows, outcomes = self.labelled(model, start)
        cells = self.rows.iloc[rows].reindex(columns=[_CELL + name for name in model.schema.names])
        whole = cells.notna().all(axis=1).to_numpy()
        return rows[whole], outcomes[whole]

    def labelled(self, model: CalibratedModel, start: int = 0) -> tuple[Ints, Ints]:
        """The rows, oldest first, of the outcomes from ``start`` on, and their classes."""
        outcomes = self.outcomes[start:].sort_values("row")
        classes, _ = model.target.read(outcomes["outcome"], model.schema.notation)
        known = classes != NO_OUTCOME
        return outcomes["row"].to_numpy()[known], classes[known]

    def served(self, model: CalibratedModel, start: int) -> dict[str, tuple[Ints, Predictions]]:
        """For each version, the rows of those outcomes that it scored, and what it said then."""
        rows, outcomes = self.labelled(model, start)
        columns = [_PROBABILITY + label for label in model.target.classes]
        probabilities = self.rows.iloc[rows].reindex(columns=columns).to_numpy(float)
        versions = self.rows["version"].iloc[rows].where(~np.isnan(probabilities).any(axis=1))
        masks = {
            version: (versions == version).to_numpy() for version in versions.dropna().unique()
        }
        return {
            v: (rows[mask], Predictions(outcomes[mask], probabilities[mask]))
            for v, mask in masks.items()
        }


def cells_of(table: Table, reading: Reading, schema: Schema) -> pd.DataFrame:
    """A table as the history keeps it: free of its dialect, and readable by a later schema."""
    cells = keys_of(table, schema)
    for column, values in zip(schema.columns, reading.values.T, strict=True):
        as_given = column.kind == "category" and column.name not in reading.absent
        if as_given:
            texts = as_text(table[column.name]).mask(np.isnan(values), "")
        else:
            texts = as_text(pd.Series(column.cells(values) if column.kind == "date" else values))
        cells[_CELL + column.name] = texts
    return cells


def keys_of(table: Table, schema: Schema) -> pd.DataFrame:
    """Each row's ``id`` and ``time``, empty where the table has none."""
    keys = pd.DataFrame("", range(len(table)), KEYS, dtype="str")
    if schema.id and table.find(schema.id):
        keys["id"] = as_text(table[schema.id])
    if schema.time and table.find(schema.time):
        times = examine(table.read_like(schema.notation), table.require(schema.time)).values
        keys["time"] = as_text(pd.Series(times))
    return keys


def stored_fields(rows: pd.DataFrame, schema: Schema) -> tuple[str, ...]:
    """The keys that these rows have, and those of the schema's columns that were kept of them."""
    cells = [_CELL + name for name in schema.names]
    keys = [key for key in KEYS if (rows[key] != "").any()]
    return (*keys, *(name for name in cells if name in rows and rows[name].notna().all()))


def values_of(rows: pd.DataFrame, schema: Schema) -> Floats:
    cells = rows.filter(regex=f"^{_CELL}").rename(columns=lambda name: name.removeprefix(_CELL))
    return schema.read(Table(cells, notation=Notation(".", missing=()))).values


def scored(cells: pd.DataFrame, values: Floats, champion: Version) -> pd.DataFrame:
    names = [_PROBABILITY + label for label in champion.model.target.classes]
    served = pd.DataFrame(champion.model.probabilities(values), cells.index, names)
    return pd.concat([cells, served], axis=1).assign(version=champion.number)
