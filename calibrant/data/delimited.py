"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from calibrant.data.grid import Row
from calibrant.errors import InputError

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def find_separator(lines: list[str]) -> str:
    """The separator that gives most lines the same number of cells. Ties go to the rarer one."""
    if lines and (declared := _DECLARED.fullmatch(lines[0])):
        return declared[1]

    def regularity(separator: str) -> float:
        widths: Counter[int] = Counter()
        with suppress(InputError):  # The sample may end inside a quoted cell.
            widths.update(len(row) for _, row in split_lines(lines, separator, "") if row)
        agreeing = max((rows for width, rows in widths.items() if width > 1), default=0)
        return agreeing / 2 if separator == " " else agreeing  # Spaces also part words.

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best) else ","


def split_lines(lines: Iterable[str], separator: str, origin: str) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if ended:
                raise csv.Error("a quote is opened and never closed")
            if line > 1 or not _DECLARED.fullmatch(separator.join(row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{origin}, line {line} cannot be read: {error}.") from None
