"""Finding files, and opening them whether they are compressed or not."""

import bz2
import glob
import gzip
import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from calibrant.errors import InputError, listing, suggestion

MAX_BYTES = 20 * 2**30
MAX_EXPANSION = 200
"""Tables shrink 3 to 50 times. The first `_FREE_BYTES` may expand by any factor."""
_FREE_BYTES = 64 * 2**20
_SAMPLE_BYTES = 2**20
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def find_files(location: str) -> list[Path]:
    """The files at a path, in a folder or matching a pattern, by name. There may be none."""
    path = Path(location)
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(location, recursive=True))  # noqa: PTH207
    return sorted(file for file in found if file.is_file() and file.name[0] not in ".~_")


def check_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one of its files.")
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*.*")]
        hint = suggestion(path.name, siblings)
        raise InputError(f"There is no file {path}." + (f" {hint}" if hint.endswith("?") else ""))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES // 2**30} GB. Split or sample it."
        )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_expansion(path: Path, expanded: int, packed: int) -> None:
    if expanded > min(MAX_BYTES, max(_FREE_BYTES, packed * MAX_EXPANSION)):
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size or over "
            f"{MAX_BYTES // 2**30} GB. If it really is a table, unpack it first."
        )


class _Expansion(io.RawIOBase):
    """A decompressing stream that stops as soon as it has grown too far."""

    def __init__(self, stream: IO[bytes], packed: IO[bytes], path: Path) -> None:
        self._stream, self._packed, self._path = stream, packed, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise InputError(f"{self._path} is damaged or cut short: {error}.") from None
        check_expansion(self._path, self._stream.tell(), self._packed.tell())
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content. Compression is told by the first bytes, not by the name."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        start = file.peek(8)
        unpack = next((how for magic, how in _UNPACKERS.items() if start.startswith(magic)), None)
        if start.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(file))
            stream = stack.enter_context(archive.open(_only_member(archive, path)))
        elif unpack:
            stream = stack.enter_context(unpack(file))
        else:
            yield file
            return
        yield io.BufferedReader(_Expansion(stream, file, path), 2**20)


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [name for name in archive.namelist() if name[-1] != "/" and name[0] not in "._"]
    if len(names) != 1:
        raise InputError(f"{path} holds {listing(names)}. Unpack it and name one table.")
    return names[0]


def find_encoding(path: Path) -> str:
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    # A table has too few words to tell today's code pages from those of DOS.
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(sample, encoding_era=era, max_bytes=_SAMPLE_BYTES)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a table: it is neither text, Excel nor Parquet.")
    return "utf-8" if encoding == "ascii" else encoding.lower()


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            while line := text.readline(_FREE_BYTES):
                yield line
        except UnicodeError:
            raise InputError(f"{path} is not {encoding} text. Set data.encoding.") from None
