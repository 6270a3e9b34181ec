"""The classes of a trained model, paired with those of a table."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from calibrant.arrays import Floats, Ints
from calibrant.columns.cells import Levels, cell_text, distinct
from calibrant.columns.notation import Notation
from calibrant.columns.target import NO_OUTCOME, Target
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, listing
from calibrant.models.libraries import is_a

_STANDARD_ERRORS = 3


def labels_of(estimator: Any) -> list[Any]:
    """List an estimator's classes, which a bare booster only numbers."""
    if is_a(estimator, "lightgbm.Booster"):
        return list(range(max(2, estimator.num_model_per_iteration())))
    if is_a(estimator, "xgboost.Booster"):
        count = json.loads(estimator.save_config())["learner"]["learner_model_param"]["num_class"]
        return list(range(max(2, int(count))))
    return list(estimator.classes_)


def with_absent(cells: pd.Series, labels: Sequence[Any], notation: Notation) -> pd.Series:
    """Add a row for each of a model's classes that the outcomes lack, if it names all of theirs."""
    texts = list(map(cell_text, labels))
    known = Levels([(text, at) for at, text in enumerate(texts)])
    found = {known.find(text) for text in distinct(cells)[1] if not notation.is_blank(text)}
    absent = [text for at, text in enumerate(texts) if at not in found]
    if None in found or not absent:
        return cells
    return pd.concat([cells.astype(object), pd.Series(absent, name=cells.name)])


def class_named(label: Any, target: Target) -> int | None:
    """Find the class that has this name, or this among its values."""
    if (text := cell_text(label)) in target.classes:
        return target.classes.index(text)
    code = Levels(list(target.labels)).find(text)
    return None if code == NO_OUTCOME else code


def named_classes(labels: Sequence[Any], target: Target) -> Ints | None:
    """Find our class for each label by its name. Give None unless they cover all of ours."""
    found = [class_named(label, target) for label in labels]
    return np.array(found) if set(found) == set(range(len(target.classes))) else None


def numbered_classes(labels: Sequence[Any], target: Target) -> Ints | None:
    """Take classes 0, 1 and on as the libraries number them: 1 is positive, or else as sorted."""
    if list(labels) != list(range(len(labels))):
        return None
    if len(labels) == len(target.classes) == 2:
        return np.arange(2)
    codes = [code for _, code in target.labels]
    return np.array(codes) if len(codes) == len(labels) and NO_OUTCOME not in codes else None


def stored_classes(theirs: Target, ours: Target) -> Ints | None:
    """Find our class for each of a Calibrant model's, by the values that each is made of."""
    levels = Levels(list(ours.labels))
    found = [
        {levels.find(label) for label, its in theirs.labels if its == code} - {None}
        for code in range(len(theirs.classes))
    ]
    if any(len(codes) != 1 for codes in found):
        return None
    classes = np.array([codes.pop() for codes in found])
    return classes if set(classes) == set(range(len(ours.classes))) else None


def other_classes(origin: str, labels: Sequence[Any], target: Target, remedy: str) -> InputError:
    """Make the error for a model whose classes are not the table's."""
    return InputError(
        f"{origin} predicts {listing(labels)}, "
        f"but the classes of {target.name!r} are {listing(target.classes)}. {remedy}"
    )


def contradicted(scores: Floats, dataset: Dataset) -> bool:
    """Tell whether the ``(rows, outputs)`` scores clearly fit the classes in another order.

    Each class is assigned the output that ranks its rows highest, and that order is compared with
    ours by a paired t-test.
    """
    both = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
    ranks = pd.DataFrame(both).rank(pct=True)
    means = ranks.groupby(dataset.outcomes).mean()
    best = np.zeros(both.shape[1], int)
    best[means.index] = linear_sum_assignment(means, maximize=True)[1]
    rows, outcomes = np.arange(len(ranks)), dataset.outcomes
    gains = ranks.to_numpy()[rows, best[outcomes]] - ranks.to_numpy()[rows, outcomes]
    return bool(gains.mean() * np.sqrt(len(gains)) > _STANDARD_ERRORS * gains.std())
