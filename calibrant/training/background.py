"""The made-up rows that explanations and the nightly run compare with."""

from dataclasses import dataclass, replace

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.columns.schema import Schema
from calibrant.config import ExplainConfig
from calibrant.data.dataset import Dataset
from calibrant.data.splits import Split
from calibrant.evaluation.predictions import Predictions
from calibrant.models.contents import with_made_up_scores
from calibrant.models.made_up import Cases, made_up_rows, made_up_scores, ranges_of
from calibrant.models.model import (
    REFERENCE_ROWS,
    Background,
    CalibratedModel,
    HeldOut,
    Reference,
    representative_rows,
)
from calibrant.parallel import using_threads
from calibrant.training.features import fit_encoder

SAMPLE_ROWS = 1000
_WORTH_A_SWAP = 1e-6
_BASE_WEIGHT = 10
_FEWEST_REFERENCE_ROWS = 200


def make_background(dataset: Dataset, rows: Ints, config: ExplainConfig, seed: int) -> Background:
    """Make up rows like the training ``rows``, by their weights, and note the range of all."""
    schema, values = dataset.schema, dataset.values[rows]
    _, like, _ = made_up_sample(dataset, rows, seed)
    sample, count = like[:SAMPLE_ROWS], min(config.background_rows, len(like))
    ranges = ranges_of(schema, values, Cases.of(rows, dataset.groups, dataset.min_cases))
    seen = ranges, np.asarray(~np.isnan(values).any(axis=0))
    if config.background == "kmeans":
        return Background(sample, *_summary(schema, sample, count, seed), *seen)
    return Background(sample, sample[:count], np.full(count, 1 / count), *seen)


def made_up_sample(dataset: Dataset, rows: Ints, seed: int) -> tuple[Ints, Floats, Cases]:
    """Draw up to `REFERENCE_ROWS` of the rows by weight: their places, made-up values and cases."""
    weights = None if dataset.weights is None else dataset.weights[rows]
    kept = representative_rows(len(rows), weights, REFERENCE_ROWS, seed)
    cases = Cases.of(rows[kept], dataset.groups, dataset.min_cases)
    return kept, made_up_rows(dataset.schema, dataset.values[rows[kept]], cases), cases


@dataclass(frozen=True, eq=False)
class ReferenceRows:
    """The held-out rows that monitoring's reference stands for, which all candidates share."""

    are_of_test: bool
    kept: Ints
    """Their places among the test rows, or else among those that the folds score."""
    values: Floats
    """Made-up rows like them."""
    cases: Cases

    @classmethod
    def of(cls, dataset: Dataset, split: Split, seed: int) -> "ReferenceRows":
        """Prefer the test rows, since a model that had all the other rows scores them."""
        enough = len(split.test) >= min(_FEWEST_REFERENCE_ROWS, len(split.scored))
        return cls(enough, *made_up_sample(dataset, split.test if enough else split.scored, seed))

    def with_predictions(self, out_of_fold: Predictions, test: Predictions) -> Reference:
        """Make one candidate's reference."""
        real, kept = test if self.are_of_test else out_of_fold, self.kept
        groups = None if real.groups is None else self.cases.groups
        like = Reference(self.values, real.outcomes[kept], real.probabilities[kept], groups)
        return with_made_up_scores(like, self.cases)


def made_up_held_out(dataset: Dataset, rows: Ints, scores: Floats, seed: int) -> HeldOut:
    """Make up scores like the rows' ``(rows, outputs)``: up to `REFERENCE_ROWS` of each class."""
    outcomes, _, weights = dataset.labels_of(rows)
    classes = []
    for outcome in np.unique(outcomes):
        own = np.flatnonzero(outcomes == outcome)
        theirs = None if weights is None else weights[own]
        classes.append(own[representative_rows(len(own), theirs, REFERENCE_ROWS, seed)])
    kept = np.concatenate(classes)
    cases = Cases.of(rows[kept], dataset.groups, dataset.min_cases)
    return HeldOut(*made_up_scores(scores[kept], outcomes[kept], cases))


def balanced_background(model: CalibratedModel, means: Floats) -> Background:
    """Swap background rows, until they average what the table does (as in kernel herding).

    A hundred random rows miss the ``(classes,)`` mean probabilities, which are SHAP's base value,
    by several points, and each column's mean by enough to reorder a row's reasons.
    """
    background, count = model.background, len(model.background.values)
    probabilities = model.probabilities(background.sample)
    terms = np.hstack([_BASE_WEIGHT * (probabilities - means), _effects(model, probabilities)])
    products, order = terms @ terms.T, np.arange(len(terms))
    lengths = products.diagonal()
    for _ in range(min(count, len(order) - count)):
        chosen, others = np.split(order, [count])
        pull = 2 * products[chosen].sum(axis=0)
        # How each swap changes the squared length of the chosen rows' sum.
        changes = (lengths - pull)[chosen, None] + (lengths + pull)[others]
        changes -= 2 * products[chosen][:, others]
        leaves, enters = np.unravel_index(changes.argmin(), changes.shape)
        if changes[leaves, enters] > -_WORTH_A_SWAP:
            break
        order[[leaves, count + enters]] = order[[count + enters, leaves]]
    return replace(background, values=background.sample[order[:count]])


def _effects(model: CalibratedModel, probabilities: Floats) -> Floats:
    """Centre the sample's features, and scale each by how the probabilities move with it."""
    sample = model.background.sample
    encoder = fit_encoder(model.schema, sample, np.arange(len(sample)), "spline")
    features = encoder.transform(sample).astype(float)
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    return features * np.abs(probabilities.T @ features).max(axis=0) / len(sample)


def _summary(schema: Schema, sample: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """Give the row nearest to each k-means centre, since a mean of categories is none."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    features = fit_encoder(schema, sample, np.arange(len(sample))).transform(sample)
    count = min(count, len(np.unique(features, axis=0)))
    with using_threads(1), threadpool_limits(1, user_api="openmp"):
        clusters = KMeans(count, random_state=seed).fit(features)
        nearest = clusters.transform(features).argmin(axis=0)
    return sample[nearest], np.bincount(clusters.labels_, minlength=count) / len(sample)
