"""Ratios, products, differences and sums of two columns, such as debt over income.

A tree can only approach such a boundary in many small steps. Each pair is a sum or difference of
two features: of the columns themselves, or of their logarithms. So it only ever rises, or only ever
falls, with each of its columns.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from calibrant.arrays import Floats
from calibrant.models.encoding import LOG, SCALED, Encoder
from calibrant.models.made_up import Cases
from calibrant.training.features import Feature, smoothed_quantiles
from calibrant.training.recipes import Examples

_COLUMNS, _PAIRS, _RIVALS = 8, 8, 20
"""The columns that are paired, the most pairs kept, and the features that those must outdo."""
_LEAST_SHARE = 0.03
"""A pair must bring this share of a short fit's gain."""
_TRIAL_ROWS = 10_000
_LIKE_UNITS = 10
"""Columns whose spreads differ by more than this factor are not added or subtracted."""

Operand = tuple[int, Feature]
"""A column's position, and a feature of that column."""
Pair = tuple[Operand, Operand, int]
"""Two operands, and the sign of the second."""


def with_best_pairs(examples: Examples) -> Examples:
    """Pair the numbers that gain most in a short fit, and add the pairs that gain in another."""
    some, columns = examples.sample(_TRIAL_ROWS), examples.dataset.schema.columns
    gains = _gains(some.features, some)
    by_column = np.bincount(examples.encoder.columns, gains)
    numbers = [
        at
        for at in np.argsort(-by_column, kind="stable")[: np.count_nonzero(by_column)]
        if columns[at].kind in ("number", "date") and len(np.unique(some.filled(at)[0])) > 2
    ]
    if not (pairs := list(_pairs_of(numbers[:_COLUMNS], some))):
        return examples
    rivals = np.argsort(-gains, kind="stable")[:_RIVALS]
    tried = _with_pairs(some, pairs).features[:, -len(pairs) :]
    gains = _gains(np.hstack([some.features[:, rivals], tried]), some)[len(rivals) :]
    best = [pairs[at] for at in np.argsort(-gains)[:_PAIRS] if gains[at] >= _LEAST_SHARE]
    return _with_pairs(examples, best) if best else examples


def _pairs_of(positions: list[int], examples: Examples) -> Iterator[Pair]:
    """List the pairs of these columns that make sense, and that can keep both their directions."""
    columns, directions = examples.dataset.schema.columns, examples.column_directions
    filled = {at: examples.filled(at) for at in positions}
    plain = {at: (at, Feature(SCALED, _median(*filled[at]), 1)) for at in positions}
    logs = {at: (at, _logarithm(*filled[at])) for at in positions}
    for one, other in combinations(positions, 2):
        signs = [sign for sign in (-1, 1) if directions[one] * directions[other] * sign >= 0]
        if columns[one].kind == columns[other].kind == "date":
            yield from ((plain[one], plain[other], sign) for sign in signs if sign < 0)
        elif columns[one].kind == columns[other].kind:
            yield from ((logs[one], logs[other], sign) for sign in signs)
            if 1 / _LIKE_UNITS < filled[one][0].std() / filled[other][0].std() < _LIKE_UNITS:
                yield from ((plain[one], plain[other], sign) for sign in signs)


def _logarithm(filled: Floats, cases: Cases) -> Feature:
    """Give a feature that is the logarithm of all but the smallest values, and 0 at the median."""
    (low,) = smoothed_quantiles(np.abs(filled[filled != 0]), [0.05], cases.take(filled != 0))
    return Feature(LOG, np.arcsinh(_median(filled, cases) / (low / 4)), 1, low / 4)


def _median(filled: Floats, cases: Cases) -> float:
    return smoothed_quantiles(filled, [0.5], cases)[0]


def _with_pairs(examples: Examples, pairs: list[Pair]) -> Examples:
    """Add the pairs to the encoder and to the features, after the operands that they need."""
    operands, old = (
        list(dict.fromkeys(each for pair in pairs for each in pair[:2])),
        examples.encoder,
    )
    place = {operand: at for at, operand in enumerate(operands, len(old.columns))}
    columns, operations, a, b, c = np.array([(at, *each) for at, each in operands]).T.copy()
    added = Encoder(columns.astype(np.int64), operations.astype(np.int64), a, b, c)
    encoder = replace(
        old,
        pairs=np.array([(place[one], place[other], sign) for one, other, sign in pairs]),
        **{
            name: np.append(getattr(old, name), getattr(added, name))
            for name in ("columns", "operations", "a", "b", "c")
        },
    )
    features = [examples.features, added.transform(examples.dataset.values[examples.rows])]
    return replace(examples, encoder=encoder, features=encoder.with_pairs(np.hstack(features)))


def _gains(features: Floats, examples: Examples) -> Floats:
    """Give each feature's share of the gain in a few rounds of boosting."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    trial = HistGradientBoostingClassifier(
        learning_rate=0.4,
        max_iter=10,
        max_leaf_nodes=8,
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    )
    stages = replace(examples, features=features).fit(trial)._predictors
    nodes = np.concatenate([tree.nodes for stage in stages for tree in stage])
    splits = nodes[nodes["is_leaf"] == 0]
    gains = np.bincount(splits["feature_idx"], splits["gain"], features.shape[1])
    return gains / (gains.sum() or 1)
