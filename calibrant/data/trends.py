"""Signs that rows are in time, or that their outcomes are still open, where no setting says so."""

import re
from collections.abc import Mapping
from shlex import quote

import numpy as np
import pandas as pd

from calibrant.arrays import Flags, Floats, Ints
from calibrant.columns.schema import Column
from calibrant.data.near_copies import Ranks
from calibrant.errors import InputError
from calibrant.formatting import percent

_BIRTH = re.compile(r"birth|born|(^|[\W_])dob($|[\W_])", re.IGNORECASE)
_LONGEST_DAYS = 25 * 365
"""Dates that span more are those of births or the like, and not of the cases."""
_SURE = 4
"""How many standard errors a change must exceed."""


def refuse_open_outcomes(name: str, times: Floats, ranks: Ranks, groups: Ints | None) -> None:
    """Stop if the latest rows have far fewer events, though no horizon is set."""
    if (rates := _runaway(times, ranks, groups)) and _falls(*rates):
        raise InputError(
            f"{_change(name, *rates)} If outcomes take time, the latest rows are too young to "
            "know: say how long with data.horizon, as in `--horizon 180d`. If the fall is "
            "real, give `--horizon 0d`."
        )


def refuse_unnamed_time(
    features: Mapping[Column, Floats], ranks: Ranks, groups: Ints | None, *, trains: bool
) -> None:
    """Stop if the result depends on a date among the ``features``, which may be the rows' time.

    For a model that ``trains``, it also does where the past predicts the latest rows badly.
    """
    for column, values in features.items():
        if column.kind != "date" or _BIRTH.search(column.name) or np.isnan(values).mean() > 0.05:
            continue
        if np.ptp(np.nanquantile(values, [0.01, 0.99])) > _LONGEST_DAYS:
            continue
        name = column.name
        if rates := _runaway(values, ranks, groups):
            sign = _change(name, *rates)
        elif trains and (aucs := _decay(values, ranks, groups)):
            sign = (
                f"The outcome's pattern changes along {name!r}: a quick model has an AUC of "
                f"{aucs[0]:.2f} across all rows, but {aucs[1]:.2f} on the latest from their past."
            )
        else:
            continue
        raise InputError(
            f"{sign} If that column says when a row is, give `--time {quote(name)}`, and if "
            "outcomes take time also data.horizon, as in `--horizon 180d`. If it is a feature like "
            f"any other, give `--set {quote(f'data.kinds.{name}=date')}`."
        )


def _falls(before: float, after: float) -> bool:
    """Tell whether it is the rarer outcome that falls."""
    return (after < before) == (before < 0.5) or after < 0.02 or after > 0.98


def _change(name: str, before: float, after: float) -> str:
    if before > 0.5:
        before, after = 1 - before, 1 - after
    return (
        f"An outcome's rate goes from {percent(before)} in the earlier rows, by {name!r}, to "
        f"{percent(after)} in the latest."
    )


def _runaway(times: Floats, ranks: Ranks, groups: Ints | None) -> tuple[float, float] | None:
    """Give a class's rate early on and at the end, if its odds clearly halve or double."""
    places = pd.Series(times).rank(pct=True, method="max").to_numpy()
    for early, late in ((places <= 0.6, places > share) for share in (0.75, 0.9)):
        for hits in ranks.hits.T if early.any() else ():
            before, after = hits[early].mean(), hits[late].mean()
            signs = late / late.sum() - early / early.sum()
            chance = max(
                _standard_error(signs * (hits - hits.mean()), groups),
                hits.std() * np.sqrt(signs @ signs),
            )
            odds = sorted([after * (1 - before), before * (1 - after)])
            if odds[1] > 2 * odds[0] and abs(after - before) > _SURE * chance:
                return float(before), float(after)
    return None


def _decay(times: Floats, ranks: Ranks, groups: Ints | None) -> tuple[float, float] | None:
    """Give the AUC across all rows and that on the latest ones, if that is clearly lower."""
    units = np.arange(len(times)) if groups is None else groups
    late = pd.Series(times).rank(pct=True, method="min").to_numpy() > 0.7
    half = np.random.default_rng(0).permutation(units.max() + 1)[units] % 2 == 0
    hits = ranks.hits[:, 0] > 0
    if any(min((hits & each).sum(), (~hits & each).sum()) < 30 for each in (late, ~late)):
        return None
    across, forward = np.zeros((2, len(times)))
    for side in (half, ~half):
        across[side] = ranks.predicted(np.flatnonzero(~side))[side, 0]
        forward[side] = ranks.predicted(np.flatnonzero(~side & ~late))[side, 0]
    (overall, shares), (latest, late_shares) = _auc(across, hits), _auc(forward[late], hits[late])
    shares[late] -= late_shares
    fall = max(0.03, 3 * _standard_error(shares, groups))
    return (overall, latest) if overall - latest > fall else None


def _auc(scores: Floats, hits: Flags) -> tuple[float, Floats]:
    """Give the AUC, and each row's share of its error (DeLong et al. 1988)."""
    ranks = pd.Series(scores)
    beaten = (ranks.rank() - ranks.groupby(hits).rank()).to_numpy()
    own = np.where(hits, hits.sum(), (~hits).sum())
    placed = np.where(hits, beaten, len(hits) - own - beaten) / (len(hits) - own)
    auc = float(placed[hits].mean())
    return auc, (placed - auc) / own


def _standard_error(shares: Floats, groups: Ints | None) -> float:
    totals = shares if groups is None else np.bincount(groups, shares)
    return float(np.sqrt(totals @ totals))
