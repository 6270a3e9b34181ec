"""Which rows test, which train and score in each fold, and bootstrap samples of those."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Ints, sample_rows
from calibrant.config import SplitConfig
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted

Fold = tuple[Ints, Ints]
"""A fold is the rows that its model is fitted on, and those that it scores."""

_PROBES = 500


@dataclass(frozen=True, eq=False)
class Split:
    """A split holds the positions of the training rows, the test rows and each fold's."""

    train: Ints
    test: Ints
    folds: tuple[Fold, ...]
    repeats: tuple[tuple[Fold, ...], ...] = ()
    """These are further sets of folds, each of which scores the same rows as the first."""

    @property
    def scored(self) -> Ints:
        """Give the rows with an out-of-fold score, fold by fold. In time, the first have none."""
        return np.concatenate([rows for _, rows in self.folds])

    @property
    def all_scored(self) -> Ints:
        """Give `scored`, and after it the same for each further repeat."""
        return np.concatenate([rows for folds in (self.folds, *self.repeats) for _, rows in folds])

    def fold_of(self, rows: Ints) -> Ints:
        """Give the fold that scores each of these rows in the first repeat."""
        folds = np.full(self.train.max() + 1, -1)
        for number, (_, scored) in enumerate(self.folds):
            folds[scored] = number
        return folds[rows]

    @property
    def probes(self) -> Ints:
        """Give a few rows, from the test set if there is one, to compare the fold models on."""
        rows = self.test if len(self.test) else self.train
        return rows[sample_rows(len(rows), _PROBES)]


def split_rows(dataset: Dataset, config: SplitConfig, seed: int) -> Split:
    """Hold out the test rows, and divide the rest into folds."""
    rows = np.arange(len(dataset))
    if dataset.test_rows:
        train, test = rows[: -dataset.test_rows], rows[-dataset.test_rows :]
        _refuse_shared_groups(dataset, train, test)
    else:
        apart = held_out(dataset, rows, config.test_size, seed)
        train, test = rows[~apart], rows[apart]
    if config.repeats > 1 and dataset.times is not None:
        raise InputError("Rows in time order have only one set of folds. Remove split.repeats.")
    first, *more = (
        make_folds(dataset, train, config.folds, seed, at) for at in range(config.repeats)
    )
    return checked_split(dataset, Split(train, test, first, tuple(more)))


def held_out(dataset: Dataset, rows: Ints, share: float, seed: int) -> Flags:
    """Mark a share of the rows: stratified, in whole groups and, in time, the latest."""
    return _deal(dataset, rows, [1 - share, share], seed) == 1


def make_folds(
    dataset: Dataset, rows: Ints, folds: int, seed: int, repeat: int = 0
) -> tuple[Fold, ...]:
    """Make folds that are stratified, keep groups whole and, in time, train on the past alone."""
    if dataset.times is None:
        part = _deal(dataset, rows, [1 / folds] * folds, seed + (repeat << 32))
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
    numbered = (each for folds in (split.folds, *split.repeats) for each in enumerate(folds, 1))
    for number, (fitted, scored) in numbered:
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
