"""Repeated cross-validation steadies the score that chooses the winner."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant.arrays import Floats
from calibrant.config import EvaluationConfig
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.bootstrap import Bootstrap
from calibrant.evaluation.scores import proper_scores


def with_repeats(
    first: Assessment, further: Sequence[Floats], config: EvaluationConfig, seed: int
) -> Assessment:
    """Average the proper scores over further ``(rows, classes)`` probabilities of the same rows.

    Scores are averaged, not probabilities, whose mean would be a better model than the one that
    ships. All else stays that of the first repeat, since the others add no rows.
    """
    if not further:
        return first
    rows = first.predictions
    repeats = [rows, *(replace(rows, probabilities=each) for each in further)]
    scores, resampled = proper_scores(repeats, Bootstrap.of(rows, config.resamples, seed))
    return replace(first, estimates=first.estimates | scores, resampled=resampled)
