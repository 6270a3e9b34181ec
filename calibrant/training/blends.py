"""A blend's weights are fitted to its members' held-out scores (stacking; Wolpert 1992)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrant.arrays import Flags, Floats
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.models.logistic import FAINT, as_rows, fit_penalised, smoothing_for
from calibrant.models.scorers import Blend
from calibrant.models.scorers.blend import as_logits
from calibrant.training.fits import BaseFit
from calibrant.training.held_out import cross_fit, held_out_rows
from calibrant.training.plans import Plan

PULL_TO_EQUAL = 10.0
"""The penalty on a weight's squared distance from equal shares, beside the summed log loss."""
SMALLEST_SHARE = 0.02
"""A member with less of the weight is dropped, since it would only slow the model down."""


def fit_blend(
    plan: Plan, members: Sequence[BaseFit], dataset: Dataset, split: Split, refit: bool
) -> BaseFit:
    """Blend fitted models. The weights are cross-fitted, so the held-out scores stay honest."""
    rows = held_out_rows(split)
    hits, weights = as_rows(*dataset.labels_of(rows))
    smoothing = smoothing_for(*as_rows(*dataset.labels_of(split.scored)))
    logits = np.stack([as_logits(m.held_out, m.scorer.link, smoothing) for m in members], axis=-1)

    def weigh(part: Flags) -> tuple[Floats, Floats, Floats]:
        return _weigh(logits[part], hits[part], weights[part])

    def totals(fitted: tuple[Floats, Floats, Floats], part: Flags) -> Floats:
        return logits[part] @ (fitted[0] * fitted[1]) + fitted[2]

    found = cross_fit(weigh, totals, split, refit)
    slopes, shares, bias = found.fitted
    used = np.flatnonzero(shares).tolist() or [0]
    kept = [members[at] for at in used]
    scorer = Blend("logit", tuple(m.scorer for m in kept), (slopes * shares)[used], bias, smoothing)
    named = {
        m.plan.name: float(share)
        for m, share in zip(members, shares / (shares.sum() or 1), strict=True)
    }
    return BaseFit(
        replace(plan, members=tuple(named)),
        scorer,
        {f"weight of {name}": f"{share:.3f}" for name, share in named.items()},
        scorer.linked(found.held_out),
        scorer.linked(scorer.totals_of_scores(m.fold_scores for m in kept)),
        named,
    )


def _weigh(logits: Floats, hits: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Give each member's slope and weight, and the bias, for ``(rows, outputs, members)`` logits.

    The slope calibrates a member by itself, which puts all on one scale and makes equal weights a
    sensible prior. Without that prior, the weights of members that agree would be mostly noise.
    """
    centres = logits.mean(axis=0)
    centred, ones = logits - centres, np.ones((len(hits), 1))
    slopes = np.concatenate(
        [
            fit_penalised(hits, weights, ones, FAINT, centred[..., [at]], pull=FAINT)[0]
            for at in range(logits.shape[2])
        ]
    )
    shares, kept = np.zeros(len(slopes)), np.flatnonzero(slopes > 1e-9)
    while True:
        scaled, equal = centred[..., kept] * slopes[kept], 1 / max(len(kept), 1)
        found, bias = fit_penalised(hits, weights, ones, FAINT, scaled, equal, PULL_TO_EQUAL)
        if not (small := found < SMALLEST_SHARE * found.sum()).any():
            shares[kept] = found
            return slopes, shares, bias[0] - centres @ (slopes * shares)
        kept = kept[~small]
