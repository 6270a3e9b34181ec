"""Choosing the rows that explanations compare with."""

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.config import ExplainConfig
from calibrant.data.dataset import Dataset
from calibrant.data.schema import Schema
from calibrant.models.features import fit_encoder
from calibrant.models.model import Background, ranges_of, representative_rows
from calibrant.parallel import using_threads

SAMPLE_ROWS = 1000


def make_background(dataset: Dataset, rows: Ints, config: ExplainConfig, seed: int) -> Background:
    """Sample the training ``rows`` by their weights, and note the range of all of them."""
    weights = None if dataset.weights is None else dataset.weights[rows]
    sample = dataset.values[rows[representative_rows(len(rows), weights, SAMPLE_ROWS, seed)]]
    count = min(config.background_rows, len(sample))
    ranges = ranges_of(dataset.schema, dataset.values[rows])
    if config.background == "kmeans":
        return Background(sample, *_summary(dataset.schema, sample, count, seed), ranges)
    return Background(sample, sample[:count], np.full(count, 1 / count), ranges)


def _summary(schema: Schema, sample: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """The real row nearest to each cluster's centre, since a mean of categories is no category."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    features = fit_encoder(schema, sample, np.arange(len(sample))).transform(sample)
    count = min(count, len(np.unique(features, axis=0)))
    with using_threads(1), threadpool_limits(1, user_api="openmp"):
        clusters = KMeans(count, random_state=seed).fit(features)
        nearest = clusters.transform(features).argmin(axis=0)
    return sample[nearest], np.bincount(clusters.labels_, minlength=count) / len(sample)
