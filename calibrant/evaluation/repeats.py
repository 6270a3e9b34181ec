"""Repeated cross-validation steadies the score that chooses the winner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrant.arrays import Floats
from calibrant.config import EvaluationConfig
from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.bootstrap import Bootstrap
from calibrant.evaluation.scores import squared_errors


def with_repeats(
    first: Assessment, further: Sequence[Floats], config: EvaluationConfig, seed: int
) -> Assessment:
    """Average the Brier score over further ``(rows, classes)`` probabilities of the same rows.

    Scores are averaged, not probabilities, whose mean would be a better model than the one that
    ships. All else stays that of the first repeat, since the others add no rows.
    """
    if not further:
        return first
    rows = first.predictions
    repeats = [rows, *(replace(rows, probabilities=each) for each in further)]
    errors = np.mean([squared_errors(each) for each in repeats], axis=0)
    bootstrap, headline = Bootstrap.of(rows, config.resamples, seed), rows.headline()
    resampled = bootstrap.means(errors, headline.weights)
    brier = bootstrap.positive(headline.mean(errors), resampled)
    return replace(first, estimates=first.estimates | {"brier": brier}, resampled_brier=resampled)
