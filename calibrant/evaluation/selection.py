"""The rule that picks the winner.

The lowest calibration error is no rule, since a constant has it. So calibration is a gate, and the
Brier score, which is proper, orders those on each side of it. The gate is dropped only where it
would let through nothing but candidates that know nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from scipy.special import stdtrit

from calibrant.evaluation.assessment import Assessment


@dataclass(frozen=True)
class Choice:
    """A choice orders the candidates, best first."""

    ranked: list[str]
    tied: list[str]
    """These follow the winner, down to the last one that it does not clearly beat."""


def choose(assessments: Mapping[str, Assessment]) -> Choice:
    """Rank assessments of the same rows, and find the ties by a paired bootstrap."""
    useful = [each for each in assessments.values() if each.informative]
    gated = not useful or any(each.calibrated for each in useful)

    def barred(name: str) -> bool:
        return gated and not assessments[name].calibrated

    ranked = sorted(assessments, key=lambda name: (barred(name), assessments[name]["brier"]))
    best = assessments[ranked[0]]
    last_tie = max(
        place
        for place, name in enumerate(ranked)
        if barred(name) == barred(ranked[0]) and not is_ahead(best, assessments[name])
    )
    return Choice(ranked, ranked[1 : last_tie + 1])


def is_ahead(first: Assessment, second: Assessment, among: int = 1) -> bool:
    """Say whether the first has the lower Brier score at 95%, allowing for that many tries."""
    error = (first.resampled_brier - second.resampled_brier).std()
    critical = stdtrit(first.degrees_of_freedom, 1 - 0.025 / among)
    return bool(second["brier"] - first["brier"] > critical * error + 1e-12)
