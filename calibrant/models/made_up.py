"""Made-up rows, which a model stores in place of real ones.

Each number is redrawn from the mean and spread of a run of neighbours (microaggregation), and then
each column is shuffled by itself among like rows (data swapping). That keeps every column's
distribution, and roughly how the columns go together. Texts are put together anew from common
words. It is no proof of anonymity.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..arrays import MIN_CASES, Flags, Floats, Ints, fewest_groups, is_shared
from ..columns.schema import Column, Schema
from ..columns.strings import carrying, marked
from ..columns.words import split_words

_MOST_RUNS = 100
"""A table's numbers are kept no more finely than by percentile."""
_MOST_LEVELS = 20
"""Only this many of a category's commonest levels decide which rows are alike."""
_FEW_ROWS = 500
_POWER_STEPS = 4
MOST_WORDS = 100
"""A made-up text stands for the start of a long one."""
RARE_WORD = "\N{WHITE SQUARE}"
"""What a made-up text has in place of each word that too few cases use."""
_TEXTS_MIXED = 60


@dataclass(frozen=True, eq=False)
class Cases:
    """Whose each row is, and how many cases must stand behind whatever is stored."""

    groups: Ints
    fewest_rows: int
    fewest_groups: int

    @classmethod
    def of(cls, rows: Ints, groups: Ints | None, min_cases: int = MIN_CASES) -> "Cases":
        """Describe some ``rows`` of a table that has these groups. A row drawn twice is one."""
        groups = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
        return cls(groups, min_cases, fewest_groups(groups, min_cases))

    def take(self, rows: Ints | Flags) -> "Cases":
        """Keep some of the rows."""
        return replace(self, groups=self.groups[rows])

    def suffice(self, rows: Ints | Flags) -> bool:
        """Tell whether these rows are enough cases."""
        groups = self.groups[rows]
        return len(groups) >= self.fewest_rows and len(np.unique(groups)) >= self.fewest_groups

    def shared(self, items: Sequence[Iterable[str]]) -> set[str]:
        """Pick the items that enough cases have, from those of each row."""
        rows = defaultdict(list)
        for row, own in enumerate(items):
            for item in set(own):
                rows[item].append(row)
        return {item for item, users in rows.items() if self.suffice(np.array(users))}

    def runs(self, rows: Ints, size: int = 0) -> list[Ints]:
        """Cut ordered rows into runs of enough cases, and of at least ``size`` rows."""
        size, ends, seen = max(size, self.fewest_rows), [0], set()
        for end, group in enumerate(self.groups[rows].tolist(), 1):
            seen.add(group)
            if end - ends[-1] >= size and len(seen) >= self.fewest_groups:
                ends.append(end)
                seen = set()
        return np.split(rows, ends[1:-1])


def made_up_rows(schema: Schema, values: Floats, cases: Cases) -> Floats:
    """Make up a row that is like each of the ``(rows, columns)`` values."""
    rng, made = _secret_generator(values), np.array(values)
    for at, column in enumerate(schema.columns):
        if column.kind == "text":
            filled = ~np.isnan(made[:, at])
            texts = _made_up_texts(column.cells(values[filled, at]), cases.take(filled), rng)
            made[filled, at] = drawn = marked(column.name, np.zeros(len(texts)), texts)
            made = carrying(made, made, drawn)
        elif column.is_discrete:
            made[:, at] = np.floor(made[:, at])
        elif (finite := np.isfinite(column.numbers(made[:, at]))).any():
            real = made[finite, at]
            drawn = blurred(real, cases.take(finite), rng, len(real) // _MOST_RUNS)
            made[finite, at] = _with_weekdays(drawn, real) if column.kind == "date" else drawn
    points = np.hstack([_coordinates(*each) for each in zip(schema.columns, made.T, strict=True)])
    # In clusters of ten, a real row could be told by its distance to the nearest made-up one.
    size = cases.fewest_rows * (3 if len(made) >= _FEW_ROWS else 6)
    return _swapped(made, points, replace(cases, fewest_rows=size), rng)


def _made_up_texts(texts: np.ndarray, cases: Cases, rng: np.random.Generator) -> list[str]:
    """Deal out the words anew among texts of like length, unless enough cases share a text."""
    words = [split_words(text)[:MOST_WORDS] for text in texts]
    common, whole = cases.shared(words), cases.shared([[text] for text in texts])
    made = [text if text in whole else RARE_WORD for text in texts]
    rare = np.array([at for at, text in enumerate(texts) if text not in whole], int)
    if cases.suffice(rare):
        by_length = rare[np.argsort([len(words[at]) for at in rare], kind="stable")]
        for run in cases.runs(by_length, _TEXTS_MIXED):
            pool = [word if word in common else RARE_WORD for at in run for word in words[at]]
            dealt = iter(rng.permutation(np.array(pool, object)))
            for at in run:
                made[at] = " ".join(islice(dealt, len(words[at])))
    return made


def made_up_scores(scores: Floats, outcomes: Ints, cases: Cases) -> tuple[Floats, Ints]:
    """Make up ``(rows, outputs)`` scores and outcomes with the real ones' reliability curve.

    Anyone can work out a customer's score, so a real one would lead them to the outcome.
    """
    rng = _secret_generator(scores)
    drawn = np.column_stack([*(blurred(each, cases, rng) for each in scores.T), outcomes])
    made = _swapped(drawn, scores, cases, rng)
    return made[:, :-1], made[:, -1].astype(outcomes.dtype)


def blurred(numbers: Floats, cases: Cases, rng: np.random.Generator, size: int = 0) -> Floats:
    """Redraw each of the finite ``(rows,)`` numbers, unless enough cases share it."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    shared = is_shared(codes, cases.groups, cases.fewest_rows)
    order = np.argsort(codes, kind="stable")
    rare, kept, made = order[~shared[codes[order]]], distinct[shared], numbers.copy()
    low, high = outer_range(numbers, cases)
    for rows in np.split(rare, np.flatnonzero(np.diff(np.cumsum(shared)[codes[rare]])) + 1):
        if len(kept) and not cases.suffice(rows):  # A few between shared numbers join the nearest.
            made[rows] = kept[np.abs(numbers[rows, None] - kept).argmin(axis=1)]
        elif len(rows):
            made[rows] = _redrawn(numbers, cases.runs(rows, size), rng).clip(low, high)
    is_counted = len(distinct) < 0.9 * len(numbers)  # Numbers that recur lie on a grid.
    grids = (digits for digits in range(4) if np.array_equal(distinct.round(digits), distinct))
    return made if not is_counted or (digits := next(grids, None)) is None else made.round(digits)


def _redrawn(numbers: Floats, runs: list[Ints], rng: np.random.Generator) -> Floats:
    """Spread each run evenly with its own mean and variance, short of the next runs' means."""
    sizes, real = np.array([len(run) for run in runs]), numbers[np.concatenate(runs)]
    run_of = np.repeat(np.arange(len(runs)), sizes)
    means = np.bincount(run_of, real) / sizes
    reach = np.sqrt(3 * np.bincount(run_of, (real - means[run_of]) ** 2) / sizes)
    gaps = np.diff(means, prepend=-np.inf, append=np.inf)
    reach = np.minimum(reach, np.minimum(gaps[:-1], gaps[1:]))
    places = np.lexsort((rng.random(len(real)), run_of)) - (np.cumsum(sizes) - sizes)[run_of]
    return means[run_of] + reach[run_of] * (
        2 * (places + rng.random(len(real))) / sizes[run_of] - 1
    )


def _with_weekdays(drawn: Floats, real: Floats) -> Floats:
    """Move dates that were redrawn to the nearest with the real one's weekday and hour."""
    in_week = np.floor(real % 7 * 24) / 24
    return np.where(drawn == real, real, 7 * np.round((drawn - in_week) / 7) + in_week)


def outer_range(numbers: Floats, cases: Cases | None = None) -> tuple[float, float]:
    """Give round numbers just beyond finite ones, or an extreme itself if enough cases share it."""
    low, high = float(numbers.min()), float(numbers.max())
    digits = -int(np.floor(np.log10((high - low or abs(high) or 1) / 4)))
    step = 10.0**-digits
    below = max(round((np.ceil(low / step) - 1) * step, digits), 0 if low >= 0 else -np.inf)
    above = min(round((np.floor(high / step) + 1) * step, digits), 1 if high <= 1 else np.inf)
    return (
        low if cases and cases.suffice(numbers == low) else float(below),
        high if cases and cases.suffice(numbers == high) else float(above),
    )


def _coordinates(column: Column, values: Floats) -> Floats:
    """Place a column's values so that any two are at most about 1 apart."""
    blank = np.isnan(values)
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if column.is_discrete:
        return (codes[:, None] == np.argsort(-sizes)[:_MOST_LEVELS]) * np.float32(0.5)
    ranks = (np.cumsum(sizes) - sizes / 2)[codes] / max((~blank).sum(), 1)
    return np.column_stack([np.where(blank, 0.5, ranks) * 1.5, blank]).astype(np.float32)


def _swapped(values: Floats, points: Floats, cases: Cases, rng: np.random.Generator) -> Floats:
    """Shuffle each column by itself within each cluster of the rows' ``points``."""
    clusters = np.empty(len(values))
    for number, rows in enumerate(_clusters(points, cases)):
        clusters[rows] = number
    swapped = np.empty_like(values)
    places = np.argsort(clusters, kind="stable")
    for at, cells in enumerate(values.T):
        swapped[places, at] = cells[np.argsort(clusters + rng.random(len(values)) / 2)]
    return swapped


def _clusters(points: Floats, cases: Cases) -> Iterator[Ints]:
    """Split the rows along their first principal axis, for as long as both parts are enough."""
    if points.shape[1] == 1:
        yield from cases.runs(np.argsort(points[:, 0], kind="stable"))
        return
    pending = [np.arange(len(points))]
    while pending:
        rows = pending.pop()
        if len(rows) >= 2 * cases.fewest_rows:
            parts = _halves(points[rows], max(cases.fewest_rows, len(rows) // 20))
            if all(cases.suffice(rows[part]) for part in parts):
                pending += [rows[part] for part in parts]
                continue
            if len(runs := cases.runs(rows[np.concatenate(parts)])) > 1:  # A part had few groups.
                pending += np.split(np.concatenate(runs), [sum(map(len, runs[: len(runs) // 2]))])
                continue
        yield rows


def _halves(points: Floats, fewest: int) -> list[Ints]:
    """Cut along the first principal axis where that leaves the least variance (Otsu's rule)."""
    centred = points - points.mean(axis=0)
    along = centred @ centred[np.abs(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        along = centred @ (along / (np.abs(along).max() or 1) @ centred)
    order, sizes = np.argsort(along, kind="stable"), np.arange(fewest, len(points) - fewest + 1)
    gains = np.cumsum(along[order], dtype=float)[sizes - 1] ** 2 / sizes / (len(points) - sizes)
    return np.split(order, [sizes[gains.argmax()] if gains.any() else len(points) // 2])


def _secret_generator(values: Floats) -> np.random.Generator:
    """Seed from the real values. The stored seed would let anyone undo the shuffles."""
    digest = hashlib.sha256(np.ascontiguousarray(values).data).digest()
    return np.random.default_rng(int.from_bytes(digest))


def ranges_of(schema: Schema, values: Floats, cases: Cases) -> Floats:
    """Give the ``(2, columns)`` `outer_range` of each column, blanks and infinities aside."""
    ranges = np.full((2, len(schema.columns)), np.nan)
    for at, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        if column.kind == "boolean":
            ranges[:, at] = 0, 1
        elif not column.is_discrete and (finite := np.isfinite(column.numbers(cells))).any():
            ranges[:, at] = outer_range(np.asarray(cells[finite]), cases.take(finite))
    return ranges
