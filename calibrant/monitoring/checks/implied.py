"""How well a model is doing without outcomes, if its probabilities are still true."""

import numpy as np

from calibrant.arrays import Floats, modelled_classes
from calibrant.config import EvaluationConfig
from calibrant.evaluation.bins import Bins
from calibrant.evaluation.bootstrap import Estimate
from calibrant.evaluation.metrics import Tally
from calibrant.evaluation.predictions import Forecast

CAVEAT = (
    "Estimates assume that the probabilities are still true. They see changes in who is scored, "
    "and cannot see a change in how the columns relate to the outcome: only outcomes show that."
)


def implied_performance(probabilities: Floats) -> dict[str, Estimate]:
    """Estimate the metrics. Intervals cover the luck of outcomes, not errors of the model."""
    outputs = modelled_classes(probabilities.shape[1])
    confidence, said = probabilities.max(axis=1), probabilities[:, outputs]
    # A row's Brier score under each outcome.
    is_scored = np.isin(range(probabilities.shape[1]), outputs)
    losses = (said**2).sum(axis=1, keepdims=True) + is_scored * (1 - 2 * probabilities)
    brier = (probabilities * losses).sum(axis=1)
    return {
        "estimated_accuracy": _mean(confidence, confidence * (1 - confidence)),
        "estimated_brier": _mean(
            brier, (probabilities * (losses - brier[:, None]) ** 2).sum(axis=1)
        ),
        "estimated_roc_auc": Estimate(*np.mean([_auc(each) for each in said.T], axis=0)),
    }


def _mean(expected: Floats, variances: Floats) -> Estimate:
    mean, margin = float(expected.mean()), 1.96 * np.sqrt(variances.sum()) / len(expected)
    return Estimate(mean, max(0, mean - margin), min(1, mean + margin))


def _auc(probabilities: Floats) -> Estimate:
    expected = Forecast(probabilities, probabilities, np.ones(len(probabilities)))
    bins = Bins.of(expected, EvaluationConfig())
    drawn = bins.rows * bins.draw(bins.probabilities, 400, np.random.default_rng(0), 1)
    aucs = Tally(drawn, np.broadcast_to(bins.rows, drawn.shape).astype(float)).roc_auc()
    aucs = aucs[np.isfinite(aucs)]
    low, high = np.quantile(aucs, [0.025, 0.975]) if len(aucs) else (np.nan, np.nan)
    return Estimate(Tally.exact(expected).roc_auc()[0], low, high)
