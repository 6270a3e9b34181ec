"""Files at ``s3://`` and ``gs://``, behind the part of `pathlib.Path` that the readers use."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from calibrant.errors import InputError

_BUFFER_BYTES = 2**23


class Status(NamedTuple):
    """An object's size and times, under the names that `os.stat` gives them."""

    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int


@cache
def _file_system(bucket_url: str) -> Any:
    """Connect as the cloud's own tools do, by their environment variables and their files."""
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(bucket_url)[0]


@dataclass(frozen=True)
class BucketPath:
    """An object or a folder in a bucket. What is learned of it is kept, to save requests."""

    scheme: str
    key: PurePosixPath
    """The bucket's name, and the path within it."""
    listed: Any = field(default=None, compare=False)
    """pyarrow's ``FileInfo``, where a listing has already given it."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __getstate__(self) -> dict[str, Any]:
        return {"scheme": self.scheme, "key": self.key}  # A FileInfo cannot be pickled.

    @property
    def name(self) -> str:
        """Give the last part of the path."""
        return self.key.name

    @property
    def suffix(self) -> str:
        """Give the name's extension, with its dot."""
        return self.key.suffix

    @property
    def parents(self) -> list["BucketPath"]:
        """List the folders above, from the nearest to the bucket itself."""
        return [BucketPath(self.scheme, key) for key in self.key.parents[:-1]]

    def is_file(self) -> bool:
        """Tell whether an object has this name."""
        return self._info.is_file

    def is_dir(self) -> bool:
        """Tell whether there are objects below this name."""
        return self._info.type.name == "Directory"

    def stat(self) -> Status:
        """Give an object's size, and the time at which it was written."""
        return Status(self._info.size, self._info.mtime_ns, self._info.mtime_ns)

    def glob(self, pattern: str) -> list["BucketPath"]:
        """List what matches a pattern below this folder. ``**`` stands for any folders."""
        from pyarrow.fs import FileSelector

        deep = "/" in pattern or "**" in pattern
        with self._reached() as files:
            found = files.get_file_info(FileSelector(str(self.key), True, recursive=deep))
        paths = [BucketPath(self.scheme, PurePosixPath(each.path), each) for each in found]
        wanted, depth = tuple(pattern.split("/")), len(self.key.parts)
        return [path for path in paths if _matches(path.key.parts[depth:], wanted)]

    def open(self, mode: str = "rb", buffering: int = _BUFFER_BYTES) -> IO[bytes]:
        """Open an object for reading. Without a buffer, each read is one request."""
        with self._reached() as files:
            stream = files.open_input_file(str(self.key))
        return io.BufferedReader(stream, buffering) if buffering else stream

    def upload(self, file: Path) -> None:
        """Put a copy of a local file here. It appears only once it is whole."""
        from pyarrow.fs import copy_files

        with self._reached() as files:
            copy_files(str(file), str(self.key), destination_filesystem=files)

    @cached_property
    def _info(self) -> Any:
        with self._reached() as files:
            return self.listed or files.get_file_info(str(self.key))

    @contextmanager
    def _reached(self) -> Iterator[Any]:
        try:
            yield _file_system(f"{self.scheme}://{self.key.parts[0]}")
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach {self}. Check its name and your credentials. The cause: {error}"
            ) from None


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return len(pattern) == 1 or _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
