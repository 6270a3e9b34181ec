"""A category with many levels is encoded by each level's outcome rate (target encoding).

The method is that of Micci-Barreca (2001), with the shrinkage found by empirical Bayes.
"""

from dataclasses import replace

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.models.encoding import LOOKUP, Encoder

_FOLDS = 5
_SCALE = 4
"""Rates are in quarters of the outcome's standard deviation, so that they weigh like a feature."""


def encode_with_rates(
    encoder: Encoder, values: Floats, hits: Floats, weights: Floats | None, groups: Ints | None
) -> tuple[Encoder, Floats]:
    """Fill the encoder's lookups from ``(rows, outputs)`` hits, and give the rows' features.

    A row's own feature comes from other folds. With its own outcome in it, the model would trust
    the rate of a small level far too much.
    """
    features, lookups = encoder.transform(values), encoder.lookups.copy()
    weights = np.ones(len(values)) if weights is None else weights
    units = np.arange(len(values)) if groups is None else groups
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS
    for number, at in enumerate(np.flatnonzero(encoder.operations == LOOKUP)):
        start, count = int(encoder.a[at]), int(encoder.b[at])
        levels = np.nan_to_num(values[:, encoder.columns[at]], nan=count).clip(0, count).astype(int)
        outcomes = hits[:, number % hits.shape[1]]
        lookups[start : start + count] = _shrunk_rates(levels, count, outcomes, weights)[:count]
        for fold in np.unique(folds):
            rates = _shrunk_rates(levels, count, outcomes, weights * (folds != fold))
            features[folds == fold, at] = rates[levels[folds == fold]]
    return replace(encoder, lookups=lookups), features


def _shrunk_rates(levels: Ints, count: int, outcomes: Floats, weights: Floats) -> Floats:
    """Give each level's distance from the overall rate, and last a 0 for blanks and unknowns."""
    rate = weights @ outcomes / (weights.sum() or 1)
    within = rate * (1 - rate)
    sizes = np.bincount(levels, weights, count + 1)[:count]
    excess = np.bincount(levels, weights * (outcomes - rate), count + 1)[:count]
    if not (within > 0 and (seen := sizes > 0).any()):
        return np.zeros(count + 1)
    # The variance between levels is what their rates vary by, beyond what chance gives.
    between = max((excess[seen] ** 2 / sizes[seen] - within).sum() / sizes.sum(), 0)
    shrunk = excess * between / (sizes * between + within)
    return np.append(shrunk * _SCALE / np.sqrt(within), 0)
