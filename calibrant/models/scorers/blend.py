"""A blend: a weighted sum of other scorers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints, Link
from .base import Scorer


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
        return self.totals_of_scores(each.linked(each.totals(values)) for each in self.members)

    def totals_along(self, rows: Floats, background: Floats, orders: Ints) -> Floats:
        return self.totals_of_scores(
            each.linked(each.totals_along(rows, background, orders)) for each in self.members
        )

    @property
    def has_paths(self) -> bool:
        """Say whether all members have paths."""
        return all(member.has_paths for member in self.members)

    def rough(self) -> "Blend":
        return replace(self, members=tuple(member.rough() for member in self.members))

    def totals_of_scores(self, scores: Iterable[Floats]) -> Floats:
        """Give the totals from each member's ``(..., outputs)`` scores."""
        terms = zip(self.members, self.weights, scores, strict=True)
        logits = (by * as_logits(each, member.link, self.smoothing) for member, by, each in terms)
        return sum(logits, self.bias)


def as_logits(scores: Floats, link: Link, smoothing: float) -> Floats:
    """Put ``(..., outputs)`` scores on a scale on which they can be added.

    Margins stay as they are. A probability of one output becomes its logit, and those of several
    classes become their logarithms. Smoothing bounds them, so that no member can overrule the rest.
    """
    if link == "margin":
        return scores
    if scores.shape[-1] == 1:
        return np.log((scores + smoothing) / (1 - scores + smoothing))
    return np.log(scores + smoothing)
