"""Which rows test, which train and score in each fold, and bootstrap samples of those.

The rule of every split: no fitted row's outcome was still open at a scored row's time, and no
scored row shares a group with a fitted row, unless it is an id and a whole horizon lies between.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints, sample_rows
from calibrant.config import SplitConfig
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, counted

Fold = tuple[Ints, Ints]
"""The rows that a fold's model is fitted on, and those that it scores."""

_PROBES = 500
_FIRST_SHARE = 1 / 6
"""With a horizon, the first fold is fitted on at least this share of the rows."""
_TURNS = 3
"""Where customers return, each period scores a third of them, by the past of the others."""


@dataclass(frozen=True, eq=False)
class Split:
    """The positions of the training rows, the test rows and each fold's."""

    train: Ints
    test: Ints
    folds: tuple[Fold, ...]
    repeats: tuple[tuple[Fold, ...], ...] = ()
    """Further sets of folds, each of which scores the same rows as the first."""
    warm_up: tuple[Fold, ...] = ()
    """Folds of the earliest rows, whose scores are never judged, but calibrate the first period."""
    between: Ints = field(default_factory=lambda: np.arange(0))
    """The rows that would leak into the test rows, and so only train a model of all rows."""

    @property
    def scored(self) -> Ints:
        """Give the rows with an out-of-fold score, fold by fold. In time, the first have none."""
        return np.concatenate([rows for _, rows in self.folds])

    @property
    def all_scored(self) -> Ints:
        """Give `scored`, the same for each further repeat, and then the rows of the warm-up."""
        sets = (self.folds, *self.repeats, self.warm_up)
        return np.concatenate([rows for folds in sets for _, rows in folds])

    @property
    def everything(self) -> Ints:
        """Give all rows, in order."""
        return np.sort(np.concatenate([self.train, self.between, self.test]))

    def fold_of(self, rows: Ints) -> Ints:
        """Give the fold that scores each of these rows in the first repeat or the warm-up."""
        folds = np.full(self.everything.max() + 1, -1)
        for number, (_, scored) in enumerate((*self.folds, *self.warm_up)):
            folds[scored] = number
        return folds[rows]

    @property
    def probes(self) -> Ints:
        """Give a few rows, from the test set if there is one, to compare the fold models on."""
        rows = self.test if len(self.test) else self.train
        return rows[sample_rows(len(rows), _PROBES)]


def split_rows(dataset: Dataset, config: SplitConfig, seed: int) -> Split:
    """Hold out the test rows, and divide the rest into folds."""
    rows, times = np.arange(len(dataset)), dataset.times
    if config.repeats > 1 and times is not None:
        raise InputError("Rows in time order have only one set of folds. Remove split.repeats.")
    test: Ints
    if dataset.test_rows:
        earlier, test = rows[: -dataset.test_rows], rows[-dataset.test_rows :]
        train = _apart_from_test_file(dataset, earlier, test)
    elif times is None:
        apart = held_out(dataset, rows, config.test_size, seed)
        train = earlier = rows[~apart]
        test = rows[apart]
    else:
        latest = periods_of(times, [1 - config.test_size, config.test_size]) == 1
        earlier = rows[~latest]
        train, test = _forward(dataset, earlier, rows[latest], gap_in(dataset, earlier), 0, seed)
    first, *more = (
        make_folds(dataset, train if times is None else earlier, config.folds, seed, at)
        for at in range(config.repeats)
    )
    between = np.setdiff1d(rows, np.append(train, test))
    return checked_split(dataset, Split(train, test, first, tuple(more), between=between))


def held_out(dataset: Dataset, rows: Ints, share: float, seed: int) -> Flags:
    """Mark a share of the rows: stratified whole groups or, in time with none, the latest."""
    if dataset.times is not None and dataset.groups is None:
        return periods_of(dataset.times[rows], [1 - share, share]) == 1
    return _deal(dataset, rows, [1 - share, share], seed) == 1


def make_folds(
    dataset: Dataset, rows: Ints, folds: int, seed: int, repeat: int = 0
) -> tuple[Fold, ...]:
    """Make folds that are stratified and keep groups whole or, in time, that run forward.

    In time there are fewer, where the rows have fewer different times.
    """
    if dataset.times is None:
        part = _deal(dataset, rows, [1 / folds] * folds, seed + (repeat << 32))
        return tuple((rows[part != fold], rows[part == fold]) for fold in range(folds))
    times, gap = dataset.times[rows], gap_in(dataset, rows)
    part = periods_of(times, [1 / (folds + 1)] * (folds + 1))
    part[part == part.min()] = -1
    if gap:
        first_end = min(times[part < 0].max(), np.quantile(times, _FIRST_SHARE, method="lower"))
        later = times >= first_end + gap
        part[~later], part[later] = -1, periods_of(times[later], [1 / folds] * folds)
    made = (
        _forward(dataset, rows, rows[part == period], gap, turn, seed)
        for turn, period in enumerate(np.unique(part[part >= 0]), 1)
    )
    return tuple(fold for fold in made if len(fold[0]) and len(fold[1]))


def gap_in(dataset: Dataset, rows: Ints) -> float:
    """Give the horizon, or 0 if it would leave under a tenth of these rows to be scored."""
    if dataset.times is None or not dataset.gap or not len(rows):
        return 0
    times = dataset.times[rows]
    later = times[times >= np.quantile(times, _FIRST_SHARE, method="lower") + dataset.gap]
    return dataset.gap if len(later) >= 0.1 * len(rows) and np.ptp(later) else 0


def periods_of(times: Floats, shares: list[float]) -> Ints:
    """Cut rows in order of time by ``shares``. Rows of one time stay together."""
    positions = (pd.Series(times).rank().to_numpy() - 0.5) / len(times)
    return np.searchsorted(np.cumsum(shares)[:-1], positions, side="right")


def _forward(dataset: Dataset, rows: Ints, period: Ints, gap: float, turn: int, seed: int) -> Fold:
    """Give those of the rows that may be fitted before a period, and its rows that they score."""
    times, groups = dataset.times, dataset.groups
    assert times is not None
    start = times[period].min(initial=np.inf)
    past = rows[(times[rows] < start) & (times[rows] + gap <= start)]
    if groups is None or (gap and dataset.groups_may_return) or not len(past):
        return past, period
    held = np.unique(groups[period])
    if np.isin(groups[past], held).mean() > 1 / _TURNS:
        turns = np.random.default_rng(seed).permutation(groups.max() + 1) % _TURNS
        held = held[(turns[held] == turn % _TURNS) | ~np.isin(held, groups[past])]
    return past[~np.isin(groups[past], held)], period[np.isin(groups[period], held)]


def _deal(dataset: Dataset, rows: Ints, shares: list[float], seed: int) -> Ints:
    """Line up the rows of each stratum, a group as one unit, and cut the line by ``shares``."""
    frame = pd.DataFrame({"outcome": dataset.outcomes[rows]})
    frame["place"] = np.random.default_rng(seed).permutation(len(rows))
    # A group counts towards its rarest class.
    frame["stratum"] = frame["outcome"].map(frame["outcome"].value_counts().rank(method="first"))
    if dataset.groups is not None:
        by_group = frame.groupby(dataset.groups[rows])
        frame["stratum"] = by_group["stratum"].transform("min")
        frame["place"] = by_group["place"].transform("first")
    line = frame.groupby("stratum")["place"]
    position = (line.rank() - 0.5) / line.transform("size")  # Tied rows share one position.
    return np.searchsorted(np.cumsum(shares)[:-1], position.to_numpy(), side="right")


def _apart_from_test_file(dataset: Dataset, rows: Ints, test: Ints) -> Ints:
    """Give the training rows that do not leak into a test file, if those are most of them."""
    times, groups = dataset.times, dataset.groups
    kept = rows
    if times is not None and dataset.gap:
        kept = rows[times[rows] + dataset.gap <= times[test].min()]
    if groups is not None and not (dataset.gap and dataset.groups_may_return):
        kept = kept[~np.isin(groups[kept], groups[test])]
    if len(kept) < len(rows) / 2:
        raise InputError(
            f"{counted(len(rows) - len(kept), 'training row')} of {len(rows):,} share a group with "
            "the test file, or had no outcome yet when it starts. Remove data.test_path or, if it "
            "holds the same customers later, set data.time and data.horizon."
        )
    return kept


def breaks_rule(dataset: Dataset, fold: Fold) -> bool:
    """Tell whether a fold that was made elsewhere breaks the rule of every split."""
    (fitted, scored), times, groups = fold, dataset.times, dataset.groups
    if times is not None and dataset.gap and len(fitted) and len(scored):
        if times[fitted].max() + dataset.gap > times[scored].min():
            return True
        if dataset.groups_may_return:
            return False
    return groups is not None and bool(np.isin(groups[scored], groups[fitted]).any())


def checked_split(dataset: Dataset, split: Split) -> Split:
    """Add a warm-up if the folds run forward, and refuse folds that are empty or lack a class."""
    units = "groups" if dataset.times is None else "times"
    if len(split.folds) < 2 or not all(len(rows) for fold in split.folds for rows in fold):
        remedy = "Lower split.folds" if dataset.times is None else "Remove data.time"
        raise InputError(f"There are too few different {units} for the folds. {remedy}.")
    if not np.isin(earliest := split.folds[0][0], split.scored).any():
        half = _deal(dataset, earliest, [0.5, 0.5], 0) == 1
        if len(np.unique(dataset.outcomes[earliest])) > min(
            len(np.unique(dataset.outcomes[earliest[side]])) for side in (half, ~half)
        ):  # One group holds all of a class.
            half = _deal(replace(dataset, groups=None), earliest, [0.5, 0.5], 0) == 1
        halves = earliest[half], earliest[~half]
        split = replace(split, warm_up=(halves, halves[::-1]))
    classes = dataset.target.classes
    for folds in (split.folds, *split.repeats, split.warm_up):
        for number, (fitted, _) in enumerate(folds, 1):
            sizes = np.bincount(dataset.outcomes[fitted], minlength=len(classes))
            if not sizes.all():
                raise InputError(
                    f"Class {classes[sizes.argmin()]!r} occurs in so few {units} that fold "
                    f"{1 if folds is split.warm_up else number} cannot train on it. "
                    "Lower split.folds, or merge the class with another."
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
    counts = bootstrap_counts(
        dataset, [fitted for fitted, _ in (*split.folds, *split.warm_up)], seed
    )

    def drawn(rows: Ints) -> Ints:
        return np.repeat(rows, counts[rows])

    folds, warm_up = (
        tuple((drawn(fitted), drawn(scored)) for fitted, scored in each)
        for each in (split.folds, split.warm_up)
    )
    return Split(drawn(split.train), drawn(split.test), folds, (), warm_up, drawn(split.between))


def with_copies_grouped(dataset: Dataset) -> Dataset:
    """Make each row a group, so that a split inside a fit keeps the row's copies together."""
    return replace(dataset, groups=np.arange(len(dataset))) if dataset.groups is None else dataset
