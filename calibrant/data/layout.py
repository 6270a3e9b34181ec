"""This module tells titles, headers, units and totals from the rows of a table."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from calibrant.data.cells import BLANK_WORDS, name_key, value_key
from calibrant.data.dates import is_date
from calibrant.data.notation import Notation
from calibrant.data.numbers import is_number, read_numbers

Row = list[str]
_MOST_TITLE_ROWS = 20
_TOTALS = {"total", "totals", "grand total", "sum"}
_UNIT = re.compile(r"[(\[].*[)\]]|[^\d]{0,12}")


def used_width(row: Row) -> int:
    """Count a row's cells up to the last that is filled."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def table_start(rows: list[Row], known: set[str]) -> int:
    """Find the header, or else the first row of data."""
    top = rows[:_MOST_TITLE_ROWS]
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    fullest = max(map(_filled, rows))
    full = [
        at for at, row in enumerate(top) if len(row) >= width - 1 and _filled(row) * 2 > fullest
    ]
    matches = [sum(name_key(cell) in known for cell in top[at]) for at in full]
    if any(matches):
        return full[matches.index(max(matches))]
    start = full[0] if full else 0
    # Of several rows of words above the values, the last full one holds the names.
    while (
        start + 2 < len(rows)
        and (len(rows[start]) < width or not any(map(_is_value, rows[start])))
        and _filled(rows[start + 1]) >= max(fullest, _filled(rows[start]))
        and len(set(rows[start + 1])) >= fullest
        and _words_above_values(rows[start + 1 :])
        and not is_units_row(rows[start + 1 :], bracketed=True)
    ):
        start += 1
    return start


def _value_columns(rows: list[Row]) -> list[int]:
    """Find the positions at which these rows hold numbers or dates."""
    positions = []
    for position in range(max(map(len, rows), default=0)):
        cells = [row[position] for row in rows[:20] if position < len(row)]
        cells = [cell for cell in cells if cell and value_key(cell) not in BLANK_WORDS]
        if cells and sum(map(_is_value, cells)) >= 0.8 * len(cells):
            positions.append(position)
    return positions


def _above_values(rows: list[Row]) -> list[str]:
    """Give what the first row has in the columns where the others have numbers or dates."""
    cells = [rows[0][at] for at in _value_columns(rows[1:]) if at < len(rows[0])]
    return [cell for cell in cells if cell and value_key(cell) not in BLANK_WORDS]


def _words_above_values(rows: list[Row]) -> bool:
    cells = _above_values(rows)
    return bool(cells) and not any(map(_is_value, cells))


def is_header(rows: list[Row], known: set[str]) -> bool:
    """Tell whether the first row holds names. ``known`` are the keys of those that it may."""
    first = rows[0]
    if any(name_key(cell) in known for cell in first if not is_number(cell)):
        return True
    if len(first) > 2 and first[:-1] == [str(position) for position in range(len(first) - 1)]:
        return True  # The names that pandas gives.
    if cells := _above_values(rows):
        return not all(map(_is_value, cells))
    recurring = sum(
        any(row[at : at + 1] == [cell] for row in rows[1:]) for at, cell in enumerate(first)
    )
    return recurring * 2 <= len(first) and not (len(rows) == 1 and any(map(_is_value, first)))


def is_units_row(rows: list[Row], bracketed: bool = False) -> bool:
    """Tell whether the first row has units where the others have numbers, and nothing elsewhere."""
    if len(rows) > 1 and not "".join(rows[0]).strip("-= "):  # No units, or a ruled line.
        return True
    if len(rows) < 3 or not _words_above_values(rows):
        return False
    cells = [cell for cell in rows[0] if cell]
    if all(cell[0] in "([" for cell in cells):
        return True
    only_above_values = len(cells) == len(_above_values(rows)) > 1
    return not bracketed and only_above_values and all(map(_UNIT.fullmatch, cells))


def may_be_footer(row: Row, width: int) -> bool:
    """Tell whether a row starts with a word like "Total", or is a lone remark."""
    return row[0].strip(" :").casefold() in _TOTALS or (len(row) == 1 and width > 2)


def is_footer(row: Row, above: pd.DataFrame, whole: bool) -> bool:
    """Tell a row of totals from a row of data whose category is "Total".

    ``above`` holds the rows of data before it: all of them if ``whole``, and else the latest.
    """
    values = _value_columns(above.head(20).to_numpy().tolist())
    filled = [at for at, cell in enumerate(row) if at and cell.strip()]
    if len(row) < above.shape[1] or 0 in values or (len(row) > 1 and not filled):
        return True
    words = [at for at in range(1, len(row)) if at not in values and above.iloc[:, at].any()]
    if any(at in words and not Notation().is_blank(row[at]) for at in filled):
        return False
    if words or (len(above) >= 20 and above.iloc[:, 0].is_unique):
        return True
    columns = [pd.concat([above.iloc[:, at], pd.Series([row[at]])]) for at in filled]
    numbers = [read_numbers(cells, Notation())[0] for cells in columns]
    sums = [(abs(each[-1]), abs(np.nansum(each[:-1]))) for each in numbers]
    adding = sum(0.99 * rest <= last and (last <= 1.01 * rest or not whole) for last, rest in sums)
    return adding * 2 > len(sums)
