"""Sets of classes that hold the truth as often as was asked, for each class separately."""

import warnings
from math import ceil

import numpy as np

from calibrant.arrays import Flags, Floats
from calibrant.errors import counted
from calibrant.models.model import CalibratedModel


def prediction_sets(model: CalibratedModel, values: Floats, coverage: float) -> Flags:
    """Say which ``(rows, classes)`` are in each row's set, by Mondrian conformal prediction.

    A class is in the set unless the row gives it a lower probability than all but ``1 - coverage``
    of the class's own held-out rows did. Its coverage is then at least ``coverage``, however rare
    it is, and at most ``1 / (rows + 1)`` more. Vovk, ACML 2012.
    """
    if model.held_out:
        outcomes, held_out = model.held_out.outcomes, model.untied(model.held_out.scores)
    else:
        outcomes, held_out = model.reference.outcomes, model.reference.probabilities
    limits = [
        _limit(held_out[outcomes == at, at], coverage, label)
        for at, label in enumerate(model.target.classes)
    ]
    return model.untied(model.scorer.scores(values)) >= limits


def _limit(probabilities: Floats, coverage: float, label: str) -> float:
    """Give the lowest probability at which a class is in the set, from its own rows' ones."""
    rank = int(round((len(probabilities) + 1) * (1 - coverage), 9))
    if rank:
        return float(np.partition(probabilities, rank - 1)[rank - 1])
    warnings.warn(
        f"Class {label!r} is in every set: it has {counted(len(probabilities), 'held-out row')}, "
        f"and a coverage of {coverage:g} needs {ceil(round(coverage / (1 - coverage), 9)):,}.",
        stacklevel=1,
    )
    return -np.inf
