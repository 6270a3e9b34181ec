"""What a fitted estimator records of the columns that it was fitted on."""

import re
from collections import Counter
from importlib import import_module
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.columns.cells import BLANK_WORDS, cell_text, distinct, is_text
from calibrant.errors import InputError, listing
from calibrant.models.libraries import booster_of, is_a, members_of, steps_of, takes_documents
from calibrant.own_models.conversion.catboost import model_of


class Categorical(NamedTuple):
    """The categories that an estimator knows in one column."""

    categories: tuple[Any, ...] = ()
    coded: bool = False
    """Whether it needs the dtype ``category``, with these categories in this order."""
    closed: bool = True
    """Whether it treats all other values alike."""
    hashed: bool = False
    """Whether it takes every cell as text and refuses a blank, as CatBoost does."""
    digits: bool = False
    """Whether those texts were made of numbers."""
    from_file: bool = False
    """Whether the cells are a file's text, in which pandas takes words such as None for blanks."""

    @property
    def is_numeric(self) -> bool:
        """Tell whether ``10``, ``10.0`` and ``010`` are one category."""
        return (
            self.digits
            if self.hashed
            else not any(isinstance(each, str) for each in self.categories)
        )


def column_names(estimator: Any) -> list[str] | None:
    """List the columns that an estimator needs, in its order, or None if it had an array."""
    first = steps_of(estimator)[0]
    if members := members_of(first):
        each = [column_names(member) or [] for member in members]
        return list(dict.fromkeys(chain(*sorted(each, key=len, reverse=True)))) or None
    if is_a(first, "lightgbm.Booster"):
        names = first.feature_name()
    elif is_a(first, "xgboost.Booster"):
        names = first.feature_names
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
    if takes_documents(estimator):
        return 1
    if is_a(first, "lightgbm.Booster"):
        return first.num_feature()
    if is_a(first, "xgboost.Booster"):
        return first.num_features()
    if booster_of(first) == "catboost":
        return len(first.feature_names_)
    return getattr(first, "n_features_in_", None)


def categorical_columns(
    estimator: Any, rows: pd.DataFrame, cells: pd.DataFrame, origin: str
) -> dict[int, Categorical]:
    """Say which columns an estimator takes as categories, by their positions.

    ``rows`` has its columns in the types that pandas gives them, and ``cells`` as they are written.
    """
    first, *later = steps_of(estimator)
    if members := members_of(first):
        found = chain(*(categorical_columns(each, rows, cells, origin).items() for each in members))
        pairs = sorted(found, key=lambda pair: (pair[1].coded, pair[1].hashed))
        return {at: each._replace(closed=False) for at, each in pairs}
    if booster_of(first) == "lightgbm":
        return _of_lightgbm(getattr(first, "booster_", first), rows, origin)
    if booster_of(first) == "xgboost":
        return _of_xgboost(getattr(first, "get_booster", lambda: first)(), rows, origin)
    if booster_of(first) == "catboost":
        return _of_catboost(first, rows, cells)
    known = _of_steps([first, *later], list(range(getattr(first, "n_features_in_", rows.shape[1]))))
    if is_a(first, "sklearn.ColumnTransformer") and hasattr(first, "feature_names_in_"):
        return {rows.columns.get_loc(first.feature_names_in_[at]): known[at] for at in known}
    return known


def _of_steps(steps: list[Any], positions: list[int]) -> dict[int, Categorical]:
    """Follow the columns through scikit-learn's steps to the encoders that list their levels."""
    if not steps or not positions:
        return {}
    step, *later = steps
    if is_a(step, "sklearn._BaseEncoder"):
        pairs = zip(positions, step.categories_, strict=False)
        return {at: Categorical(tuple(pd.Series(levels).dropna().tolist())) for at, levels in pairs}
    if is_a(step, "sklearn.SimpleImputer") and pd.isna(step.missing_values):
        return _of_steps(later, positions)
    if is_a(step, "sklearn.HistGradientBoostingClassifier") and step.is_categorical_ is not None:
        return _of_steps([step._preprocessor], positions)
    if not is_a(step, "sklearn.ColumnTransformer"):
        return {}
    branches = [
        (inner, [positions[at] for at in own]) for inner, own in _branches(step) if inner != "drop"
    ]
    found = [_of_steps(steps_of(inner), own) for inner, own in branches]
    uses = Counter(at for _, own in branches for at in own)
    return {
        at: each._replace(closed=each.closed and uses[at] == 1)
        for part in found
        for at, each in part.items()
    }


def _branches(transformer: Any) -> list[tuple[Any, list[int]]]:
    """Pair each step of a ColumnTransformer with the positions of its columns."""
    indices = transformer._transformer_to_input_indices
    return [(step, list(indices[name])) for name, step, _ in transformer.transformers_]


def _of_lightgbm(booster: Any, rows: pd.DataFrame, origin: str) -> dict[int, Categorical]:
    """LightGBM lists the levels of each ``category`` column in order, but not whose they are.

    They go to the columns that suit them best together, by aligning the two sequences.
    """
    text = booster.model_to_string(num_iteration=1)
    (ranges,) = (line.split() for line in re.findall(r"\nfeature_infos=(.*)", text))
    found = {
        at: Categorical(tuple(sorted(int(code) for code in seen.split(":") if int(code) >= 0)))
        for at, seen in enumerate(ranges)
        if _is_categorical(seen)
    }
    if not (lists := booster.pandas_categorical):
        return found
    end = len(ranges)
    suits = [_suits(rows.iloc[:, at], seen, lists) for at, seen in enumerate(ranges)]
    totals, before = [], np.zeros(end)
    for categories, suit in zip(lists, np.transpose(suits), strict=True):
        totals.append(before + suit)
        if totals[-1].max() == -np.inf:
            raise InputError(
                f"{origin} was trained on a category with the values {listing(categories)}, "
                "and none of its columns has those here."
            )
        before = np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1])
    for categories, total in zip(lists[::-1], totals[::-1], strict=True):
        end = int(total[:end].argmax())
        found[end] = Categorical(tuple(categories), coded=True)
    return found


def _is_categorical(seen: str) -> bool:
    """Tell this from what LightGBM has seen of a column: codes, ``[low:high]`` or ``none``."""
    return seen != "none" and not seen.startswith("[")


def _suits(cells: pd.Series, seen: str, lists: list[list[Any]]) -> Floats:
    """Score how well each list of categories suits a column, or give -inf where it cannot."""
    values = set(distinct(cells.dropna())[1])
    shared = np.array([len(values & set(map(cell_text, each))) for each in lists])
    shared = shared / len(values) if values else shared + 0.5
    signs = (cells.dtype == "category" or is_text(cells)) + _is_categorical(seen)
    codes = np.array([0] if seen == "none" else seen.strip("[]").split(":"), float)
    possible = (codes.max() < np.array(list(map(len, lists)))) & (codes % 1 == 0).all()
    return np.where(possible & (shared + signs >= 0.5), shared + signs, -np.inf)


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


_FILLERS = ["", "NA", *(case(word) for word in sorted(BLANK_WORDS) for case in (str, str.title))]
_MULTIPLIER, _NO_HASH = 0x4906BA494954CB65, 2**64 - 1


def _of_catboost(estimator: Any, rows: pd.DataFrame, cells: pd.DataFrame) -> dict[int, Categorical]:
    """CatBoost keeps only hashes of its categories, so each spelling that it may have had is tried.

    A column's list is closed if these account for all of its hashes.
    """
    tries = {}
    for at in estimator.get_cat_feature_indices():
        written, parsed = (distinct(each.iloc[:, at])[1] for each in (cells, rows))
        tries[at] = [*written, *parsed, *(f" {text}" for text in written), *_FILLERS]
    if not tries:
        return {}
    count, texts = max(map(len, tries.values())), estimator.get_text_feature_indices()
    table = np.zeros((count, rows.shape[1]), object)
    for at, own in (dict.fromkeys(texts, ("",)) | tries).items():
        table[:, at] = np.resize(np.array(own, object), count)
    pool = import_module("catboost").Pool(table, cat_features=[*tries], text_features=texts)
    model, found = model_of(estimator, pool), {}
    hashes = {
        each["value"]: _as_key(each["hash"]) for each in model["features_info"]["cat_features_hash"]
    }
    for feature in model["features_info"]["categorical_features"]:
        at, keys = feature["flat_feature_index"], _keys_of(feature, model)
        parsed = distinct(rows.iloc[:, at].dropna())[1]
        known = [text for text in tries[at] if hashes[text] in keys] if keys else [*parsed, "nan"]
        digits = rows.dtypes.iloc[at].kind in "iuf" and not any(
            _is_respelled(text) for text in known
        )
        closed = bool(keys) and keys <= {hashes[text] for text in known}
        found[at] = Categorical(tuple(dict.fromkeys(known)), False, closed, True, digits)
    return found


def _is_respelled(text: str) -> bool:
    """Tell whether a text would change by being read as a number, as ``01234`` would."""
    return cell_text(pd.to_numeric(text, errors="coerce")) not in ("", text)


def _as_key(hashed: int) -> int:
    """Give the key of a category's hash in CatBoost's tables of statistics."""
    signed = (hashed + 2**31) % 2**32 - 2**31
    return _MULTIPLIER**2 * signed % 2**64


def _keys_of(feature: dict[str, Any], model: dict[str, Any]) -> set[int]:
    """Give the keys of those categories of a column that the model has splits or statistics for."""
    keys = set(map(_as_key, feature.get("values", [])))
    for statistic in model["features_info"].get("ctrs", []):
        if [each.get("cat_feature_index") for each in statistic["elements"]] == [
            feature["feature_index"]
        ]:
            table = model["ctr_data"][statistic["identifier"]]
            keys |= set(map(int, table["hash_map"][:: table["hash_stride"]]))
    return keys - {_NO_HASH}
