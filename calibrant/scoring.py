"""Scoring a table of any size, batch by batch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from calibrant.config import Config
from calibrant.data.cells import as_text
from calibrant.data.reading import read_batches
from calibrant.data.table import Table
from calibrant.errors import counted
from calibrant.explanation.shapley import contributions
from calibrant.models.model import CalibratedModel
from calibrant.progress import progress


@dataclass
class BatchScoring:
    """Scores the config's table, and keeps count of what it met on the way."""

    model: CalibratedModel
    config: Config
    id_column: str | None
    explain: bool
    rows: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    """The rows with an unknown category, by column."""
    _reading_notes: dict[str, None] = field(default_factory=dict)

    def batches(self) -> Iterator[pd.DataFrame]:
        schema, data = self.model.schema, self.config.data
        for table in read_batches(schema.reading(data, data.path, data.query), schema.names):
            yield self._scored(table)
            progress.info(f"Scored {counted(self.rows, 'row')}")

    @property
    def notes(self) -> list[str]:
        return list(self._reading_notes) + [
            f"Column {name!r} has an unknown category in {counted(count, 'row')}."
            for name, count in self.unknown.items()
        ]

    def _scored(self, table: Table) -> pd.DataFrame:
        reading = self.model.schema.read(table).checked(table.origin)
        self.rows += len(table)
        self.unknown.update({column.name: len(cells) for column, cells in reading.unknown.items()})
        self._reading_notes |= dict.fromkeys((*table.notes, *reading.remarks))
        parts = [self._ids(table), self.model.prediction_table(reading.values)]
        if self.explain:
            found = contributions(self.model, reading.values, self.config.explain.tolerance)
            parts.append(found.table())
        return pd.concat(parts, axis=1)

    def _ids(self, table: Table) -> pd.Series:
        """The column that was asked for, else the model's own id, else the row numbers."""
        if self.id_column:
            return as_text(table[self.id_column]).rename(table.require(self.id_column))
        if (own := self.model.schema.id) and table.find(own):
            return as_text(table[own]).rename(own)
        return pd.Series(table.frame.index + 1, name="row")
