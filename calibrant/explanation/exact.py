"""Exact interventional Shapley values of a single tree."""

import numpy as np
from scipy.special import beta

from calibrant.arrays import Flags, Floats, Ints
from calibrant.models.scorers import Trees
from calibrant.models.scorers.tree_paths import goes_right
from calibrant.parallel import compiled, map_blocks

_OPEN, _ROW, _OTHER = 0, 1, 2


def tree_shapley(
    tree: Trees, leaves: Floats, rows: Floats, background: Floats, weights: Floats
) -> Floats:
    """``(rows, columns, outputs)``. ``leaves`` holds the probabilities served at each node."""
    columns = rows.shape[1]
    sizes = np.arange(1, min(columns, tree.depth) + 2)
    chances = beta(sizes[:, None], sizes)  # a! b! / (a + b + 1)!
    others = tree.encoder.transform(background)

    def explain(block: slice) -> Floats:
        features = tree.encoder.transform(rows[block])
        shapley = np.zeros((len(features), columns, leaves.shape[1]))
        _walk(
            features,
            others,
            weights,
            *tree.nodes[1:],
            tree.encoder.columns,
            leaves,
            chances,
            shapley,
        )
        return shapley

    return np.concatenate(map_blocks(explain, len(rows), 32))


@compiled
def _walk(
    rows: Floats,
    others: Floats,
    weights: Floats,
    features: Ints,
    thresholds: Floats,
    sets: Flags,
    set_of: Ints,
    children: Ints,
    column_of: Ints,
    leaves: Floats,
    chances: Floats,
    shapley: Floats,
) -> None:
    """Go down the tree with a row and a background row, and branch only where they part.

    A leaf is reached when the columns decided on the way are taken from the right one of the two
    rows. With a columns from the row and b from the other, its Shapley values are closed in form.
    """
    side = np.zeros(shapley.shape[1], np.int8)
    decided = np.empty(len(chances), np.int64)
    detours = np.empty((len(chances), 3), np.int64)  # node, columns decided, of them the row's
    for row, other in np.ndindex(len(rows), len(others)):
        detours[0], pending = 0, 1
        while pending:
            pending -= 1
            node, count, own = detours[pending, 0], detours[pending, 1], detours[pending, 2]
            if count:
                side[decided[count - 1]] = _OTHER
            while features[node] >= 0:
                feature = features[node]
                column = column_of[feature]
                threshold, which = thresholds[node], set_of[node]
                mine = np.int64(goes_right(rows[row, feature], threshold, sets, which))
                theirs = np.int64(goes_right(others[other, feature], threshold, sets, which))
                if mine != theirs and side[column] == _OPEN:
                    decided[count], side[column] = column, _ROW
                    detours[pending, 0] = children[node, theirs]
                    detours[pending, 1], detours[pending, 2] = count + 1, own
                    count, own, pending = count + 1, own + 1, pending + 1
                node = children[node, theirs if side[column] == _OTHER else mine]
            gain, loss = chances[own - 1, count - own], -chances[own, count - own - 1]
            for output in range(leaves.shape[1]):
                value = weights[other] * leaves[node, output]
                for at in range(count):
                    share = gain if side[decided[at]] == _ROW else loss
                    shapley[row, decided[at], output] += value * share
            for at in range(detours[pending - 1, 1] if pending else 0, count):
                side[decided[at]] = _OPEN
