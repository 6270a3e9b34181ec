"""Every metric and curve of one set of predictions. `run`, `audit` and `monitor` all use this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats
from calibrant.config import EvaluationConfig
from calibrant.evaluation.bootstrap import UNDEFINED, Bootstrap, Estimate, design_effect
from calibrant.evaluation.cells import Cells
from calibrant.evaluation.curves import Curves, reliability_curves
from calibrant.evaluation.decisions import Decision, decide
from calibrant.evaluation.gaps import Ladder
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.evaluation.regression import slope_and_intercept, spiegelhalter_z
from calibrant.evaluation.scores import Tally, mean_scores, squared_errors, uncertainty
from calibrant.parallel import using_threads

TOP_LABEL = "(top label)"
METRICS = {
    "calibration_error": "The mean gap between probability and frequency. 0 is perfect.",
    "ece": "The same gap, measured in bins.",
    "brier": "The mean squared error: miscalibration, less discrimination, plus uncertainty.",
    "brier_miscalibration": "What a perfect calibrator would take off the Brier score.",
    "brier_discrimination": "What telling the rows apart takes off it.",
    "brier_uncertainty": "The Brier score of always giving the base rate.",
    "calibration_slope": "Below 1 is over-confident, and above 1 under-confident.",
    "calibration_intercept": "Below 0 is too high overall, and above 0 too low.",
    "spiegelhalter_z": "A test of calibration. Beyond ±2 is suspect.",
    "log_loss": "A loss that punishes confident errors most.",
    "roc_auc": "How often a positive row ranks above a negative one.",
    "average_precision": "How purely the positives gather at the top.",
    "accuracy": "How often the likeliest class is right.",
}


@dataclass(frozen=True, eq=False)
class Assessment:
    rows: int
    estimates: dict[str, Estimate]
    floor: float
    """The calibration error that 95% of perfectly calibrated forecasts of these rows stay under."""
    calibrated: bool
    informative: bool
    """Whether it clearly beats the base rate's Brier score."""
    base_rate: float
    """Of the event in the first of the `curves`."""
    curves: dict[str, Curves]
    """Of the positive class; or of the top label and then of each class."""
    resampled_discrimination: Floats
    decision: Decision | None

    def __getitem__(self, metric: str) -> float:
        return self.estimates[metric].value

    @property
    def headline_curves(self) -> Curves:
        return next(iter(self.curves.values()))

    def metrics(self, prefix: str = "") -> dict[str, float]:
        """The flat form that MLflow and JSON get."""
        estimates, flat = dict(self.estimates), {"calibration_error_floor": self.floor}
        if self.decision:
            estimates["expected_cost"] = self.decision.cost
            flat["expected_cost_acting_on_all"] = self.decision.cost_acting_on_all
            flat["expected_cost_acting_on_none"] = self.decision.cost_acting_on_none
        for name, estimate in estimates.items():
            flat |= estimate.named(name)
        return {prefix + name: float(value) for name, value in flat.items()}


@dataclass(frozen=True, eq=False)
class _Event:
    """The assessment of one class against the rest."""

    estimates: dict[str, Estimate]
    floor: float
    curves: Curves
    resampled: dict[str, Floats]


def assess(
    predictions: Predictions, classes: Sequence[str], config: EvaluationConfig, seed: int = 0
) -> Assessment:
    with using_threads(1):
        bootstrap = Bootstrap.of(predictions, config.resamples, seed)
        events = {
            classes[at]: _assess_event(
                predictions.of_class(at), predictions, bootstrap, config, seed
            )
            for at in predictions.outputs
        }
        headline = predictions.headline()
        estimates = _over_classes([event.estimates for event in events.values()])
        estimates |= mean_scores(predictions, bootstrap) | slope_and_intercept(headline, bootstrap)
        estimates["spiegelhalter_z"] = spiegelhalter_z(headline, bootstrap)
        curves = {name: event.curves for name, event in events.items()}
        if not predictions.is_binary:
            top_label = _assess_event(headline, predictions, bootstrap, config, seed)
            curves = {TOP_LABEL: top_label.curves} | curves
        resampled = {
            name: np.sum([event.resampled[name] for event in events.values()], axis=0)
            for name in ("discrimination", "uncertainty")
        }
        brier = bootstrap.means(squared_errors(predictions), headline.weights)
    gain = estimates["brier_uncertainty"].value - estimates["brier"].value
    floor = float(np.mean([event.floor for event in events.values()]))
    return Assessment(
        len(predictions),
        {name: estimates[name] for name in METRICS},
        floor,
        calibrated=bool(estimates["calibration_error"].value <= floor + config.tolerance),
        informative=bool(gain > bootstrap.margin(resampled["uncertainty"] - brier) + 1e-12),
        base_rate=headline.mean(headline.outcomes),
        curves=curves,
        resampled_discrimination=resampled["discrimination"],
        decision=decide(headline, config.costs, bootstrap) if config.costs else None,
    )


def _over_classes(events: list[dict[str, Estimate]]) -> dict[str, Estimate]:
    """Brier's parts add up and the rest are averaged. So are the bounds, which is cautious."""
    combined = {}
    for name in events[0]:
        found = [event[name] for event in events if not np.isnan(event[name].value)]
        combine = np.sum if name.startswith("brier") else np.mean
        combined[name] = Estimate(*combine(found, axis=0).tolist()) if found else UNDEFINED
    return combined


def _assess_event(
    forecast: Forecast, rows: Predictions, bootstrap: Bootstrap, config: EvaluationConfig, seed: int
) -> _Event:
    rng, cells = np.random.default_rng(seed), Cells.of(forecast, config)
    residuals = forecast.outcomes - forecast.probabilities
    # Rows of a group erring together is noise. Rows of a month erring together is miscalibration.
    in_groups = design_effect(residuals, forecast.weights, rows.groups)
    in_time = design_effect(
        residuals, forecast.weights, None if rows.times is None else bootstrap.units
    )
    calibrated = cells.draw(cells.probabilities, config.resamples, rng, in_groups)
    ladder = Ladder.of(cells, calibrated, rng, max(in_groups, in_time))
    error, by_chance = ladder.estimate(cells.smooth_error)
    root_gain, _ = ladder.estimate(lambda frequencies: np.sqrt(cells.miscalibration(frequencies)))

    exact, resampled = Tally.exact(forecast), Tally.resampled(forecast, cells, bootstrap)
    base = uncertainty(bootstrap.share(exact.rate[0], resampled.rate))
    discrimination, discriminations = exact.discrimination()[0], resampled.discrimination()
    miscalibration = max(0.0, forecast.mean(residuals**2) - base.value + discrimination)
    # The isotonic fit finds the same false gain in both of these parts.
    false_gain = max(0.0, miscalibration - ((root_gain.low + root_gain.high) / 2) ** 2)
    unbiased = bootstrap.around(discrimination - false_gain, discriminations)
    estimates = {
        "calibration_error": error,
        "ece": ladder.estimate(cells.binned_error)[0],
        "brier_miscalibration": _holding(miscalibration, root_gain.low**2, root_gain.high**2),
        "brier_discrimination": _holding(discrimination, max(0, unbiased.low), unbiased.high),
        "brier_uncertainty": base,
        "roc_auc": bootstrap.share(exact.roc_auc()[0], resampled.roc_auc()),
        "average_precision": bootstrap.share(
            exact.average_precision()[0], resampled.average_precision()
        ),
    }
    return _Event(
        estimates,
        float(np.quantile(by_chance, 0.95)),
        reliability_curves(forecast, cells, calibrated),
        {"discrimination": discriminations, "uncertainty": resampled.rate * (1 - resampled.rate)},
    )


def _holding(value: float, low: float, high: float) -> Estimate:
    return Estimate(value, min(low, value), max(high, value))
