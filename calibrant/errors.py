"""Users can fix one kind of error themselves, and its messages share this wording."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

DISK_FULL = "The disk is full. Free some space and run this again; finished fits are kept."


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause and the way out."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names: ``'a', 'b' and 3 more``."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(wrong: object, choices: Iterable[str]) -> str:
    """Write a sentence that offers the nearest choice, or lists them when none is near."""
    by_key = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(str(wrong).casefold(), by_key, n=1):
        return f"Did you mean {by_key[near[0]]!r}?"
    return f"The choices are {listing(by_key.values(), 12)}."


def counted(number: int, noun: str) -> str:
    """Put a number before its noun, as in ``1 row`` and ``1,200 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_logins(text: str) -> str:
    """Remove the user and password from each URL in a text."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
