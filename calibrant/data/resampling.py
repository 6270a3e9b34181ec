"""This module draws bootstrap samples of a table's rows, and of its split."""

from dataclasses import replace

import numpy as np

from calibrant.arrays import Ints
from calibrant.data.dataset import Dataset
from calibrant.data.splitting import Split
from calibrant.errors import InputError

_ATTEMPTS = 1000


def bootstrap_counts(dataset: Dataset, needed: list[Ints], seed: list[int]) -> Ints:
    """Say how often each row is drawn, with replacement and in whole groups (Efron 1979).

    A draw is made again if it takes a class away from any of the ``needed`` sets of rows.
    """
    rng, outcomes = np.random.default_rng(seed), dataset.outcomes
    groups = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    distinct, groups = np.unique(groups, return_inverse=True)
    for _ in range(_ATTEMPTS):
        drawn = rng.integers(len(distinct), size=len(distinct))
        counts = np.bincount(drawn, minlength=len(distinct))[groups]
        if all(np.isin(outcomes[rows], outcomes[rows[counts[rows] > 0]]).all() for rows in needed):
            return counts
    raise InputError("A class has too few rows or groups to be in a bootstrap sample.")


def resampled_split(dataset: Dataset, split: Split, seed: list[int]) -> Split:
    """Repeat each row as often as it is drawn. Its copies stay in its fold, so nothing leaks."""
    counts = bootstrap_counts(dataset, [fitted for fitted, _ in split.folds], seed)

    def drawn(rows: Ints) -> Ints:
        return np.repeat(rows, counts[rows])

    folds = tuple((drawn(fitted), drawn(scored)) for fitted, scored in split.folds)
    return Split(drawn(split.train), drawn(split.test), folds)


def with_copies_grouped(dataset: Dataset) -> Dataset:
    """Make each row a group, so that a split inside a fit keeps the row's copies together."""
    return replace(dataset, groups=np.arange(len(dataset))) if dataset.groups is None else dataset
