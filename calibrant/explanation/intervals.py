"""The range that a row's probability takes over a model's bootstrap refits."""

import warnings

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel

_TAIL = 0.025
_FEWEST_REFITS = round(1 / _TAIL) - 1


def bootstrap_intervals(
    model: CalibratedModel, values: Floats, served: Floats
) -> tuple[Floats, Floats]:
    """Give the ``(rows, classes)`` ends of 95% percentile intervals, widened to hold ``served``.

    The k-th lowest of n refits is taken as the quantile k / (n + 1), which a further refit is below
    just that often. The usual rule would give too narrow a range from a few dozen refits.
    """
    if not (count := len(model.refits)):
        raise InputError(
            f"{model.name} was stored without the bootstrap refits that an interval needs. "
            "A run makes them for its winner: train again with --set explain.bootstrap=40."
        )
    if count < _FEWEST_REFITS:
        warnings.warn(
            f"The range of {count} refits is a {(count - 1) / (count + 1):.0%} interval. "
            f"For 95%, set explain.bootstrap to {_FEWEST_REFITS} or more.",
            stacklevel=1,
        )
    refitted = [each.calibrator.probabilities(each.scorer.scores(values)) for each in model.refits]
    low, high = np.quantile(refitted, [_TAIL, 1 - _TAIL], axis=0, method="weibull")
    return np.minimum(low, served), np.maximum(high, served)
