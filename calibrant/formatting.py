"""Numbers and lists as they are written in sentences and tables."""

from collections.abc import Sequence


def points(share: float) -> str:
    """Write a share as percentage points: ``2.5 points``."""
    return f"{100 * share:.{1 if share >= 0.00095 else 2}f} points"


def percent(share: float) -> str:
    """Write a share as a percentage, with a decimal near either end: ``26%``, ``3.1%``."""
    return f"{share:.{0 if 0.095 <= share <= 0.985 else 1}%}"


def number(value: float | None, digits: int = 4) -> str:
    """Write a number with that many decimals, or ``n/a`` where it is undefined."""
    return "n/a" if value is None or value != value else f"{value:.{digits}f}"


def joined(names: Sequence[str]) -> str:
    """Write a list as in a sentence: ``a, b and c``."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
