"""Signs in the data that a result will look better than it is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints, modelled_classes, sample_rows
from calibrant.data.dataset import Dataset
from calibrant.data.kinds import MAX_LEVELS, looks_like_id
from calibrant.data.schema import Column
from calibrant.data.splitting import Split
from calibrant.errors import counted
from calibrant.evaluation.predictions import Forecast
from calibrant.evaluation.scores import Tally
from calibrant.models.calibrators import METHODS

_GIVEAWAY_AUC = 0.97
_DUPLICATE_SHARE = 0.01


def warn_of_data(dataset: Dataset, split: Split, calibrator: str) -> list[str]:
    """Warn of leaks, ids and copies, and of too few rows for the winner's ``calibrator``."""
    return [
        *_giveaways(dataset, split.train[sample_rows(len(split.train), 20_000)]),
        *_ids(dataset),
        *_duplicates(dataset, split),
        *_scarcity(dataset, split, calibrator),
    ]


def _giveaways(dataset: Dataset, rows: Ints) -> Iterator[str]:
    outputs = modelled_classes(len(dataset.target.classes))
    hits = (dataset.outcomes[rows, None] == outputs).astype(float)
    for position, column in enumerate(dataset.schema.columns):
        codes = _codes(column, dataset.values[rows, position])
        auc = np.mean([_held_out_auc(codes, each) for each in hits.T])
        if auc >= _GIVEAWAY_AUC:
            yield (
                f"Column {column.name!r} gives the outcome away: alone it has an AUC of {auc:.3f}. "
                "If it is known only after the outcome, drop it."
            )


def _codes(column: Column, values: Floats) -> Ints:
    filled = values[~np.isnan(values)]
    if column.is_discrete or not len(filled):
        return pd.factorize(values, use_na_sentinel=False)[0]
    cuts = np.unique(np.quantile(filled, np.linspace(0, 1, int(np.sqrt(len(filled))) + 1)))
    return np.searchsorted(cuts, values)


def _held_out_auc(codes: Ints, hits: Floats) -> float:
    """Give the AUC of each code's rate in half of the rows, as a forecast for the others."""
    size, learn, judge = codes.max() + 1, slice(0, None, 2), slice(1, None, 2)
    positives = np.bincount(codes[learn], hits[learn], size) + hits.mean()
    rates = positives / (np.bincount(codes[learn], minlength=size) + 1)
    return Tally.exact(
        Forecast(hits[judge], rates[codes[judge]], np.ones_like(hits[judge]))
    ).roc_auc()[0]


def _ids(dataset: Dataset) -> Iterator[str]:
    for position, column in enumerate(dataset.schema.columns):
        nearly_unique = len(column.levels) > max(20, 0.9 * min(len(dataset), MAX_LEVELS))
        suspect = looks_like_id(column.name) or nearly_unique
        if suspect and len(np.unique(dataset.values[:, position])) > 20:
            yield (
                f"Column {column.name!r} looks like an id but is used as a feature. "
                "Name it with --id, or with --group if its rows belong together, or drop it."
            )


def _duplicates(dataset: Dataset, split: Split) -> Iterator[str]:
    seen, unseen = (split.train, split.test) if len(split.test) else split.folds[-1]

    def count(values: Floats) -> int:
        hashes = pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False)
        return int(hashes.iloc[unseen].isin(hashes.iloc[seen]).sum())

    copies, allowed = count(dataset.values), _DUPLICATE_SHARE * len(unseen)
    if copies > allowed:  # Few columns with few values repeat by chance, as shuffling them shows.
        allowed += 2 * count(np.random.default_rng(0).permuted(dataset.values, axis=0))
    if copies > allowed:
        yield (
            f"{copies:,} of {len(unseen):,} held-out rows are duplicates of training rows in every "
            "feature. If they are copies of one case, scores are too good: "
            "remove them or use --group."
        )


def _scarcity(dataset: Dataset, split: Split, name: str) -> Iterator[str]:
    sizes = np.bincount(dataset.outcomes[split.scored], minlength=len(dataset.target.classes))
    rarest = dataset.target.classes[sizes.argmin()]
    if sizes.min() < METHODS[name].fewest_positives:
        yield (
            f"Class {rarest!r} has {counted(sizes.min(), 'row')} to calibrate on, too few "
            f"for {name}, which overfits below {METHODS[name].fewest_positives}. "
            "Prefer platt, or add rows."
        )
