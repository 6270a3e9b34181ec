"""The classic statistics: observed over expected, slope, intercept and Spiegelhalter's z."""

import numpy as np
from scipy.special import expit, logit

from calibrant.arrays import Flags, Floats
from calibrant.evaluation.bootstrap import UNDEFINED, Bootstrap, Estimate
from calibrant.evaluation.predictions import Forecast
from calibrant.models.logistic import fit_logistic, information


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
