"""Numbers and lists as they are written in sentences and tables."""

import math
from collections.abc import Sequence


def points(share: float) -> str:
    """Write a share as percentage points: ``2.5 points``."""
    return f"{in_points(share)} points"


def in_points(share: float) -> str:
    """Write a share times 100, with a decimal, or two digits if it is small: ``2.5``, ``0.031``."""
    return significant(100 * share, 2) if 1e-7 < share < 0.0095 else f"{100 * share:.1f}"


def percent(share: float) -> str:
    """Write a share as a percentage, with decimals near either end: ``26%``, ``0.28%``."""
    return f"{share:.0%}" if 0.095 <= share <= 0.985 or share in (0, 1) else f"{in_points(share)}%"


def factor(ratio: float) -> str:
    """Write a ratio of 1 or more, with fewer decimals as it grows: ``1.25``, ``4.0``, ``30``."""
    return f"{ratio:,.{2 if ratio < 1.995 else 1 if ratio < 20 else 0}f}"


def significant(value: float, digits: int = 4) -> str:
    """Write a number with that many significant digits, and no exponent: ``0.002791``."""
    usual = not value or not math.isfinite(value)
    return number(
        value, digits if usual else max(0, digits - 1 - math.floor(math.log10(abs(value))))
    )


def amount(value: float) -> str:
    """Write a count or a sum, with decimals only where it is small: ``1,204``, ``3.4``, ``2``."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def exact_percent(share: float) -> str:
    """Write one row's probability with a decimal, and two near either end: ``26.4%``, ``0.31%``."""
    return f"{share:.{1 if 0.00995 <= share < 0.9995 else 2}%}"


def number(value: float | None, digits: int = 4) -> str:
    """Write a number with that many decimals, or ``n/a`` where it is undefined."""
    return "n/a" if value is None or value != value else f"{value:z.{digits}f}"


def p_value(p: float) -> str:
    """Write a p value with four decimals, and never as 0: ``0.0200``, ``<0.0001``."""
    return "<0.0001" if p < 0.00005 else number(p)


def joined(names: Sequence[str]) -> str:
    """Write a list as in a sentence: ``a, b and c``."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
