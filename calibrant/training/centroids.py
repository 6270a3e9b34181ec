"""A support vector machine whose kernels sit on the centroids of clusters, and on no single row.

It is a linear machine on Nyström features with k-means landmarks (Zhang, Tsang and Kwok 2008).
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from calibrant.arrays import Floats, Ints, is_shared, sample_rows

MOST_CENTROIDS = 300
_FREE_ROUNDS = 2
_SETTLED = 1e-4


def find_centroids(features: Floats, groups: Ints | None, min_cases: int) -> tuple[Floats, Floats]:
    """Give the centroids of clusters that enough cases share, and the cases behind each.

    This is k-means, in which the smallest clusters are dissolved until none is too small. A group
    of rows is one case, also in the mean, so that it cannot outweigh the others.
    """
    count = int(np.clip(len(features) // min_cases, 1, MOST_CENTROIDS))
    centroids, rounds = features[sample_rows(len(features), count)], 0
    cases = np.arange(len(features)) if groups is None else groups.astype(np.int64)
    while True:
        nearest = ((centroids**2).sum(axis=1) - features @ (2 * centroids.T)).argmin(axis=1)
        clusters = np.unique(nearest, return_inverse=True)[1]
        _, case, rows = np.unique(cases * count + clusters, return_inverse=True, return_counts=True)
        shares = sparse.csr_array((1 / rows[case], (clusters, np.arange(len(features)))))
        sizes = shares.sum(axis=1).round()
        centroids, rounds = shares @ features / sizes[:, None], rounds + 1
        small = np.flatnonzero(~is_shared(clusters, groups, min_cases))
        if len(centroids) == 1 or (rounds > _FREE_ROUNDS and not len(small)):
            return centroids, sizes
        smallest = small[np.argsort(sizes[small], kind="stable")][: (len(small) + 2) // 3]
        centroids = np.delete(centroids, smallest, axis=0)


def fit_machines(
    features: Floats, centroids: Floats, gamma: float, hits: Floats, costs: Floats
) -> tuple[Floats, Floats]:
    """Give the bias and the ``(centroids, outputs)`` coefficients of one machine an output.

    ``hits`` is ``(rows, outputs)``, and ``costs`` gives each row's C.
    """
    among = _kernel(centroids, centroids, gamma) + 1e-6 * np.eye(len(centroids))
    whitening = solve_triangular(np.linalg.cholesky(among), np.eye(len(among)), lower=True).T
    design = np.column_stack([_kernel(features, centroids, gamma) @ whitening, np.ones(len(hits))])
    fitted = np.column_stack([_fit_margin(design, 2.0 * own - 1, costs) for own in hits.T])
    return fitted[-1], whitening @ fitted[:-1]


def _kernel(features: Floats, centroids: Floats, gamma: float) -> Floats:
    exponents = features @ (2 * gamma * centroids.T)
    exponents -= gamma * (features**2).sum(axis=1, keepdims=True)
    exponents -= gamma * (centroids**2).sum(axis=1)
    return np.exp(exponents, out=exponents)


def _fit_margin(design: Floats, signs: Floats, costs: Floats) -> Floats:
    """Minimise LinearSVC's squared hinge loss, by Newton's method (Keerthi and DeCoste 2005).

    Each step is a ridge regression on the rows inside the margin. The last term is a free bias.
    """
    penalties = np.append(np.full(design.shape[1] - 1, 0.5), 1e-6)

    def loss(coefficients: Floats) -> float:
        shortfalls = (1 - signs * (design @ coefficients)).clip(0)
        return float(costs @ shortfalls**2 + penalties @ coefficients**2)

    coefficients, roots = np.zeros(design.shape[1]), np.sqrt(costs)
    best = loss(coefficients)
    while True:
        inside = signs * (design @ coefficients) < 1
        rows = design[inside] * roots[inside, None]
        step = np.linalg.solve(rows.T @ rows + np.diag(penalties), (signs * roots)[inside] @ rows)
        step -= coefficients
        while (tried := loss(coefficients + step)) > best and np.abs(step).max() > 1e-12:
            step /= 2
        if not best - tried > _SETTLED * best:
            return coefficients + step
        coefficients, best = coefficients + step, tried
