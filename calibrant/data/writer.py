"""Tables written so that users' text stays text in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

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
    return texts.mask(texts.str.contains(_FORMULA, na=False), "'" + texts)


def write_batches(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Write CSV, TSV, JSON Lines or Parquet. The file appears whole or not at all."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".jsonl", ".parquet"):
        raise InputError(f"Cannot write {path.name}: choose .csv, .tsv, .jsonl or .parquet.")
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(frames, draft)
            return
        with draft.open("w", encoding="utf-8", newline="") as file:
            for number, frame in enumerate(frames):
                if suffix == ".jsonl":
                    frame.to_json(file, orient="records", lines=True, double_precision=15)
                else:
                    file.write(csv_text(frame, number == 0, "\t" if suffix == ".tsv" else ","))


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
