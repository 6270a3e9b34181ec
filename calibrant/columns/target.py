"""The outcome column's classes, and which of them is positive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..config import Config, DataConfig
from ..errors import InputError, counted, listing, suggestion
from .cells import TRUTHS, Levels, distinct, name_key, tidy, truth_key, value_key
from .notation import Notation
from .numbers import is_number, parse_number

MAX_CLASSES = 50
NO_OUTCOME = -1
_MERGED = "other"


@dataclass(frozen=True)
class Target:
    """A target is the outcome column with its classes."""

    name: str
    classes: tuple[str, ...]
    """Of two classes, the second is the positive one."""
    labels: tuple[tuple[str, int], ...]
    """Each value of the column has its class, or `NO_OUTCOME` if that was dropped."""
    is_text: bool = False
    """If the source stored the outcomes as text, the class "1" is not the number 1."""

    @cached_property
    def _levels(self) -> Levels:
        return Levels(list(self.labels))

    def read(self, cells: pd.Series, notation: Notation) -> tuple[Ints, list[str]]:
        """Give each row's class or `NO_OUTCOME`, and the values that are no class and no blank."""
        codes, texts = distinct(cells)
        found = [self._levels.find(text) for text in texts]
        pairs = zip(texts, found, strict=True)
        unknown = [text for text, code in pairs if code is None and not notation.is_blank(text)]
        classes = np.array([NO_OUTCOME if code is None else code for code in found], int)
        return classes[codes], unknown


def find_target(cells: pd.Series, notation: Notation, options: DataConfig, fewest: int) -> Target:
    """Find the classes of a training column, in which each needs at least ``fewest`` rows."""
    name = str(cells.name)
    counts = _count_labels(cells, notation)
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"Column {name!r} has {len(counts):,} different values, over the limit of "
            f"{MAX_CLASSES} classes. Is it the outcome? Calibrant predicts classes, not amounts."
        )
    if options.positive:
        members = _positive_and_rest(name, counts, options.positive)
    else:
        members = _without_small_classes(counts, options.small_classes, fewest)
    if len(members) < 2:
        found = f"only one class, {listing(members)}" if members else "no outcomes"
        raise InputError(f"Column {name!r} has {found}. There must be at least two classes.")
    sizes = {label: sum(counts[value] for value in values) for label, values in members.items()}
    classes = list(members)
    if len(classes) == 2 and not options.positive:
        classes.sort(key=lambda label: (TRUTHS.get(value_key(label), 0.5), -sizes[label]))
    codes = {value: code for code, label in enumerate(classes) for value in members[label]}
    return Target(name, tuple(classes), tuple((v, codes.get(v, NO_OUTCOME)) for v in counts))


def _count_labels(cells: pd.Series, notation: Notation) -> dict[str, int]:
    """Count each value's rows under its commonest spelling, numbers in order and then words."""
    codes, texts = distinct(cells)
    keys = [value_key(text) for text in texts]
    # "none" is a class beside "mild" and "severe", and a blank beside "yes" and "no".
    worded = any(
        key and key != "none" and key not in TRUTHS and not is_number(key) for key in keys[:100]
    )
    kept = {key for key in keys if not notation.is_blank(key) or (key == "none" and worded)}
    truths = kept <= TRUTHS.keys()
    spellings: dict[str, Counter[str]] = {}
    for text, key, rows in zip(texts, keys, np.bincount(codes).tolist(), strict=True):
        if key in kept:
            label = key if is_number(key) else tidy(text)
            spellings.setdefault(truth_key(key) if truths else key, Counter())[label] += rows
    counts = {found.most_common(1)[0][0]: found.total() for found in spellings.values()}
    order = sorted(
        counts, key=lambda text: (np.nan_to_num(parse_number(text, "."), nan=np.inf), text)
    )
    return {label: counts[label] for label in order}


def _positive_and_rest(
    name: str, counts: dict[str, int], wanted: list[str]
) -> dict[str, list[str]]:
    labels = list(counts)
    levels = Levels([(label, code) for code, label in enumerate(labels)])
    codes = [levels.find(value) for value in wanted]
    if None in codes:
        absent = wanted[codes.index(None)]
        raise InputError(f"Column {name!r} has no value {absent!r}. {suggestion(absent, labels)}")
    positive = [label for code, label in enumerate(labels) if code in codes]
    rest = [label for label in labels if label not in positive]
    positive_name = " or ".join(positive)
    negative = {rest[0] if len(rest) == 1 else f"not {positive_name}": rest} if rest else {}
    return negative | {positive_name: positive}


def _without_small_classes(
    counts: dict[str, int], action: str, fewest: int
) -> dict[str, list[str]]:
    small = [label for label, rows in counts.items() if rows < fewest] if action != "refuse" else []
    members = {label: [label] for label in counts if label not in small}
    if small and action == "merge":
        members.setdefault(_MERGED, []).extend(small)
    return members


def check_class_sizes(target: Target, outcomes: Ints, fewest: int, config: Config) -> None:
    """Refuse a class that has fewer rows than the folds need."""
    sizes = np.bincount(outcomes, minlength=len(target.classes))
    if sizes.min() < fewest:
        label = target.classes[sizes.argmin()]
        choices = "drop" if config.data.small_classes == "merge" else "merge or drop"
        remedy = f"Set data.small_classes to {choices}" if len(sizes) > 2 else "Add rows"
        raise InputError(
            f"Class {label!r} has {counted(sizes.min(), 'row')}, "
            f"and {config.split.folds} folds need {fewest}. {remedy}, or use fewer folds."
        )


def probability_columns(columns: Sequence[str], target: Target) -> list[str]:
    """Find each class's column: the shortest that ends in its name, as ``p_VF`` also ends in F."""
    named = [
        [name for name in columns if name_key(name).endswith(name_key(label))]
        for label in target.classes
    ]
    if not all(named) or len(columns) != len(target.classes):
        raise InputError(
            f"Column {target.name!r} has the classes {listing(target.classes)}. Name the positive "
            "one, or give a probability for each class, in columns whose names end in the class's."
        )
    return [min(names, key=len) for names in named]
