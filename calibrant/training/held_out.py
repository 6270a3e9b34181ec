"""Calibrators, blends and group terms are fitted to held-out scores, and judged across folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from calibrant.arrays import Flags, Floats, Ints
from calibrant.data.splits import Split
from calibrant.parallel import using_threads

Fitted = TypeVar("Fitted")


@dataclass(frozen=True, eq=False)
class CrossFit(Generic[Fitted]):
    """A step that was fitted to held-out scores, with its own results on them."""

    fitted: Fitted
    """The fit that ships."""
    held_out: Floats
    """Each row's result comes from a fit that did not see the row."""


def held_out_rows(split: Split) -> Ints:
    """List the rows behind a model's held-out scores: those of the folds, then the test set."""
    return np.concatenate([split.all_scored, split.test])


def cross_fit(
    fit: Callable[[Flags], Fitted],
    apply: Callable[[Fitted, Flags], Floats],
    split: Split,
    refit: bool,
) -> CrossFit[Fitted]:
    """Fit a step once a fold and once for the test rows, on rows that their base model saw too.

    So it obeys the split's rule, and in time sees only the past. Judged on the scores that it was
    fitted to, isotonic regression would always look best. ``fit`` and ``apply`` get a mask of
    `held_out_rows`. With ``refit``, what ships learns from the test rows too. A row's repeats all
    count to one fold, so that its outcome never reaches its own result.
    """
    rows, allowed = held_out_rows(split), [*split.folds, *split.warm_up, (split.train, split.test)]
    folds = np.append(split.fold_of(split.all_scored), np.full(len(split.test), len(allowed) - 1))
    early = (folds >= len(split.folds)) & (folds < len(allowed) - 1)

    def fitted_on(part: Flags) -> Fitted:
        # The warm-up's models saw few rows, so their scores only serve until there are others.
        return fit(part & ~early if (part & ~early).sum() >= (part & early).sum() / 2 else part)

    results = []
    with using_threads(1):
        for fold, (seen, _) in enumerate(allowed):
            fitted = fitted_on(np.isin(rows, seen))
            results.append(apply(fitted, folds == fold))
        ships = fitted_on(np.ones(len(rows), bool)) if refit and len(split.test) else fitted
    in_order = np.argsort(np.argsort(folds, kind="stable"))
    return CrossFit(ships, np.concatenate(results)[in_order])


def by_repeat(held_out: Floats, split: Split) -> tuple[list[Floats], Floats]:
    """Part results into an array a repeat, each in the order of `Split.scored`, and the test's."""
    repeats = len(split.repeats) + 1
    count = repeats * len(split.scored)
    places = np.argsort(np.argsort(split.scored))
    pairs = zip(
        np.split(split.all_scored[:count], repeats),
        np.split(held_out[:count], repeats),
        strict=True,
    )
    on_test = held_out[len(split.all_scored) :]
    return [results[np.argsort(rows)[places]] for rows, results in pairs], on_test
