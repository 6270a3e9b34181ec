"""How sure one prediction is: its interval, its set of classes, and its unusual cells."""

import warnings
from collections.abc import Iterator
from math import ceil

import numpy as np

from ..arrays import Flags, Floats
from ..columns.cells import cell_text
from ..columns.schema import Reading
from ..errors import InputError, counted
from ..formatting import joined
from ..models.model import CalibratedModel

_TAIL = 0.025
_FEWEST_REFITS = round(1 / _TAIL) - 1


def bootstrap_intervals(
    model: CalibratedModel, values: Floats, served: Floats
) -> tuple[Floats, Floats]:
    """Give the ``(rows, classes)`` ends of 95% percentile intervals, stretched past ``served``.

    The k-th lowest of n refits is taken as the quantile k / (n + 1), which a further refit is below
    just that often. The usual rule would give too narrow a range from a few dozen refits.

    A refit has fewer different rows than the model had, so calibration pulls it further towards the
    base rate, as it pulled the model from the truth. The percentiles thus hold that bias twice, and
    the end on the side of ``served`` moves out by twice its gap from the refits' median.
    """
    if not model.refits:
        raise InputError(
            f"{model.name} was stored without the bootstrap refits that an interval needs. "
            "A run makes them for its winner: train again with --set explain.bootstrap=40."
        )
    for caveat in interval_caveats(model):
        warnings.warn(caveat, stacklevel=1)
    own = model.scorer.scores(values)
    refitted = [
        each.calibrator.probabilities(each.scorer.scores(values) if each.scorer else own)
        for each in model.refits
    ]
    # On the arcsine scale, a step shrinks near 0 and 1, and both of those are finite.
    angles, own_angle = (np.arcsin(np.sqrt(np.clip(each, 0, 1))) for each in (refitted, served))
    low, median, high = np.quantile(angles, [_TAIL, 0.5, 1 - _TAIL], axis=0, method="weibull")
    shift = 2 * (own_angle - median)
    ends = np.array([low + np.minimum(shift, 0), high + np.maximum(shift, 0)])
    low, high = np.sin(ends.clip(0, np.pi / 2)) ** 2
    return np.minimum(low, served), np.maximum(high, served)


def interval_caveats(model: CalibratedModel) -> list[str]:
    """Give the ways in which a model's intervals are narrower than a reader would expect."""
    count, made, caveats = len(model.refits), model.provenance, []
    if count < _FEWEST_REFITS:
        caveats.append(
            f"The range of {count} refits is an interval of {(count - 1) / (count + 1):.0%}. "
            f"For 95%, set explain.bootstrap to {_FEWEST_REFITS} or more."
        )
    used = {made.base: made.base_settings} | {
        name: settings for name, settings in made.members.items() if made.shares.get(name)
    }
    if trained := [name for name, settings in used.items() if settings.came_trained]:
        caveats.append(
            f"{joined(trained)} came trained and cannot be refitted, so the interval leaves out "
            "the luck of that training."
        )
    return caveats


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


def unusual_cells(model: CalibratedModel, reading: Reading) -> list[list[str]]:
    """Write a sentence for each of a row's cells that is unlike any in training."""
    sentences: list[dict[str, str]] = [{} for _ in reading.values]
    for find in (_outside_range, _unknown, _new_blanks):
        for row, name, what in find(model, reading):
            sentences[row].setdefault(name, f"{name} is {what}.")
    return [list(by_column.values()) for by_column in sentences]


def has_unseen_cells(model: CalibratedModel, reading: Reading) -> bool:
    """Tell whether any cell is an unknown category, or a blank in a column that had none."""
    return bool(reading.unknown) or any(_new_blanks(model, reading))


def _outside_range(model: CalibratedModel, reading: Reading) -> Iterator[tuple[int, str, str]]:
    lowest, highest = model.ranges
    rows = "training rows" if model.background.ranges is not None else "rows stored with the model"
    outside = (reading.values < lowest) | (reading.values > highest)
    for row, position in zip(*np.nonzero(outside), strict=True):
        column, value = model.schema.columns[position], reading.values[row, position]
        if column.kind not in ("category", "text") and value not in column.infinities:
            low, high = map(column.text, model.ranges[:, position])
            limits = f"outside the range of the {rows} (about {low} to {high})"
            yield row, column.name, f"{column.text(value)}, {limits}"


def _unknown(model: CalibratedModel, reading: Reading) -> Iterator[tuple[int, str, str]]:
    for column, cells in reading.unknown.items():
        for label, cell in cells.items():
            what = f"{cell_text(cell)[:60]!r}, which the model does not know"
            yield reading.index.get_loc(label), column.name, what


def _new_blanks(model: CalibratedModel, reading: Reading) -> Iterator[tuple[int, str, str]]:
    if (complete := model.background.complete) is not None:
        for row, position in zip(*np.nonzero(np.isnan(reading.values) & complete), strict=True):
            yield row, model.schema.names[position], "missing, as it was in no training row"
