"""Brier, its decomposition, and the measures of ranking, each with a bootstrap interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats
from calibrant.evaluation.bins import Bins, isotonic_rows
from calibrant.evaluation.bootstrap import UNDEFINED, Bootstrap, Estimate
from calibrant.evaluation.predictions import Forecast, Predictions


@dataclass(frozen=True, eq=False)
class Tally:
    """A tally has ``(samples, levels)`` weights of positives and of all, by rising probability."""

    positives: Floats
    totals: Floats

    @classmethod
    def exact(cls, forecast: Forecast) -> "Tally":
        """Tally the rows, with a level for each different probability, so that ties are pooled."""
        order = np.argsort(forecast.probabilities)
        starts = np.flatnonzero(np.diff(forecast.probabilities[order], prepend=-1))
        weights = forecast.weights[order]
        positives = np.add.reduceat(weights * forecast.outcomes[order], starts)
        return cls(positives[None], np.add.reduceat(weights, starts)[None])

    @classmethod
    def resampled(cls, forecast: Forecast, bins: Bins, bootstrap: Bootstrap) -> "Tally":
        """Tally each resample, with a level for each bin."""
        positives = bootstrap.sums_by(forecast.weights * forecast.outcomes, bins.of_row)
        return cls(positives, bootstrap.sums_by(forecast.weights, bins.of_row))

    @property
    def rate(self) -> Floats:
        """Give each sample's share of positives."""
        return self.positives.sum(axis=1) / self.totals.sum(axis=1)

    def discrimination(self) -> Floats:
        """Give the variance of the isotonic fit: what the ranking gains on the base rate (CORP)."""
        fitted = isotonic_rows(self.positives / np.maximum(self.totals, 1e-300), self.totals)
        return np.average((fitted - self.rate[:, None]) ** 2, weights=self.totals, axis=1)

    def roc_auc(self) -> Floats:
        """Give the chance that a positive outranks a negative, a tie counting half."""
        negatives = self.totals - self.positives
        beaten = np.cumsum(negatives, axis=1) - negatives / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            return (self.positives * beaten).sum(1) / (self.positives.sum(1) * negatives.sum(1))

    def average_precision(self) -> Floats:
        """Average, over the positives, the precision of acting from their probability up."""
        positives, totals = self.positives[:, ::-1], self.totals[:, ::-1]
        precision = np.cumsum(positives, axis=1) / np.maximum(np.cumsum(totals, axis=1), 1e-300)
        with np.errstate(invalid="ignore"):
            return (positives * precision).sum(axis=1) / positives.sum(axis=1)


def squared_errors(predictions: Predictions) -> Floats:
    """Give each row's Brier score: for the positive class of two, else summed over classes."""
    hits = predictions.outcomes[:, None] == predictions.outputs
    return ((predictions.probabilities[:, predictions.outputs] - hits) ** 2).sum(axis=1)


def log_losses(predictions: Predictions) -> Floats:
    """Give each row's log loss, which is infinite where its outcome was ruled out."""
    with np.errstate(divide="ignore"):
        return -np.log(predictions.probabilities[np.arange(len(predictions)), predictions.outcomes])


def proper_scores(
    repeats: Sequence[Predictions], bootstrap: Bootstrap
) -> tuple[dict[str, Estimate], dict[str, Floats]]:
    """Give the Brier score and log loss, and their resamples, over forecasts of the same rows."""
    weights, estimates, resampled = repeats[0].row_weights, {}, {}
    for name, score in (("brier", squared_errors), ("log_loss", log_losses)):
        losses = np.mean([score(each) for each in repeats], axis=0)
        estimates[name] = UNDEFINED._replace(value=np.inf)
        if np.isfinite(losses).all():
            resampled[name] = bootstrap.means(losses, weights)
            mean = float(weights @ losses) / len(weights)
            estimates[name] = bootstrap.positive(mean, resampled[name])
    return estimates, resampled


def accuracy(predictions: Predictions, bootstrap: Bootstrap) -> Estimate:
    """Estimate how often the likeliest class is right."""
    weights = predictions.row_weights
    right = (predictions.probabilities.argmax(axis=1) == predictions.outcomes).astype(float)
    return bootstrap.share(float(weights @ right) / len(weights), bootstrap.means(right, weights))


def uncertainty(rate: Estimate) -> Estimate:
    """Give the Brier score of always saying the base rate."""
    ends = [share * (1 - share) for share in (rate.low, rate.high)]
    highest = 0.25 if rate.low <= 0.5 <= rate.high else max(ends)
    return Estimate(rate.value * (1 - rate.value), min(ends), highest)
