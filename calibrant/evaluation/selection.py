"""The rule that picks the winner.

The lowest calibration error is no rule, since a constant has it. So calibration is a gate. Of the
candidates that pass it, the most informative leads, and of those within one standard error of the
leader, the best calibrated wins. Trading more discrimination than that for a lower estimate of the
error buys noise: in simulation it lands farther from the truth and is no better calibrated.

Where none passes, the gate takes those whose error is within the interval of the lowest.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from calibrant.evaluation.assessment import Assessment


@dataclass(frozen=True)
class Choice:
    ranked: list[str]
    tied: list[str]
    """Those that pass the same gates as the winner, and that it does not clearly beat."""


def choose(assessments: Mapping[str, Assessment]) -> Choice:
    def standing(name: str) -> tuple[bool, bool]:
        return assessments[name].informative, assessments[name].calibrated

    by_brier = sorted(assessments, key=lambda name: assessments[name]["brier"])
    ordered = sorted(by_brier, key=standing, reverse=True)
    eligible = {
        name: assessments[name] for name in ordered if standing(name) == standing(ordered[0])
    }
    best = min(eligible.values(), key=lambda each: each["calibration_error"])
    if not best.calibrated:
        gate = best.estimates["calibration_error"].high
        eligible = {n: each for n, each in eligible.items() if each["calibration_error"] <= gate}
    leader = max(eligible.values(), key=lambda each: each["brier_discrimination"])
    close = [name for name, each in eligible.items() if not is_ahead(leader, each, errors=1)]
    winner = min(close, key=lambda name: eligible[name]["calibration_error"])
    level = [name for name, each in eligible.items() if not is_ahead(eligible[winner], each)]
    ranked = list(dict.fromkeys([winner, *level, *ordered]))
    return Choice(ranked, ranked[1 : len(level)])


def is_ahead(first: Assessment, second: Assessment, errors: float = 1.96) -> bool:
    """Whether the first is more informative by that many standard errors of a paired bootstrap."""
    lead = first["brier_discrimination"] - second["brier_discrimination"]
    error = (first.resampled_discrimination - second.resampled_discrimination).std()
    return bool(lead > errors * error + 1e-12)
