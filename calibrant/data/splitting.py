"""This module decides which rows test, and which train and score in each fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Ints
from calibrant.config import SplitConfig
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted

Fold = tuple[Ints, Ints]
"""A fold is the rows that its model is fitted on, and those that it scores."""


@dataclass(frozen=True, eq=False)
class Split:
    """A split holds the positions of the training rows, the test rows and each fold's."""

    train: Ints
    test: Ints
    folds: tuple[Fold, ...]

    @property
    def scored(self) -> Ints:
        """Give the rows with an out-of-fold score, fold by fold. In time, the first have none."""
        return np.concatenate([rows for _, rows in self.folds])

    @property
    def fold_of_scored(self) -> Ints:
        """Give the fold of each scored row."""
        return np.repeat(np.arange(len(self.folds)), [len(rows) for _, rows in self.folds])


def split_rows(dataset: Dataset, config: SplitConfig, seed: int) -> Split:
    """Hold out the test rows, and divide the rest into folds."""
    rows = np.arange(len(dataset))
    if dataset.test_rows:
        train, test = rows[: -dataset.test_rows], rows[-dataset.test_rows :]
        _refuse_shared_groups(dataset, train, test)
    else:
        held_out = _deal(dataset, rows, [1 - config.test_size, config.test_size], seed) == 1
        train, test = rows[~held_out], rows[held_out]
    return checked_split(
        dataset, Split(train, test, make_folds(dataset, train, config.folds, seed))
    )


def make_folds(dataset: Dataset, rows: Ints, folds: int, seed: int) -> tuple[Fold, ...]:
    """Make folds that are stratified, keep groups whole and, in time, train on the past alone."""
    if dataset.times is None:
        part = _deal(dataset, rows, [1 / folds] * folds, seed)
        return tuple((rows[part != fold], rows[part == fold]) for fold in range(folds))
    part = _deal(dataset, rows, [1 / (folds + 1)] * (folds + 1), seed)
    return tuple((rows[part < fold], rows[part == fold]) for fold in range(1, folds + 1))


def _deal(dataset: Dataset, rows: Ints, shares: list[float], seed: int) -> Ints:
    """Line up the rows of each stratum, a group as one unit, and cut the line by ``shares``."""
    frame = pd.DataFrame({"outcome": dataset.outcomes[rows]})
    if dataset.times is not None:
        frame["place"], frame["stratum"] = dataset.times[rows], 0
    else:
        frame["place"] = np.random.default_rng(seed).permutation(len(rows))
        # A group counts towards its rarest class.
        frame["stratum"] = frame["outcome"].map(
            frame["outcome"].value_counts().rank(method="first")
        )
    if dataset.groups is not None:
        by_group = frame.groupby(dataset.groups[rows])
        frame["stratum"] = by_group["stratum"].transform("min")
        frame["place"] = by_group["place"].transform("first" if dataset.times is None else "min")
    line = frame.groupby("stratum")["place"]
    position = (line.rank() - 0.5) / line.transform("size")  # Tied rows share one position.
    return np.searchsorted(np.cumsum(shares)[:-1], position.to_numpy(), side="right")


def _refuse_shared_groups(dataset: Dataset, train: Ints, test: Ints) -> None:
    if dataset.groups is not None:
        shared = np.intersect1d(dataset.groups[train], dataset.groups[test])
        if len(shared):
            raise InputError(
                f"The test file shares {counted(len(shared), 'group')} with the training rows. "
                "Remove them from one of the two."
            )


def checked_split(dataset: Dataset, split: Split) -> Split:
    """Refuse folds that are empty, or that lack a class to train on."""
    units = "groups" if dataset.times is None else "times"
    classes = dataset.target.classes
    for number, (fitted, scored) in enumerate(split.folds, 1):
        if not len(scored) or not len(fitted):
            raise InputError(
                f"There are too few different {units} for {len(split.folds)} folds. "
                "Lower split.folds."
            )
        sizes = np.bincount(dataset.outcomes[fitted], minlength=len(classes))
        if not sizes.all():
            raise InputError(
                f"Class {classes[sizes.argmin()]!r} occurs in so few {units} that fold {number} "
                "cannot train on it. Lower split.folds, or merge the class with another."
            )
    return split
