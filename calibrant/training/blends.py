"""A blend's weights, fitted to its members' held-out scores (stacking; Wolpert 1992)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from calibrant.arrays import Flags, Floats
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.models.logistic import FAINT, as_rows, fit_penalised, smoothing_for, softplus
from calibrant.models.scorers import Blend
from calibrant.models.scorers.blend import as_logits
from calibrant.training.fits import BaseFit
from calibrant.training.held_out import cross_fit, held_out_rows
from calibrant.training.plans import Plan

PULL_TO_EQUAL = 10.0
"""The penalty on a weight's squared distance from equal shares, beside the summed log loss."""
SMALLEST_SHARE = 0.02
"""A member with less of the weight is dropped, since it would only slow the model down."""
LEAST_GAIN = 2.0
"""Pairs of columns must take this much off the summed log loss: a likelihood ratio test at 5%."""


def fit_blend(
    plan: Plan, members: Sequence[BaseFit], dataset: Dataset, split: Split, refit: bool
) -> BaseFit:
    """Blend fitted models. The weights are cross-fitted, so the held-out scores stay honest."""
    rows = held_out_rows(split)
    hits, weights = as_rows(*dataset.labels_of(rows))
    smoothing = smoothing_for(*as_rows(*dataset.labels_of(split.scored)))
    logits = np.stack([as_logits(m.held_out, m.scorer.link, smoothing) for m in members], axis=-1)
    optional = np.array([member.plan.recipe.takes_pairs for member in members])

    def weigh(part: Flags) -> tuple[Floats, Floats, Floats]:
        return _weigh(logits[part], hits[part], weights[part], optional)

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


def _weigh(
    logits: Floats, hits: Floats, weights: Floats, optional: Flags
) -> tuple[Floats, Floats, Floats]:
    """Give each member's slope and weight, and the bias, for ``(rows, outputs, members)`` logits.

    The slope calibrates a member by itself, which puts all on one scale. An ``optional`` member is
    only kept for a clear gain.
    """
    centres = logits.mean(axis=0)
    centred, ones = logits - centres, np.ones((len(hits), 1))
    slopes = np.concatenate(
        [
            fit_penalised(hits, weights, ones, FAINT, centred[..., [at]], pull=FAINT)[0]
            for at in range(logits.shape[2])
        ]
    )
    scaled, useful = centred * slopes, slopes > 1e-9
    shares, bias, loss = _shares(scaled, hits, weights, useful)
    if shares[optional].any() and not optional.all():
        without = _shares(scaled, hits, weights, useful & ~optional)
        shares, bias, _ = without if without[2] < loss + LEAST_GAIN else (shares, bias, loss)
    return slopes, shares, bias - centres @ (slopes * shares)


def _shares(
    scaled: Floats, hits: Floats, weights: Floats, allowed: Flags
) -> tuple[Floats, Floats, float]:
    """Give the weights of the allowed members, the bias, and the summed log loss.

    Without the pull to equal weights, those of members that agree would be mostly noise.
    """
    shares, kept, ones = np.zeros(len(allowed)), np.flatnonzero(allowed), np.ones((len(hits), 1))
    while True:
        terms, equal = scaled[..., kept], 1 / max(len(kept), 1)
        found, bias = fit_penalised(hits, weights, ones, FAINT, terms, equal, PULL_TO_EQUAL)
        if not (small := found < SMALLEST_SHARE * found.sum()).any():
            break
        kept = kept[~small]
    shares[kept], totals = found, terms @ found + bias[0]
    normalisers = softplus(totals[:, 0]) if hits.shape[1] == 1 else logsumexp(totals, axis=1)
    return shares, bias[0], float(weights @ (normalisers - (hits * totals).sum(axis=1)))
