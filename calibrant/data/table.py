"""A table as it was read: named columns of cells that have not been interpreted yet."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import pandas as pd

from calibrant.data.cells import name_key
from calibrant.data.notation import Notation
from calibrant.errors import InputError, suggestion

MAX_COLUMNS = 5000
BATCH_CELLS = 1_000_000
"""Files are read in batches of about this many cells, which bounds the memory that it takes."""


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """Its index counts the source's rows from 0, across batches."""
    origin: str = "The table"
    notation: Notation = field(default_factory=lambda: Notation(decimal=None))
    notes: tuple[str, ...] = ()
    """What a user should hear of: all that was skipped, changed or guessed."""
    read_as: str = ""
    """The encoding and separator, or the sheet, which is only shown on request."""
    typed: bool = True
    """Whether the source tells text from numbers, as a frame does and a CSV file does not."""

    def find(self, name: str) -> str | None:
        """The column of that name, whatever its letter case and spacing."""
        if name in self.frame.columns:
            return name
        key = name_key(name)
        return next((column for column in self.frame.columns if name_key(column) == key), None)

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None and name == "last":
            return self.frame.columns[-1]
        if found is None:
            hint = suggestion(name, map(str, self.frame.columns))
            raise InputError(f"{self.origin} has no column {name!r}. {hint}")
        return found

    def read_like(self, trained: Notation) -> "Table":
        """With the training table's notation deciding what this one leaves open."""
        return replace(self, notation=self.notation.over(trained))

    def __getitem__(self, name: str) -> pd.Series:
        return self.frame[self.require(name)]

    def __len__(self) -> int:
        return len(self.frame)


def check_names(names: Iterable[str], origin: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"{origin} has two columns named {name!r}. Rename one.")
        seen.add(name)
    if len(seen) > MAX_COLUMNS:
        raise InputError(f"{origin} has {len(seen):,} columns, over the limit of {MAX_COLUMNS:,}.")
