"""Drawing LIME's neighbours of a row.

LIME draws each column from the training table, and weighs a neighbour by ``exp(-m / 2w²)``, where
m counts the columns that fall in another range than the row's. That weight is a product over
columns, so we draw from the weighted distribution itself, and no draw is wasted at a narrow
width. Sobol points in place of random ones steady the result further.

A column that stays in range keeps the row's own value, where lime would draw another from the
range. The rules then explain this row, even when it lies at the far end of a wide range.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from calibrant.arrays import Flags, Floats, Ints
from calibrant.data.schema import Column
from calibrant.parallel import compiled

_BITS = 30
_RAREST = 0.05
"""Each column both keeps and leaves the row's range this often, or its weight would be noise."""


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """This holds the range that each of a row's values lies in, and draws rows around it."""

    row: Floats
    ordered: Floats
    """The training sample, each column sorted by itself, so that a range is a run of rows."""
    first: Ints
    alike: Ints
    """Where each column's run in the row's range starts, and its length."""
    rules: list[str]

    @classmethod
    def of(
        cls, row: Floats, columns: tuple[Column, ...], ordered: Floats, cuts: list[Floats | None]
    ) -> "Neighbourhood":
        """Find a ``(columns,)`` row's ranges among each column's cuts."""
        ranges = [_range_of(*each) for each in zip(columns, row, ordered.T, cuts, strict=True)]
        rules, inside = [rule for rule, _ in ranges], np.array([mask for _, mask in ranges])
        return cls(row, ordered, inside.argmax(axis=1), inside.sum(axis=1), rules)

    def keeping(self, width: float) -> Floats:
        """Give the chance that each column stays in the row's range."""
        share = self.alike / len(self.ordered)
        chance = share / (share + (1 - share) * np.exp(-0.5 / width**2))
        return np.where(share == 1, 1, chance.clip(_RAREST, 1 - _RAREST))

    def draw(self, width: float, points: Floats) -> tuple[Floats, Flags]:
        """Give a neighbour for each point of the unit cube, and which columns it keeps in range."""
        chances = self.keeping(width)
        values = _draw(points, chances, self.row, self.ordered, self.first, self.alike)
        return values, points < chances


@compiled
def _draw(
    points: Floats, chances: Floats, row: Floats, ordered: Floats, first: Ints, alike: Ints
) -> Floats:
    """Keep the row's value below the chance. Higher coordinates span those out of its range."""
    values, size = np.empty_like(points), len(ordered)
    for column in range(len(row)):
        scale = (size - alike[column]) / max(1 - chances[column], 1e-9)
        for at in range(len(points)):
            excess = points[at, column] - chances[column]
            place = first[column] + alike[column] + int(max(excess, 0) * scale)
            other = ordered[place - size * (place >= size), column]
            values[at, column] = row[column] if excess < 0 else other
    return values


def _range_of(
    column: Column, value: float, sample: Floats, cuts: Floats | None
) -> tuple[str, Flags]:
    if np.isnan(value):
        return f"{column.name} is missing", np.isnan(sample)
    if cuts is None:
        return f"{column.name} = {column.text(value)}", sample == value
    place = int(np.searchsorted(cuts, value))
    low, high = np.concatenate([[-np.inf], cuts, [np.inf]])[place : place + 2]
    if place == len(cuts):
        rule = f"{column.name} > {column.text(low)}"
    else:
        lower = f"{column.text(low)} < " if place else ""
        rule = f"{lower}{column.name} <= {column.text(high)}"
    return rule, (sample > low) & (sample <= high)


def sobol_points(start: int, stop: int, shift: Ints) -> Floats:
    """Give part of the Sobol sequence. Each `random_shift` makes an independent copy of it."""
    return (_sobol(len(shift), 1 << (stop - 1).bit_length())[start:stop] ^ shift) / 2**_BITS


def random_shift(columns: int, rng: np.random.Generator) -> Ints:
    """Draw a digital shift, which makes Sobol points random and keeps them evenly spread."""
    return rng.integers(2**_BITS, size=columns, dtype=np.uint32)


@lru_cache(maxsize=16)
def _sobol(columns: int, count: int) -> Ints:
    from scipy.stats import qmc

    return (qmc.Sobol(columns, bits=_BITS, rng=0).random(count) * 2**_BITS).astype(np.uint32)
