"""What a model holds of the people that it was trained on, and how an older one sheds its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arrays import MIN_CASES, Ints, complete, modelled_classes
from ..errors import counted
from .made_up import Cases, made_up_rows, made_up_scores, ranges_of
from .model import Background, CalibratedModel, HeldOut, Reference
from .scorers import Kernel, Scorer, Trees

MADE_UP = "Its rows for explanations and monitoring are made up, and no training row is among them."
NO_ANONYMITY = "Any model tells something of its training table, so this is not anonymity."


def holdings(model: CalibratedModel) -> list[str]:
    """Say what the model's scoring holds of single cases. An export holds just that."""
    made, scorers = model.provenance, list(_scorers_in(model.scorer))
    found = []
    if made.min_cases is None:
        levels = sum(len(each.levels) for each in model.schema.columns if each.kind == "category")
        found.append(
            f"It was trained by an earlier release, so it names {counted(levels, 'category level')}"
            ", however rare, and its medians and knots can be single rows' values."
        )
    else:
        found.append(
            f"Each category or word that it learned is shared by at least "
            f"{counted(made.min_cases, 'row')}{_of_groups(made.min_groups)}, and no extreme value "
            "is stored as it is."
        )
    if made.rare_levels:
        found.append(
            f"For your own model, it also names {counted(made.rare_levels, 'rarer level')}."
        )
    if any(each.came_trained for each in (made.base_settings, *made.members.values())) or any(
        hasattr(each, "estimator") for each in scorers
    ):
        found.append("A model that is not one of the built-in kinds may hold anything that it saw.")
    if rows := training_rows_in(model.scorer):
        found.append(
            f"It holds {counted(rows, 'training row')} as an SVM's support vectors, whose cells "
            "can be read back. Share it only with those who may see the data."
        )
    leaves = [each.sizes[each.features < 0] for each in scorers if isinstance(each, Trees)]
    fewest = made.min_cases or MIN_CASES
    if small := sum(int((each < fewest).sum()) for each in leaves):
        found.append(
            f"Its trees have {small:,} of {sum(map(len, leaves)):,} leaves with fewer than "
            f"{fewest} rows, whose outcomes and rough values can be read from the splits."
        )
    return [*found, NO_ANONYMITY]


def _of_groups(groups: int | None) -> str:
    return "" if groups is None else f" of {counted(groups, 'group')}"


def training_rows_in(scorer: Scorer) -> int:
    """Count the real rows that a scorer and its members hold as support vectors."""
    kernels = [each for each in _scorers_in(scorer) if isinstance(each, Kernel)]
    return sum(len(each.vectors) for each in kernels if each.sizes is None)


def _scorers_in(scorer: Scorer) -> Iterator[Scorer]:
    yield scorer
    for member in getattr(scorer, "members", ()):
        yield from _scorers_in(member)


def with_made_up_scores(real: Reference, cases: Cases) -> Reference:
    """Make up a reference's probabilities and outcomes."""
    modelled = real.probabilities[:, modelled_classes(real.probabilities.shape[1])]
    scores, outcomes = made_up_scores(modelled, real.outcomes, cases)
    if scores.shape[1] > 1:  # A tree's row may have drawn a 0 for every class.
        scores[~scores.any(axis=1)] = 1
    return replace(real, outcomes=outcomes, probabilities=complete(scores))


def without_real_rows(model: CalibratedModel) -> CalibratedModel:
    """Put made-up rows in place of those of a model of format 1 or 2. It scores as before."""
    schema, old, real, held_out = model.schema, model.background, model.reference, model.held_out

    def cases(rows: int, groups: Ints | None = None) -> Cases:
        """Without the rows' own groups, take as many rows as ten groups have."""
        size = 1 if groups is not None else model.provenance.group_size or 1
        return Cases.of(np.arange(rows), groups, round(MIN_CASES * size))

    sample = made_up_rows(schema, old.sample, cases(len(old.sample)))
    count, stored = len(old.values), np.vstack([old.sample, real.values, model.ranges])
    background = Background(
        sample,
        sample[:count],
        np.full(count, 1 / count),
        ranges_of(schema, stored, cases(len(stored))),
        old.complete,
    )
    theirs = cases(len(real.values), real.groups)
    like = replace(real, values=made_up_rows(schema, real.values, theirs))
    reference = with_made_up_scores(like, theirs)
    if held_out:
        size = len(held_out.scores)
        held_out = HeldOut(*made_up_scores(held_out.scores, held_out.outcomes, cases(size)))
    return replace(
        model, background=background, reference=reference, held_out=held_out, has_real_rows=False
    )
