"""A table as it was read, from a file or from any library's frame."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..config import DataConfig
from ..errors import InputError, suggestion
from .cells import find_name
from .notation import Notation, find_notation


def to_pandas(rows: Any) -> Any:
    """Convert a frame of polars, pyarrow or another library, by name. Pass all else through."""
    if isinstance(rows, pd.DataFrame | pd.Series | np.ndarray | dict | Sequence):
        return rows
    import narwhals.stable.v2 as nw

    if isinstance(rows, pa.RecordBatch | pa.RecordBatchReader | pa.Table):
        return from_arrow(pa.table(rows))
    frame = nw.from_native(rows, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return rows
    frame = frame.lazy().collect()
    # Arrow has no type for these.
    odd = [
        name for name, kind in frame.schema.items() if kind in (nw.Object, nw.Int128, nw.UInt128)
    ]
    columns = dict(from_arrow(frame.drop(odd).to_arrow()).items())
    columns |= {name: pd.Series(frame[name].to_list(), dtype=object) for name in odd}
    return pd.DataFrame(columns, columns=frame.columns)


def from_arrow(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert Arrow's columns, keeping every digit of integers that have blanks."""
    try:
        return table.to_pandas(
            ignore_metadata=True, integer_object_nulls=True, date_as_object=False
        )
    except (ValueError, NotImplementedError) as error:
        if table.num_columns > 1:  # Find the column to blame.
            for position in range(table.num_columns):
                from_arrow(table.select([position]))
        name, kind = table.schema[0].name, table.schema[0].type
        raise InputError(f"Column {name!r} of type {kind} cannot be read: {error}") from None


def without_arrow(cells: pd.Series) -> pd.Series:
    """Give a column of an Arrow type one of pandas' own, and pass any other through."""
    if not isinstance(cells.dtype, pd.ArrowDtype):
        return cells
    return from_arrow(pa.table({str(cells.name): cells.array})).iloc[:, 0]


def paired(rows: Any, other: Any, name: str) -> Any:
    """Put ``other`` in the order of ``rows``, where both are pandas objects that have labels."""
    if not all(isinstance(each, pd.Series | pd.DataFrame) for each in (rows, other)):
        return other
    ours, theirs = rows.index, other.index
    if len(ours) != len(theirs) or ours.equals(theirs):
        return other
    counting = pd.RangeIndex(len(ours))
    if not (ours.is_unique and theirs.is_unique and ours.isin(theirs).all()):
        if counting.equals(ours) or counting.equals(theirs):  # It only numbers an array's rows.
            return other
    elif not counting.equals(theirs):
        warnings.warn(
            f"The rows of {name} are paired by their index, not their order.", stacklevel=3
        )
        return other.loc[ours]
    raise InputError(
        f"The index of {name} differs from that of the rows it goes with. Give both the same "
        "index or, to pair them by position, pass .to_numpy()."
    )


_DEFAULTS = DataConfig()
MAX_COLUMNS = 5000
BATCH_CELLS = 1_000_000
"""Files are read in batches of about this many cells, which bounds the memory that it takes."""


@dataclass(frozen=True)
class Table:
    """Named columns of cells that have not been interpreted yet."""

    frame: pd.DataFrame
    """Its index counts the source's rows from 0, across batches."""
    origin: str = "The table"
    notation: Notation = field(default_factory=lambda: Notation(decimal=None))
    notes: tuple[str, ...] = ()
    """Sentences on all that was skipped, changed or guessed."""
    read_as: str = ""
    """The encoding and separator, or the sheet. It is only shown on request."""
    typed: bool = True
    """Whether the source tells text from numbers, as a CSV file does not."""
    is_stored: bool = False
    """Whether Calibrant wrote the cells, so that a percentage is a fraction however large."""

    @classmethod
    def of(
        cls, frame: pd.DataFrame, origin: str = "The table", options: DataConfig = _DEFAULTS
    ) -> "Table":
        """Make a table of a user's frame, to be read as the settings say."""
        check_names(frame.columns, origin)
        frame = frame.reset_index(drop=True)
        for name, kind in frame.dtypes.items():
            if isinstance(kind, pd.ArrowDtype):
                frame[name] = without_arrow(frame[name])
        return cls(frame, origin, find_notation(frame, options, is_file=False))

    def find(self, name: str) -> str | None:
        """Find the column of that name, whatever its letter case and spacing."""
        return find_name(name, self.frame.columns, self.origin)

    def require(self, name: str) -> str:
        """Find a column, or refuse with the nearest name. ``last`` is the last one."""
        found = self.find(name)
        if found is None and name == "last":
            return self.frame.columns[-1]
        if found is None:
            hint = suggestion(name, map(str, self.frame.columns))
            raise InputError(f"{self.origin} has no column {name!r}. {hint}")
        return found

    def read_like(self, trained: Notation) -> "Table":
        """Read this table as the training table was, unless it proves to be written otherwise."""
        return replace(self, notation=self.notation.over(trained))

    def __getitem__(self, name: str) -> pd.Series:
        return self.frame[self.require(name)]

    def __len__(self) -> int:
        return len(self.frame)


def check_names(names: Iterable[str], origin: str) -> None:
    """Refuse a name that two columns have."""
    if twice := [name for name, columns in Counter(names).items() if columns > 1]:
        raise InputError(f"{origin} has two columns named {twice[0]!r}. Rename one.")


def check_width(columns: int, origin: str) -> None:
    """Refuse a file with too many columns."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{origin} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}.")
