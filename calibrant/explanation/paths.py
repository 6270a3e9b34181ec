"""A scorer's totals along paths from background rows to the row that is explained.

A path starts at a background row and takes over the explained row's columns one at a time, in a
given order. For ``orders`` of shape ``(background rows, paths, columns)``, `totals_along` gives
``(rows, background rows, paths, columns + 1, outputs)``, far faster than scoring every step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.explanation.kernel_paths import fill_kernel_totals
from calibrant.explanation.tree_paths import fill_tree_totals
from calibrant.models.scorers import Additive, Kernel, Scorer, Trees


def has_paths(scorer: Scorer) -> bool:
    return type(scorer) in _FILLERS


def totals_along(scorer: Scorer, rows: Floats, background: Floats, orders: Ints) -> Floats:
    assert isinstance(scorer, Additive | Kernel | Trees)
    totals = np.zeros((len(rows), *orders.shape[:2], orders.shape[2] + 1, len(scorer.bias)))
    _FILLERS[type(scorer)](scorer, rows, background, orders, totals)
    totals += scorer.bias
    return totals


def _fill_additive_totals(
    scorer: Additive, rows: Floats, background: Floats, orders: Ints, totals: Floats
) -> None:
    """Each step swaps one column's term."""

    def terms(values: Floats) -> Floats:
        features = scorer.encoder.transform(values).astype(float)[..., None]
        each = features * scorer.linear + features**2 * scorer.quadratic
        return np.add.reduceat(each, scorer.encoder.starts[:-1], axis=1)

    mine, theirs = terms(rows), terms(background)
    totals[..., 0, :] = theirs.sum(axis=1)[:, None]
    totals[..., 1:, :] = mine[:, orders] - theirs[np.arange(len(theirs))[:, None, None], orders]
    np.cumsum(totals, axis=-2, out=totals)


_FILLERS: dict[type[Scorer], Callable[[Any, Floats, Floats, Ints, Floats], None]] = {
    Additive: _fill_additive_totals,
    Kernel: fill_kernel_totals,
    Trees: fill_tree_totals,
}
"""Each writes the totals, without the bias, into an array of zeros."""
