"""Files, on this machine or in a bucket: finding them, and opening their text."""

import bz2
import glob
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from calibrant.columns.table import MAX_COLUMNS
from calibrant.config.score import is_bucket
from calibrant.data.buckets import BucketPath
from calibrant.errors import InputError, listing, suggestion

MAX_BYTES = 20 * 2**30
MAX_LINE = 2**24
MAX_EXPANSION = 200
"""Tables shrink 3 to 50 times. The first `_FREE_BYTES` may expand by any factor."""
ZIP = b"PK\x03\x04"
_FREE_BYTES = 64 * 2**20
_SAMPLE_BYTES = 2**20
File = Path | BucketPath
Read = Callable[..., str]
"""A reader of a number of characters, by default none, and the rest of their last line."""


def path_at(location: str) -> File:
    """Give the path of a file or a folder, on this machine or in a bucket."""
    if not is_bucket(location):
        return Path(location)
    scheme, _, key = location.partition("://")
    return BucketPath(scheme, PurePosixPath(key))


def absolute(location: str) -> str:
    """Give a location that means the same from any working folder."""
    return location if "://" in location else str(Path(location).absolute())


def find_files(location: str) -> list[File]:
    """List the files at a path, in a folder or matching a pattern, by name. There may be none.

    Of a folder's subfolders, only partitions such as ``year=2024`` count.
    """
    path = path_at(location)
    if path.is_file():
        return [path]
    return _visible(path.glob("*") if path.is_dir() else _matching(location))


def _matching(pattern: str) -> Iterable[File]:
    if not is_bucket(pattern):
        return map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    folder = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    return path_at(folder).glob(pattern[len(folder) + 1 :]) if is_bucket(folder) else []


def _visible(found: Iterable[File]) -> list[File]:
    shown = [each for each in found if each.name[:1] not in ".~_"]
    partitions = [each for each in shown if "=" in each.name and each.is_dir()]
    parts = [file for each in partitions for file in _visible(each.glob("*"))]
    files = {*parts, *(each for each in shown if each.is_file())}
    return sorted(files, key=lambda file: PurePath(str(file)))


def check_file(path: File) -> None:
    """Refuse a path that is not a file, or a file that is too big."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and not of Parquet files alone. Name one file.")
    if not path.is_file():
        beside = [file.name for folder in path.parents[:1] for file in folder.glob("*.*")]
        hint = suggestion(path.name, beside)
        raise InputError(f"There is no file {path}." + (f" {hint}" if hint.endswith("?") else ""))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GB. Split or sample it.")


def parquet_parts(path: File) -> list[File]:
    """List a Parquet file, or a folder's if it holds nothing else. Otherwise the list is empty."""
    parts = find_files(str(path)) if path.is_file() or path.is_dir() else []
    # Any other subfolder may hold rows too or, like Delta Lake's log, say that some are deleted.
    if path.is_dir() and parts != _visible(_everything_in(path)):
        return []
    return parts if all(starts_with(part, b"PAR1") for part in parts) else []


def _everything_in(folder: File) -> Iterator[File]:
    for each in folder.glob("[!.]*"):
        yield from _everything_in(each) if each.is_dir() else [each]


def check_expansion(path: File, expanded: int = 0) -> int:
    """Refuse a file that has ``expanded`` to too many bytes, and give the most that it may."""
    most = min(MAX_BYTES, max(_FREE_BYTES, path.stat().st_size * MAX_EXPANSION))
    if expanded > most:
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size or over "
            f"{MAX_BYTES >> 30} GB. If it really is a table, unpack it first."
        )
    return most


def starts_with(path: File, signature: bytes) -> bool:
    """Tell whether a file has a format's signature, which is surer than its name."""
    with path.open("rb", buffering=0) as file:
        return file.read(len(signature)) == signature


def _unzip(file: IO[bytes], path: File) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and name[0] not in "._"]
        if len(names) != 1:
            raise InputError(f"{path} holds {listing(names)}. Unpack it and name one table.")
        return archive.open(names[0])


_OPEN: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


@contextmanager
def _unpacked(path: File) -> Iterator[IO[bytes]]:
    openers = _OPEN | {ZIP: lambda file: _unzip(file, path), b"": lambda file: file}
    opener = next(how for signature, how in openers.items() if starts_with(path, signature))
    try:
        with path.open("rb") as file, opener(file) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.") from None


def sample_text(path: File, encoding: str | None) -> tuple[str, str]:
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
def open_text(path: File, encoding: str, longest: int = MAX_LINE) -> Iterator[Read]:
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
