"""A support vector machine whose kernels sit on the centroids of clusters, and on no single row.

It is a linear machine on Nyström features with k-means landmarks (Zhang, Tsang and Kwok 2008).
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from calibrant.arrays import Floats, sample_rows

MOST_CENTROIDS = 300
_FREE_ROUNDS = 2
_SETTLED = 1e-4


def find_centroids(features: Floats, fewest: int) -> tuple[Floats, Floats]:
    """Give the centroids of clusters of at least ``fewest`` rows, and the rows behind each.

    This is k-means, in which the smallest clusters are dissolved until none is too small.
    """
    count, rows = int(np.clip(len(features) // fewest, 1, MOST_CENTROIDS)), np.arange(len(features))
    centroids, rounds = features[sample_rows(len(features), count)], 0
    while True:
        nearest = ((centroids**2).sum(axis=1) - features @ (2 * centroids.T)).argmin(axis=1)
        clusters = np.unique(nearest, return_inverse=True)[1]
        members = sparse.csr_array((np.ones(len(rows)), (clusters, rows)))
        sizes = members.sum(axis=1)
        centroids, rounds = members @ features / sizes[:, None], rounds + 1
        small = np.flatnonzero(sizes < fewest)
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
