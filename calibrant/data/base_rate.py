"""Rows from a down-sampled table are weighted, so that they stand for the population again."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.arrays import Floats, Ints
from calibrant.data.dataset import Dataset
from calibrant.data.target import Target
from calibrant.errors import InputError, listing
from calibrant.formatting import percent

BaseRate = float | dict[str, float]


def at_base_rate(dataset: Dataset, base_rate: BaseRate | None) -> Dataset:
    """Weight a table to the base rate. A test file, which may be sampled otherwise, goes apart."""
    if base_rate is None:
        return dataset
    target, outcomes = dataset.target, dataset.outcomes
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    first, test = np.split(np.arange(len(dataset)), [len(dataset) - dataset.test_rows])
    parts = [
        weights_at(base_rate, target, outcomes[rows], weights[rows])
        for rows in (first, test)
        if len(rows)
    ]
    note = describe_base_rate(base_rate, target, outcomes[first], weights[first])
    return replace(dataset, weights=np.concatenate(parts), notes=(*dataset.notes, note))


def weights_at(
    base_rate: BaseRate, target: Target, outcomes: Ints, weights: Floats | None
) -> Floats:
    """Weight each class so that it has its share of the population, and keep the total weight.

    This is right where rows were sampled by their class alone (Elkan 2001; King and Zeng 2001).
    """
    weights = np.ones(len(outcomes)) if weights is None else weights
    sampled = np.bincount(outcomes, weights, len(target.classes)) / weights.sum()
    return weights * _shares(base_rate, target)[outcomes] / sampled[outcomes]


def describe_base_rate(
    base_rate: BaseRate, target: Target, outcomes: Ints, weights: Floats | None
) -> str:
    """Tell the user what the weights change."""
    sampled, shares = np.bincount(outcomes, weights), _shares(base_rate, target)
    changes = [
        f"{label!r} from {percent(before)} to {percent(after)}"
        for label, before, after in zip(
            target.classes, sampled / sampled.sum(), shares, strict=True
        )
    ]
    shown = changes[1:] if len(changes) == 2 else changes
    return f"For data.base_rate, rows are weighted to take {', '.join(shown)}."


def _shares(base_rate: BaseRate, target: Target) -> Floats:
    """Give each class's share. One class may go unnamed, and has the rest."""
    classes = target.classes
    if not isinstance(base_rate, dict):
        if len(classes) > 2:
            raise InputError(f"data.base_rate needs a share for each of {listing(classes)}.")
        return np.array([1 - base_rate, base_rate])
    shares = pd.Series(base_rate).reindex(classes)
    if unknown := [name for name in base_rate if name not in classes]:
        raise InputError(
            f"data.base_rate names {listing(unknown)}, but the classes are {listing(classes)}."
        )
    if shares.isna().sum() == 1:
        shares = shares.fillna(1 - shares.sum())
    if not (shares > 0).all() or abs(shares.sum() - 1) > 0.01:
        raise InputError(f"data.base_rate needs shares of {listing(classes)} that add up to 1.")
    return (shares / shares.sum()).to_numpy()
