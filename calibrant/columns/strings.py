"""The original strings of a batch, which travel with its values.

The value of a cell whose own string matters has a fractional part, which is a hash of that string.
So a string has the same value in every batch, and the array that holds the value holds the string
too. An array that has lost its strings cannot give wrong ones: asking it for them is an error.
"""

import json
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints

Derived = TypeVar("Derived")
_STORED = "strings."


@dataclass(frozen=True, eq=False)
class Strings:
    """The different strings in one column of one batch."""

    column: str
    texts: pd.Series
    """Indexed by the value that stands for each."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    _locks: dict[Hashable, Lock] = field(default_factory=dict, repr=False)

    def once(self, key: Hashable, derive: Callable[[], Derived]) -> Derived:
        """Compute something from the texts only once, however many models and threads ask."""
        with self._locks.setdefault(key, Lock()):
            if key not in self._derived:
                self._derived[key] = derive()
            return self._derived[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Strings, (self.column, self.texts)


class ValuesWithStrings(np.ndarray):
    """Values that keep their strings when indexed, copied, joined, mixed or pickled.

    Arithmetic gives a plain array, as do ``np.array``, ``np.asarray`` and compiled kernels.
    `carrying` gives such an array the strings of those that it was made from.
    """

    strings: tuple[Strings, ...] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.strings = getattr(source, "strings", ())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function is np.concatenate:
            return carrying(result, *args[0])
        return carrying(result, *args[1:]) if function is np.where else result

    def __setitem__(self, where: Any, values: Any) -> None:
        super().__setitem__(where, values)
        self.strings = _strings_of([self, values])

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return with_strings, (np.asarray(self), self.strings)


def with_strings(values: Floats, strings: Sequence[Strings]) -> Floats:
    """Give a view of the values that holds these strings, or the values if there are none."""
    if not strings:
        return values
    view = values.view(ValuesWithStrings)
    view.strings = tuple(strings)
    return view


def carrying(values: Floats, *sources: Any) -> Floats:
    """Give values the strings of the arrays that they were taken from."""
    return with_strings(values, _strings_of(sources))


def _strings_of(arrays: Sequence[Any]) -> tuple[Strings, ...]:
    held = (array.strings for array in arrays if isinstance(array, ValuesWithStrings))
    return tuple(dict.fromkeys(each for strings in held for each in strings))


def marked(column: str, codes: Floats, texts: Sequence[str | None]) -> Floats:
    """Add to each whole-number code the fraction that stands for its text, if it has one."""
    values, found = np.array(codes, float), dict[float, str]()
    for at, text in enumerate(texts):
        if text is None or np.isnan(code := values[at]):
            continue
        digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
        value = code + 0.25 + int.from_bytes(digest) / 2**65
        while found.setdefault(value, text) != text:  # Two texts with one hash stay apart.
            value = np.nextafter(value, np.inf)
        values[at] = value
    return with_strings(values, [Strings(column, pd.Series(found, dtype=object))] if found else [])


def locate(values: Floats, column: str | None = None) -> Iterator[tuple[Strings, Ints, Ints]]:
    """Find the strings of ``(rows,)`` values: each batch's, with rows and their places in it."""
    plain = np.asarray(values)
    rows = np.flatnonzero(plain % 1 > 0)
    for strings in _strings_of([values]):
        if len(rows) and column in (None, strings.column):
            places = strings.texts.index.get_indexer(plain[rows])
            if (found := places >= 0).any():
                yield strings, rows[found], places[found]
                rows = rows[~found]
    if len(rows):
        raise RuntimeError("These values have been parted from their strings. See `carrying`.")


def strings_as_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Write the strings that each array uses, and no others of its batch, as JSON's bytes."""
    written = {}
    for key, values in arrays.items():
        if used := [
            (each.column, each.texts[each.texts.index.isin(values.ravel())].sort_index())
            for each in _strings_of([values])
        ]:
            document = json.dumps([(name, list(texts.items())) for name, texts in used])
            written[_STORED + key] = np.frombuffer(document.encode(), np.uint8)
    return written


def with_stored_strings(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Give each array the strings that `strings_as_arrays` wrote for it."""
    restored = dict(arrays)
    for key in (key for key in arrays if _STORED + key in arrays):
        document = json.loads(restored.pop(_STORED + key).tobytes())
        strings = [Strings(name, pd.Series(dict(pairs), dtype=object)) for name, pairs in document]
        restored[key] = with_strings(arrays[key], strings)
    return restored
