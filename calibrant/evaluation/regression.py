"""Calibration slope and intercept (Cox), and Spiegelhalter's z."""

import numpy as np
from scipy.special import expit, logit

from calibrant.arrays import Flags, Floats
from calibrant.evaluation.bootstrap import UNDEFINED, Bootstrap, Estimate
from calibrant.evaluation.predictions import Forecast
from calibrant.models.logistic import fit_logistic, information


def slope_and_intercept(forecast: Forecast, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Undefined where a probability of 0 or 1 was wrong. Those that were right say nothing."""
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
    """The Brier score less what calibration implies, in standard deviations."""
    p = forecast.probabilities
    excess = forecast.weights * (forecast.outcomes - p) * (1 - 2 * p)
    variance = forecast.weights**2 * (1 - 2 * p) ** 2 * p * (1 - p)
    if variance.sum() < 1e-9:
        return UNDEFINED
    with np.errstate(invalid="ignore", divide="ignore"):
        resampled = bootstrap.sums(excess) / np.sqrt(bootstrap.sums(variance))
    return bootstrap.around(float(excess.sum() / np.sqrt(variance.sum())), resampled)
