"""A weighted sum of other scorers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.models.scorers.base import Link, Scorer


@dataclass(frozen=True, eq=False)
class Blend(Scorer):
    """The totals are ``bias`` plus a weighted sum of the members' logits or margins."""

    members: tuple[Scorer, ...]
    weights: Floats
    """One for each member."""
    bias: Floats
    smoothing: float
    """What is added to a member's probability before its logarithm is taken."""

    def totals(self, values: Floats) -> Floats:
        return self._sum(member.totals(values) for member in self.members)

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        return self._sum(member.totals_along(rows, background, orders) for member in self.members)

    @property
    def has_paths(self) -> bool:
        """Say whether all members have paths."""
        return all(member.has_paths for member in self.members)

    def rough(self) -> "Blend":
        return replace(self, members=tuple(member.rough() for member in self.members))

    def _sum(self, totals: Iterable[Floats]) -> Floats:
        terms = zip(self.members, self.weights, totals, strict=True)
        return sum(
            (
                weight * as_logits(each, member.link, self.smoothing)
                for member, weight, each in terms
            ),
            self.bias,
        )


def as_logits(totals: Floats, link: Link, smoothing: float) -> Floats:
    """Put ``(..., outputs)`` totals on a scale on which they can be added.

    Logits and margins stay as they are. A probability of one output becomes its logit, and those of
    several classes become their logarithms.
    """
    if link != "probability":
        return totals
    shares = totals.clip(0, 1)
    if totals.shape[-1] == 1:
        return np.log((shares + smoothing) / (1 - shares + smoothing))
    return np.log(shares + smoothing)
