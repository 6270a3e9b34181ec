"""Proper scores, measures of ranking and the classic statistics, each with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from calibrant.arrays import Flags, Floats
from calibrant.evaluation.bins import Bins, isotonic_rows
from calibrant.evaluation.bootstrap import UNDEFINED, Bootstrap, Estimate
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.models.logistic import fit_logistic, information


@dataclass(frozen=True, eq=False)
class Tally:
    """The ``(samples, levels)`` weights of positives and of all, by rising probability."""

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


def observed_expected(forecast: Forecast, bootstrap: Bootstrap) -> Estimate:
    """Divide the events that happened by those that the probabilities add up to."""
    observed, expected = forecast.mean(forecast.outcomes), forecast.mean(forecast.probabilities)
    if not expected:
        return UNDEFINED
    if not observed:  # No resample has an event either, so take Poisson's bound for none.
        return Estimate(0.0, 0.0, -np.log(0.025) / forecast.as_sampled().probabilities.sum())
    ratio = observed / expected
    influence = forecast.weights * (forecast.outcomes - ratio * forecast.probabilities)
    return bootstrap.positive(ratio, bootstrap.sums(influence) / (expected * len(forecast)))


def slope_and_intercept(forecast: Forecast, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Regress the outcome on the log odds (Cox 1958). The intercept holds the slope at 1.

    Both are undefined where a probability of 0 or 1 was wrong. Those that were right say nothing.
    """
    p, outcomes = forecast.probabilities, forecast.outcomes
    doubtful = (p > 0) & (p < 1)
    slope = intercept = UNDEFINED
    if (outcomes == p)[~doubtful].all() and len(np.unique(outcomes[doubtful])) == 2:
        logits, ones = logit(np.where(doubtful, p, 0.5)), np.ones(len(p))
        intercept = _first_coefficient(ones[:, None], logits, forecast, doubtful, bootstrap)
        positive, negative = logits[doubtful & (outcomes == 1)], logits[doubtful & (outcomes == 0)]
        if positive.min() < negative.max() and negative.min() < positive.max():  # Not separated.
            design = np.column_stack([logits, ones])
            slope = _first_coefficient(design, 0.0, forecast, doubtful, bootstrap)
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def _first_coefficient(
    design: Floats, offset: Floats | float, forecast: Forecast, used: Flags, bootstrap: Bootstrap
) -> Estimate:
    """Each row's influence is resampled, which spares a fit for each resample."""
    weights = forecast.weights * used
    coefficients = fit_logistic(design, forecast.outcomes, weights, offset)
    fitted = expit(design @ coefficients + offset)
    leverage = design @ np.linalg.pinv(information(design, fitted, weights))[0]
    influence = weights * (forecast.outcomes - fitted) * leverage
    return bootstrap.around(float(coefficients[0]), bootstrap.sums(influence))


def spiegelhalter_z(forecast: Forecast, bootstrap: Bootstrap) -> Estimate:
    """Give the Brier score less what calibration implies, in standard deviations (1986)."""
    p = forecast.probabilities
    excess = forecast.weights * (forecast.outcomes - p) * (1 - 2 * p)
    by_class = forecast.class_weight(1 - p) / forecast.class_weight(forecast.outcomes)
    variance = forecast.weights**2 * by_class * (1 - 2 * p) ** 2 * p * (1 - p)
    if variance.sum() < 1e-9:
        return UNDEFINED
    with np.errstate(invalid="ignore", divide="ignore"):
        resampled = bootstrap.sums(excess) / np.sqrt(bootstrap.sums(variance))
    return bootstrap.around(float(excess.sum() / np.sqrt(variance.sum())), resampled)
