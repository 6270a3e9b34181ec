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


MIN_CASES = 10
"""The default of ``data.min_cases``."""


def is_shared(codes: Ints, groups: Ints | None, min_cases: int, size: int = 0) -> Flags:
    """Flag each code, from 0 to at least ``size - 1``, that enough cases share for it to be stored.

    ``codes`` says which level, word or cluster each row has, and a group of rows is one case.
    """
    enough = np.bincount(codes, minlength=size) >= min_cases
    if groups is None or not len(codes):
        return enough
    pairs = np.unique(groups.astype(np.int64) * len(enough) + codes)
    cases = np.bincount(pairs % len(enough), minlength=len(enough))
    return enough & (cases >= fewest_groups(groups, min_cases))


def fewest_groups(groups: Ints, min_cases: int) -> int:
    """Give the groups that must share a value. Of a few, such as hospitals, half will do."""
    count = int(np.count_nonzero(np.bincount(groups)))
    return min(min_cases, count, max(2, count // 2))
