"""Scores for a table of any size, batch by batch."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from calibrant.columns.cells import as_text
from calibrant.columns.table import Table
from calibrant.config import Config
from calibrant.data.reader import read_batches
from calibrant.decisions.answers import Request, answer
from calibrant.errors import counted
from calibrant.models.model import CalibratedModel
from calibrant.progress import progress

_LISTS = ["prediction_set", "unusual", "what_if"]


@dataclass
class BatchScoring:
    """This scores the config's table, and keeps count of what it meets on the way."""

    model: CalibratedModel
    config: Config
    id_column: str | None
    request: Request
    nested: bool = False
    """Whether a cell may hold a list. Otherwise a list is written as JSON text."""
    rows: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    """This counts the rows with an unknown category, by column."""
    _reading_notes: dict[str, None] = field(default_factory=dict)

    def batches(self) -> Iterator[pd.DataFrame]:
        """Give the answers batch by batch, each row with its id."""
        schema, data = self.model.schema, self.config.data
        for table in read_batches(schema.reading(data, data.path, data.query), schema.names):
            yield self._scored(table)
            progress.info(f"Scored {counted(self.rows, 'row')}")

    @property
    def notes(self) -> list[str]:
        """Tell of all that did not fit the model in the batches so far."""
        return list(self._reading_notes) + [
            f"Column {name!r} has an unknown category in {counted(count, 'row')}."
            for name, count in self.unknown.items()
        ]

    def _scored(self, table: Table) -> pd.DataFrame:
        reading = self.model.schema.read(table).checked(table.origin)
        self.rows += len(table)
        self.unknown.update({column.name: len(cells) for column, cells in reading.unknown.items()})
        self._reading_notes |= dict.fromkeys((*table.notes, *reading.remarks))
        answers = answer(self.model, reading, self.request, self.config.explain.tolerance)
        for name in () if self.nested else answers.columns.intersection(_LISTS):
            answers[name] = [json.dumps(cell, ensure_ascii=False) for cell in answers[name]]
        return pd.concat([self._ids(table), answers], axis=1)

    def _ids(self, table: Table) -> pd.Series:
        """Give the column that was asked for, else the model's own id, else the row numbers."""
        if self.id_column:
            return as_text(table[self.id_column]).rename(table.require(self.id_column))
        if (own := self.model.schema.id) and table.find(own):
            return as_text(table[own]).rename(own)
        return pd.Series(table.frame.index + 1, name="row")
