"""A history's files. A table never changes, and the state lists those that count."""

import json
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from calibrant.errors import InputError
from calibrant.monitoring.history.state import FORMAT, State
from calibrant.workspace.folders import replacing

_HEAD = "head"


class HistoryLost(InputError):
    """The error for a file of the history that cannot be had."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} Restore the MLflow store, or add --restart for a new history.")


def check_format(number: int, newest: int = FORMAT) -> None:
    """Refuse a history that a later Calibrant wrote."""
    if number > newest:
        raise InputError(
            f"The history has format {number}, too new for this Calibrant. Upgrade it."
        )


class Storage:
    """The files in a folder. `tracking.history` extends it to a remote store."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def fetch(self, name: str) -> Path:
        """Give the local path of a stored file."""
        if not (self.folder / name).is_file():
            raise HistoryLost(f"The history has lost its file {name}.")
        return self.folder / name

    def put(self, name: str, content: bytes) -> None:
        """Store a file, whole or not at all."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / name) as draft:
            draft.write_bytes(content)

    def discard(self, name: str) -> None:
        """Remove a file that the state no longer lists."""
        (self.folder / name).unlink(missing_ok=True)

    def tables(self) -> list[str]:
        """Name every stored table, whether the state lists it or not."""
        return [f"{path.parent.name}/{path.name}" for path in self.folder.glob("*/*.parquet")]

    def start(self) -> "Storage":
        """Store an empty history."""
        self._write_state(State())
        return self

    def read_state(self) -> State:
        """Read the state that was saved last."""
        try:
            document = json.loads(self.fetch(_state_file(self._saves())).read_bytes())
            check_format(document["format"])
            return State.model_validate(document | {"format": FORMAT})
        except InputError:
            raise
        except (ValueError, KeyError):
            raise HistoryLost("The history's state is damaged.") from None

    def save_state(self, state: State) -> None:
        """Make this state the one that counts, unless another was saved since it was read."""
        if self._saves() != state.saves:
            raise InputError("Another night of this model ran at the same time. Run this again.")
        state.saves += 1
        self._write_state(state)

    def _saves(self) -> int:
        return int(self.fetch(_HEAD).read_text())

    def _write_state(self, state: State) -> None:
        self.put(_state_file(state.saves), state.model_dump_json().encode())
        self.put(_HEAD, str(state.saves).encode())

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """Read a stored table, or only some of its columns."""
        path = self.fetch(name)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                return file.read(columns, use_threads=False)
        except (pa.ArrowInvalid, OSError) as error:  # Running out of memory is neither.
            if getattr(error, "errno", None):
                raise
            raise HistoryLost(f"The history's file {name} is damaged.") from None

    def add_table(self, folder: str, table: pa.Table) -> str:
        """Store a table as a new file, and give that file's name."""
        name, content = f"{folder}/{uuid4().hex[:16]}.parquet", pa.BufferOutputStream()
        texts = [each.name for each in table.schema if not pa.types.is_primitive(each.type)]
        pq.write_table(
            table, content, compression="zstd", use_dictionary=texts, write_page_checksum=True
        )
        self.put(name, content.getvalue().to_pybytes())
        return name


def _state_file(save: int) -> str:
    """Take turns between two files, so that a save never writes over the one that counts."""
    return f"state-{save % 2}.json"
