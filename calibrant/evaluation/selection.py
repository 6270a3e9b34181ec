"""The rule that picks the winner.

The lowest calibration error is no rule, since a constant has it. So a proper score orders the
candidates, and calibration is a gate that may cost only noise: it decides among those that the best
score does not clearly beat. If none of them passes, the best score wins.

The best of many scores is partly luck, and most of all that of a candidate whose fit is unsteady.
So such a one must lead a steadier one by a part of the standard error of that lead.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import stdtrit

from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Candidate, Contender
from calibrant.evaluation.summary import Score

_OVER_THE_BLEND, _STEPS_OVER_A_CURVE = 0.5, 1.0


class Standing(NamedTuple):
    """What is known of a candidate before its score."""

    base: str
    handicaps: dict[str, float]
    """The standard errors by which it must lead each steadier candidate."""


@dataclass(frozen=True)
class Choice:
    """The candidates' order, best first."""

    ranked: list[str]
    tied: list[str]
    """The candidates that the winner does not clearly beat, and that pass the gate if it does."""
    score: Score


def standings_of(contenders: Iterable[Contender]) -> dict[str, Standing]:
    """Favour the plain blend over all else, and Platt's curve over the same model's steps."""
    candidates = [each for each in contenders if isinstance(each, Candidate)]
    blends = [each for each in candidates if each.kind == "blend" and each.method != "isotonic"]
    blend = min(blends, key=lambda each: each.complexity, default=None)
    curves = {each.base: each.name for each in candidates if each.method == "platt"}
    found = {each.name: {blend.name: _OVER_THE_BLEND} if blend else {} for each in candidates}
    for each in candidates:
        if each.method == "isotonic" and (curve := curves.get(each.base)):
            found[each.name][curve] = _STEPS_OVER_A_CURVE
    return {each.name: Standing(each.base, found[each.name]) for each in candidates}


def choose(
    assessments: Mapping[str, Assessment], standings: Mapping[str, Standing] | None = None
) -> Choice:
    """Rank assessments of the same rows, and find the ties by a paired bootstrap."""
    passing = [each for each in assessments.values() if each.passes] or assessments.values()
    # A rare outcome's Brier score hangs on the few rows of highest risk, and so rewards luck.
    by_log_loss = all(each.is_rare and "log_loss" in each.resampled for each in passing)
    score: Score = "log_loss" if by_log_loss else "brier"
    known = {name: Standing(name, {}) for name in assessments} | dict(standings or {})
    ranked = sorted(assessments, key=lambda name: assessments[name][score])

    def level_with_first(names: list[str]) -> list[str]:
        first = assessments[names[0]]
        return [name for name in names if not is_ahead(first, assessments[name], score=score)]

    def with_handicap(name: str) -> float:
        own = assessments[name]
        return own[score] + sum(
            errors * (own.resampled[score] - assessments[other].resampled[score]).std()
            for other, errors in known[name].handicaps.items()
            if score in assessments[other].resampled
        )

    near = level_with_first(ranked)
    sound = [name for name in near if assessments[name].passes]
    leader = min(sound, key=with_handicap, default=near[0])
    # Of one model's calibrators, one that is shown to be calibrated goes first.
    siblings = [name for name in sound if known[name].base == known[leader].base]
    proven = [name for name in siblings if assessments[name].verdict == "calibrated"]
    winner = min(proven, key=with_handicap, default=leader)
    _, *tied = level_with_first([winner, *(name for name in sound or near if name != winner)])
    return Choice([winner, *(name for name in ranked if name != winner)], tied, score)


def is_ahead(first: Assessment, second: Assessment, among: int = 1, score: Score = "brier") -> bool:
    """Say whether the first has the lower score at 95%, allowing for that many tries."""
    if score not in second.resampled:  # Its log loss is infinite.
        return True
    lead, margin = lead_of(first, second, among, score)
    return lead > margin


def lead_of(first: Assessment, second: Assessment, among: int, score: Score) -> tuple[float, float]:
    """Give how much lower the first's score is, and how much of that luck could explain."""
    error = (first.resampled[score] - second.resampled[score]).std()
    critical = stdtrit(first.degrees_of_freedom, 1 - 0.025 / among)
    return second[score] - first[score], float(critical * error + 1e-12)
