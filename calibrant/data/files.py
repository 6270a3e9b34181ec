"""This module finds files and opens their text, whether they are compressed or not."""

import bz2
import glob
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from calibrant.columns.table import MAX_COLUMNS
from calibrant.errors import InputError, listing, suggestion

MAX_BYTES = 20 * 2**30
MAX_LINE = 2**24
MAX_EXPANSION = 200
"""Tables shrink 3 to 50 times. The first `_FREE_BYTES` may expand by any factor."""
ZIP = b"PK\x03\x04"
_FREE_BYTES = 64 * 2**20
_SAMPLE_BYTES = 2**20
Read = Callable[..., str]
"""This gives a number of characters, by default none, and the rest of their last line."""


def find_files(location: str) -> list[Path]:
    """List the files at a path, in a folder or matching a pattern, by name. There may be none.

    Of a folder's subfolders, only partitions such as ``year=2024`` count.
    """
    path = Path(location)
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(location, recursive=True))  # noqa: PTH207
    shown = [each for each in found if each.name[:1] not in ".~_"]
    parts = [file for each in shown if "=" in each.name for file in find_files(str(each))]
    return sorted({*parts, *filter(Path.is_file, shown)})


def check_file(path: Path) -> None:
    """Refuse a path that is not a file, or a file that is too big."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and not of Parquet files alone. Name one file.")
    if not path.exists():
        hint = suggestion(path.name, [file.name for file in path.parent.glob("*.*")])
        raise InputError(f"There is no file {path}." + (f" {hint}" if hint.endswith("?") else ""))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GB. Split or sample it.")


def parquet_parts(path: Path) -> list[Path]:
    """List a Parquet file, or a folder's if it holds nothing else. Otherwise the list is empty."""
    parts = find_files(str(path)) if path.exists() else []
    # Any other subfolder may hold rows too or, like Delta Lake's log, say that some are deleted.
    whole = not path.is_dir() or parts == find_files(f"{glob.escape(str(path))}/**")
    return parts if whole and all(starts_with(part, b"PAR1") for part in parts) else []


def check_expansion(path: Path, expanded: int = 0) -> int:
    """Refuse a file that has ``expanded`` to too many bytes, and give the most that it may."""
    most = min(MAX_BYTES, max(_FREE_BYTES, path.stat().st_size * MAX_EXPANSION))
    if expanded > most:
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size or over "
            f"{MAX_BYTES >> 30} GB. If it really is a table, unpack it first."
        )
    return most


def starts_with(path: Path, signature: bytes) -> bool:
    """Tell whether a file has a format's signature, which is surer than its name."""
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def _unzip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and name[0] not in "._"]
        if len(names) != 1:
            raise InputError(f"{path} holds {listing(names)}. Unpack it and name one table.")
        return archive.open(names[0])


_OPEN: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_OPEN |= {ZIP: _unzip, b"": lambda path: path.open("rb")}


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    opener = next(how for signature, how in _OPEN.items() if starts_with(path, signature))
    try:
        with opener(path) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.") from None


def sample_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """Give a file's first megabyte and its encoding, which is chardet's unless it is given."""
    import chardet

    with _unpacked(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    # A table has too few words to tell today's code pages from those of DOS.
    era = chardet.EncodingEra.MODERN_WEB
    encoding = (
        encoding or chardet.detect(sample, encoding_era=era, max_bytes=_SAMPLE_BYTES)["encoding"]
    )
    if not encoding:
        raise InputError(f"{path} is not a table: it is neither text, Excel nor Parquet.")
    encoding = encoding.lower().replace("ascii", "utf-8")
    return sample.decode(encoding, "ignore"), encoding


@contextmanager
def open_text(path: Path, encoding: str, longest: int = MAX_LINE) -> Iterator[Read]:
    """Open a file's text, within the limits on a line and on expansion."""
    most = check_expansion(path)

    def read(characters: int = 0) -> str:
        block, end = text.read(characters), text.readline(min(longest, most) + 1)
        if stream.tell() > most:
            check_expansion(path, stream.tell())
        if len(end) > longest:
            raise InputError(
                f"{path} has a line that is over the limit of {MAX_COLUMNS:,} columns "
                f"or {MAX_LINE >> 20} MB. Are its line breaks missing?"
            )
        return block + end

    with _unpacked(path) as stream, io.TextIOWrapper(stream, encoding) as text:
        try:
            yield read
        except UnicodeError:
            raise InputError(f"{path} is not {encoding} text. Set data.encoding.") from None
