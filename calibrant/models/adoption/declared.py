"""This module reads what a fitted estimator records of the columns that it was fitted on."""

import re
from typing import Any, NamedTuple

import pandas as pd

from calibrant.data.cells import Levels, cell_text, is_text
from calibrant.errors import InputError, listing
from calibrant.models.libraries import booster_of, is_a, steps_of


class Categorical(NamedTuple):
    """An estimator takes a column as these categories. CatBoost keeps only their hashes."""

    categories: tuple[Any, ...] = ()
    coded: bool = False
    """Whether it needs the dtype ``category``, with these categories in this order."""


def column_names(estimator: Any) -> list[str] | None:
    """List the columns that an estimator needs, in its order, or None if it had an array."""
    first = steps_of(estimator)[0]
    if is_a(first, "lightgbm.Booster"):
        names = first.feature_name()
    elif booster_of(first) == "catboost":
        names = first.feature_names_
    else:
        names = getattr(first, "feature_names_in_", getattr(estimator, "feature_names_in_", None))
    if names is None or (booster_of(first) and _numbered(names)):
        return None
    if is_a(first, "sklearn.ColumnTransformer"):
        used = {at for step, positions in _branches(first) if step != "drop" for at in positions}
        return [str(name) for at, name in enumerate(names) if at in used]
    return list(map(str, names))


def _numbered(names: list[str]) -> bool:
    return all(str(name) in (f"{at}", f"f{at}", f"Column_{at}") for at, name in enumerate(names))


def column_count(estimator: Any) -> int | None:
    """Count the columns that an estimator without names takes, if it says."""
    first = steps_of(estimator)[0]
    if is_a(first, "lightgbm.Booster"):
        return first.num_feature()
    if booster_of(first) == "catboost":
        return len(first.feature_names_)
    return getattr(first, "n_features_in_", None)


def categorical_columns(estimator: Any, rows: pd.DataFrame, origin: str) -> dict[int, Categorical]:
    """Say which of the ``rows``' columns an estimator takes as categories, by their positions."""
    first, *later = steps_of(estimator)
    if booster_of(first) == "lightgbm":
        return _of_lightgbm(getattr(first, "booster_", first), rows, origin)
    if booster_of(first) == "xgboost":
        return _of_xgboost(first.get_booster(), rows, origin)
    if booster_of(first) == "catboost":
        return {at: Categorical(coded=True) for at in first.get_cat_feature_indices()}
    found = _of_steps([first, *later], list(range(getattr(first, "n_features_in_", rows.shape[1]))))
    if is_a(first, "sklearn.ColumnTransformer") and hasattr(first, "feature_names_in_"):
        return {rows.columns.get_loc(first.feature_names_in_[at]): found[at] for at in found}
    return found


def _of_steps(steps: list[Any], positions: list[int]) -> dict[int, Categorical]:
    """Follow the columns through scikit-learn's steps to the encoders that list their levels."""
    if not steps or not positions:
        return {}
    step, *later = steps
    if is_a(step, "sklearn._BaseEncoder"):
        pairs = zip(positions, step.categories_, strict=False)
        return {at: Categorical(tuple(pd.Series(levels).dropna().tolist())) for at, levels in pairs}
    if is_a(step, "sklearn.SimpleImputer"):
        return _of_steps(later, positions)
    if is_a(step, "sklearn.HistGradientBoostingClassifier") and step.is_categorical_ is not None:
        return _of_steps([step._preprocessor], positions)
    if not is_a(step, "sklearn.ColumnTransformer"):
        return {}
    return {
        at: found
        for inner, own in _branches(step)
        if inner != "drop"
        for at, found in _of_steps(steps_of(inner), [positions[at] for at in own]).items()
    }


def _branches(transformer: Any) -> list[tuple[Any, list[int]]]:
    """Pair each step of a ColumnTransformer with the positions of its columns."""
    indices = transformer._transformer_to_input_indices
    return [(step, list(indices[name])) for name, step, _ in transformer.transformers_]


def _of_lightgbm(booster: Any, rows: pd.DataFrame, origin: str) -> dict[int, Categorical]:
    """LightGBM lists the levels of each ``category`` column in order, but not whose they are."""
    text = booster.model_to_string(num_iteration=1)
    (ranges,) = (line.split() for line in re.findall(r"\nfeature_infos=(.*)", text))
    waiting, found = list(booster.pandas_categorical or []), {}
    worded = [cells.dtype == "category" or is_text(cells) for _, cells in rows.items()]
    for at, (_, cells) in enumerate(rows.items()):
        spare = len(waiting) > sum(worded[at:])
        if waiting and (worded[at] or (spare and _may_be_coded(cells, waiting[0], ranges[at]))):
            found[at] = Categorical(tuple(waiting.pop(0)), coded=True)
        elif ranges[at] != "none" and not ranges[at].startswith("["):
            codes = sorted(map(int, ranges[at].split(":")))
            found[at] = Categorical(tuple(code for code in codes if code >= 0))
    if waiting:
        raise InputError(
            f"{origin} was trained on a category with the values {listing(waiting[0])}, "
            "and none of its columns has those here."
        )
    return found


def _may_be_coded(cells: pd.Series, categories: list[Any], seen: str) -> bool:
    """Tell whether numbers are these categories, whose codes are then what LightGBM has seen."""
    if seen != "none" and max(map(float, seen.strip("[]").split(":"))) >= len(categories):
        return False
    levels = Levels([(cell_text(each), 0) for each in categories])
    known = [levels.find(cell_text(cell)) is not None for cell in cells.dropna().unique()]
    return not known or 2 * sum(known) >= len(known)


def _of_xgboost(booster: Any, rows: pd.DataFrame, origin: str) -> dict[int, Categorical]:
    """XGBoost records its categories from version 3.1. Before, only the rows' dtype can tell."""
    positions = [at for at, kind in enumerate(booster.feature_types or []) if kind == "c"]
    recorded: list[Any] = []
    found = {}
    if positions and hasattr(booster, "get_categories"):
        stored = booster.get_categories(export_to_arrow=True)
        recorded = [] if stored.empty() else stored.to_arrow()
    for at in positions:
        if recorded:
            found[at] = Categorical(tuple(recorded[at][1].to_pylist()), coded=True)
        elif (cells := rows.iloc[:, at]).dtype == "category":
            found[at] = Categorical(tuple(cells.cat.categories.tolist()), coded=True)
        else:
            raise InputError(
                f"{origin} does not record the categories of {cells.name!r}. Pass a frame in "
                "which the column has its dtype from training, or train with XGBoost 3.1 or later."
            )
    return found
