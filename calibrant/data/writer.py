"""Tables written so that users' text stays text in a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa

from calibrant.config.score import is_database
from calibrant.data.buckets import BucketPath
from calibrant.data.files import File, path_at
from calibrant.errors import InputError
from calibrant.workspace.folders import replacing

_FORMULA = r"^(?:\s*[=@]|[\t\r]|\s*[+-].*[^\d.])"


def csv_text(frame: pd.DataFrame, header: bool = True, separator: str = ",") -> str:
    """Write CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    safe = frame.copy()
    for name, cells in frame.items():
        if cells.dtype.kind == "O":
            safe[name] = _defused(cells.astype("str"))
    names = _defused(pd.Series(frame.columns, dtype="str")).tolist()
    return safe.to_csv(index=False, header=header and names, sep=separator, lineterminator="\n")


def _defused(texts: pd.Series) -> pd.Series:
    formulas = texts.str.contains(_FORMULA, na=False)
    return texts.mask(formulas, "'" + texts) if formulas.any() else texts


@dataclass(frozen=True)
class Destination:
    """Where rows go: a file, or a database URL with the name of a table."""

    location: str
    table: str | None = None
    scheduled: bool = False

    def __post_init__(self) -> None:
        if is_database(self.location) and not self.table:
            raise InputError(f"{self.location} is a database. Name its table with --table.")
        if self.table and not is_database(self.location):
            raise InputError(
                f"{self.location} is a file, which has no tables. For a database, give a URL "
                "such as sqlite:///scores.db or postgresql://user@host/name."
            )

    @property
    def holds_lists(self) -> bool:
        """Say whether a cell may hold a list, which is otherwise written as JSON text."""
        return self.location.lower().endswith(".jsonl")

    @property
    def is_record(self) -> bool:
        """Say whether the rows are read later by others, who must be told what made them."""
        return self.scheduled or self.table is not None

    def check_apart_from(self, source: str) -> None:
        """Refuse to write over the file that is being read."""
        if not self.table and Path(self.location).resolve() == Path(source).resolve():
            raise InputError(f"The output would replace {source}. Choose another file.")

    def write(self, frames: Iterable[pd.DataFrame], keys: Sequence[str], derived: str = "") -> None:
        """Replace the file, or the table's rows that have the same ``keys``. See `upsert`."""
        if self.table is None:
            write_batches(frames, path_at(self.location))
            return
        from calibrant.data.database import upsert

        upsert(frames, self.location, self.table, keys, derived)


def write_batches(frames: Iterable[pd.DataFrame], path: File) -> None:
    """Write CSV, TSV, JSON Lines or Parquet. The file appears whole or not at all."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".jsonl", ".parquet"):
        raise InputError(f"Cannot write {path.name}: choose .csv, .tsv, .jsonl or .parquet.")
    with replacing(path) if isinstance(path, Path) else _uploading(path) as draft:
        if suffix == ".parquet":
            _write_parquet(frames, draft)
            return
        with draft.open("w", encoding="utf-8", newline="") as file:
            for number, frame in enumerate(frames):
                if suffix == ".jsonl":
                    frame.to_json(file, orient="records", lines=True, double_precision=15)
                else:
                    file.write(csv_text(frame, number == 0, "\t" if suffix == ".tsv" else ","))


@contextmanager
def _uploading(path: BucketPath) -> Iterator[Path]:
    if path.is_dir():  # Asking also shows bad credentials, before any row is scored.
        raise InputError(f"Cannot write {path}: it is a folder.")
    with TemporaryDirectory() as folder:
        yield (draft := Path(folder, path.name))
        path.upload(draft)


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
