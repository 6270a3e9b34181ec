"""The rows that explanations compare with."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from calibrant.arrays import Floats, Ints
from calibrant.columns.schema import Schema
from calibrant.config import ExplainConfig
from calibrant.data.dataset import Dataset
from calibrant.models.model import Background, CalibratedModel, ranges_of, representative_rows
from calibrant.parallel import using_threads
from calibrant.training.features import fit_encoder

SAMPLE_ROWS = 1000
_WORTH_A_SWAP = 1e-4


def make_background(dataset: Dataset, rows: Ints, config: ExplainConfig, seed: int) -> Background:
    """Sample the training ``rows`` by their weights, and note the range of all of them."""
    weights = None if dataset.weights is None else dataset.weights[rows]
    sample = dataset.values[rows[representative_rows(len(rows), weights, SAMPLE_ROWS, seed)]]
    count = min(config.background_rows, len(sample))
    values = dataset.values[rows]
    seen = ranges_of(dataset.schema, values), np.asarray(~np.isnan(values).any(axis=0))
    if config.background == "kmeans":
        return Background(sample, *_summary(dataset.schema, sample, count, seed), *seen)
    return Background(sample, sample[:count], np.full(count, 1 / count), *seen)


def balanced_background(model: CalibratedModel, means: Floats) -> Background:
    """Swap a few background rows, until their mean probabilities are the table's ``(classes,)``.

    That mean is SHAP's base value, and a hundred random rows miss it by several points.
    """
    background = model.background
    probabilities, count = model.probabilities(background.sample), len(background.values)
    order = np.arange(len(probabilities))
    for _ in range(min(count, len(order) - count)):
        chosen, others = np.split(probabilities[order], [count])
        excess = chosen.sum(axis=0) - count * means
        misses = cdist(chosen - excess, others)
        leaves, enters = np.unravel_index(misses.argmin(), misses.shape)
        if misses[leaves, enters] >= np.linalg.norm(excess) - _WORTH_A_SWAP:
            break
        order[[leaves, count + enters]] = order[[count + enters, leaves]]
    return replace(background, values=background.sample[order[:count]])


def _summary(schema: Schema, sample: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """Give the real row nearest to each k-means centre, since a mean of categories is none."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    features = fit_encoder(schema, sample, np.arange(len(sample))).transform(sample)
    count = min(count, len(np.unique(features, axis=0)))
    with using_threads(1), threadpool_limits(1, user_api="openmp"):
        clusters = KMeans(count, random_state=seed).fit(features)
        nearest = clusters.transform(features).argmin(axis=0)
    return sample[nearest], np.bincount(clusters.labels_, minlength=count) / len(sample)
