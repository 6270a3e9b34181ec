"""The rule that picks the winner.

The lowest calibration error is no rule, since a constant has it. So calibration is a gate, and a
proper score orders those on each side of it. The gate is dropped only where it would let through
nothing but candidates that know nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from scipy.special import stdtrit

from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.summary import Score


@dataclass(frozen=True)
class Choice:
    """A choice orders the candidates, best first."""

    ranked: list[str]
    tied: list[str]
    """These follow the winner, down to the last one that it does not clearly beat."""
    score: Score


def choose(assessments: Mapping[str, Assessment]) -> Choice:
    """Rank assessments of the same rows, and find the ties by a paired bootstrap."""
    useful = [each for each in assessments.values() if each.informative]
    gated = not useful or any(each.passes for each in useful)
    passing = {name: each for name, each in assessments.items() if each.passes or not gated}
    passing = passing or dict(assessments)
    # A rare outcome's Brier score hangs on the few rows of highest risk, and so rewards luck.
    by_log_loss = all(each.is_rare and "log_loss" in each.resampled for each in passing.values())
    score: Score = "log_loss" if by_log_loss else "brier"
    ranked = sorted(assessments, key=lambda name: (name not in passing, assessments[name][score]))
    best, rivals = assessments[ranked[0]], enumerate(ranked[: len(passing)])
    last_tie = max(at for at, name in rivals if not is_ahead(best, assessments[name], score=score))
    return Choice(ranked, ranked[1 : last_tie + 1], score)


def is_ahead(first: Assessment, second: Assessment, among: int = 1, score: Score = "brier") -> bool:
    """Say whether the first has the lower score at 95%, allowing for that many tries."""
    error = (first.resampled[score] - second.resampled[score]).std()
    critical = stdtrit(first.degrees_of_freedom, 1 - 0.025 / among)
    return bool(second[score] - first[score] > critical * error + 1e-12)
