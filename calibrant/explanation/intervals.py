"""The range that a row's probability takes over a model's bootstrap refits."""

import warnings

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import InputError
from calibrant.formatting import joined
from calibrant.models.model import CalibratedModel

_TAIL = 0.025
_FEWEST_REFITS = round(1 / _TAIL) - 1


def bootstrap_intervals(
    model: CalibratedModel, values: Floats, served: Floats
) -> tuple[Floats, Floats]:
    """Give the ``(rows, classes)`` ends of 95% percentile intervals, stretched past ``served``.

    The k-th lowest of n refits is taken as the quantile k / (n + 1), which a further refit is below
    just that often. The usual rule would give too narrow a range from a few dozen refits.

    A refit has fewer different rows than the model had, so calibration pulls it further towards the
    base rate, as it pulled the model from the truth. The percentiles thus hold that bias twice, and
    the end on the side of ``served`` moves out by twice its gap from the refits' median.
    """
    if not model.refits:
        raise InputError(
            f"{model.name} was stored without the bootstrap refits that an interval needs. "
            "A run makes them for its winner: train again with --set explain.bootstrap=40."
        )
    for caveat in interval_caveats(model):
        warnings.warn(caveat, stacklevel=1)
    own = model.scorer.scores(values)
    refitted = [
        each.calibrator.probabilities(each.scorer.scores(values) if each.scorer else own)
        for each in model.refits
    ]
    # On the arcsine scale, a step shrinks near 0 and 1, and both of those are finite.
    angles, own_angle = (np.arcsin(np.sqrt(np.clip(each, 0, 1))) for each in (refitted, served))
    low, median, high = np.quantile(angles, [_TAIL, 0.5, 1 - _TAIL], axis=0, method="weibull")
    shift = 2 * (own_angle - median)
    ends = np.array([low + np.minimum(shift, 0), high + np.maximum(shift, 0)])
    low, high = np.sin(ends.clip(0, np.pi / 2)) ** 2
    return np.minimum(low, served), np.maximum(high, served)


def interval_caveats(model: CalibratedModel) -> list[str]:
    """Give the ways in which a model's intervals are narrower than a reader would expect."""
    count, made, caveats = len(model.refits), model.provenance, []
    if count < _FEWEST_REFITS:
        caveats.append(
            f"The range of {count} refits is an interval of {(count - 1) / (count + 1):.0%}. "
            f"For 95%, set explain.bootstrap to {_FEWEST_REFITS} or more."
        )
    used = {made.base: made.base_settings} | {
        name: settings for name, settings in made.members.items() if made.shares.get(name)
    }
    if trained := [name for name, settings in used.items() if settings.came_trained]:
        caveats.append(
            f"{joined(trained)} came trained and cannot be refitted, so the interval leaves out "
            "the luck of that training."
        )
    return caveats
