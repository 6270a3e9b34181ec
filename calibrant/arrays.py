"""Every layer shares these array types, and these conventions on rows and classes."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

Link = Literal["probability", "logit", "margin"]
"""What a scorer's totals are. A margin cannot be read as a probability."""

SUM_ROUNDING = 0.02
"""Logged probabilities may have been rounded, so a row's sum may miss 1 by this much."""


def sample_rows(rows: int, most: int, seed: int = 0) -> Ints:
    """Give the positions of a random sample, in random order, so that any prefix is one too."""
    return np.random.default_rng(seed).choice(rows, min(rows, most), replace=False)


def modelled_classes(classes: int) -> list[int]:
    """List the classes that get a score of their own. Of two, the second stands for both."""
    return [1] if classes == 2 else list(range(classes))


def complete(probabilities: Floats) -> Floats:
    """Turn ``(..., outputs)`` probabilities into ``(..., classes)`` ones that add up to 1."""
    if probabilities.shape[-1] == 1:
        return np.concatenate([1 - probabilities, probabilities], axis=-1)
    return probabilities / probabilities.sum(axis=-1, keepdims=True)
