"""Every metric and curve of one set of predictions, and its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.config import EvaluationConfig
from calibrant.evaluation.bootstrap import UNDEFINED, Bootstrap, Estimate, design_effect
from calibrant.evaluation.costs import Decision, decide
from calibrant.evaluation.curves import Curves, reliability_curves
from calibrant.evaluation.gaps import GapSimulation, draw_calibrated
from calibrant.evaluation.metrics import (
    Tally,
    accuracy,
    observed_expected,
    proper_scores,
    slope_and_intercept,
    spiegelhalter_z,
    uncertainty,
)
from calibrant.evaluation.predictions import RARE, Forecast, Predictions
from calibrant.evaluation.verdict import (
    TOP_LABEL,
    Judgement,
    Verdict,
    forecasts_of,
    judge,
)
from calibrant.models.model import HeldOutResult
from calibrant.parallel import using_threads

_HUGE = 20.0
"""In log odds. JSON has no infinity."""
METRICS = {
    "calibration_error": "The mean gap between probability and frequency. 0 is perfect.",
    "ece": "The same gap, measured in bins.",
    "brier": "The mean squared error: miscalibration, less discrimination, plus uncertainty.",
    "brier_miscalibration": "What a perfect calibrator would take off the Brier score.",
    "brier_discrimination": "What telling the rows apart takes off it.",
    "brier_uncertainty": "The Brier score of always giving the base rate.",
    "observed_expected": "Events that happened over those predicted. Above 1, risks are too low.",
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
    """All that is measured of one set of predictions."""

    predictions: Predictions
    rows: int
    estimates: dict[str, Estimate]
    floor: float
    """Of perfectly calibrated forecasts of these rows, 95% have a calibration error under this."""
    judgement: Judgement
    informative: bool
    """Whether it clearly ranks better than chance, or beats the base rate's Brier."""
    base_rate: float
    """The rate of the event in the first of the `curves`."""
    predicted_rate: float
    curves: dict[str, Curves]
    """The curves of the positive class; or of the top label and then of each class."""
    recalibrated_brier: float
    """Roughly the Brier score that a good calibrator would give on new rows."""
    resampled: dict[str, Floats]
    """The Brier score and, if it is finite, the log loss, in each resample."""
    degrees_of_freedom: int
    decision: Decision | None

    def __getitem__(self, metric: str) -> float:
        return self.estimates[metric].value

    def stored(self) -> HeldOutResult:
        """Give the figures that a model keeps."""
        error = self.judgement.error
        return HeldOutResult(
            rows=self.rows,
            verdict=self.verdict,
            odds_error=(min(error.low, _HUGE), min(error.high, _HUGE)),
            estimates={name: it for name, it in self.estimates.items() if np.isfinite(it).all()},
        )

    def as_stored(self, result: HeldOutResult) -> "Assessment":
        """Put the figures that a model kept in place of those of its made-up rows."""
        low, high = result.odds_error
        error = replace(self.judgement.error, low=low, high=high)
        return replace(
            self,
            rows=result.rows,
            estimates=self.estimates | {key: Estimate(*it) for key, it in result.estimates.items()},
            judgement=replace(self.judgement, verdict=result.verdict, error=error),
        )

    @property
    def verdict(self) -> Verdict:
        """Say whether the error is shown to be within the margin, beyond it, or neither."""
        return self.judgement.verdict

    @property
    def passes(self) -> bool:
        """Say whether it passes the gate, which only the miscalibrated fail."""
        return self.verdict != "miscalibrated"

    @property
    def needs_recalibration(self) -> bool:
        """Say whether it is miscalibrated, yet knows something that a calibrator would keep."""
        return self.informative and not self.passes

    @property
    def is_rare(self) -> bool:
        """Say whether there are two classes, of which the positive one is rare."""
        return self.predictions.is_binary and self.base_rate < RARE

    @property
    def headline_curves(self) -> Curves:
        """Give the curves of the positive class, or else of the top label."""
        return next(iter(self.curves.values()))

    def metrics(self, prefix: str = "") -> dict[str, float]:
        """Give the flat form that MLflow and JSON get."""
        estimates, flat = dict(self.estimates), {"calibration_error_floor": self.floor}
        flat["odds_error_low"], flat["odds_error_high"] = self.judgement.error.factors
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
    recalibrated_brier: float
    resampled_uncertainty: Floats


def assess(
    predictions: Predictions,
    classes: Sequence[str],
    config: EvaluationConfig,
    seed: int = 0,
    *,
    luck: Mapping[str, float] | None = None,
) -> Assessment:
    """Measure predictions, with 95% intervals, and give their verdict.

    ``classes`` names the columns of the ``(rows, classes)`` probabilities. With more than two, each
    is measured against the rest. Predictions of the same rows with the same ``seed`` get the same
    resamples, so they can be compared in pairs. Out-of-fold ones come with their
    `luck_of_training`. docs/methods.md has the methods and their sources.
    """
    with using_threads(1):
        bootstrap = Bootstrap.of(predictions, config.resamples, seed)
        blocks = None if predictions.times is None else bootstrap.units
        forecasts = forecasts_of(predictions, classes)
        headline = next(iter(forecasts.values()))
        events = {
            classes[at]: _assess_event(forecasts[classes[at]], blocks, bootstrap, config, seed)
            for at in predictions.outputs
        }
        estimates = _over_classes([event.estimates for event in events.values()])
        scores, resampled = proper_scores([predictions], bootstrap)
        estimates |= scores | slope_and_intercept(headline, bootstrap)
        estimates["accuracy"] = accuracy(predictions, bootstrap)
        estimates["observed_expected"] = observed_expected(headline, bootstrap)
        estimates["spiegelhalter_z"] = spiegelhalter_z(headline, bootstrap)
        curves = {name: event.curves for name, event in events.items()}
        if not predictions.is_binary:
            bins, calibrated = draw_calibrated(headline, config, np.random.default_rng(seed))
            curves = {TOP_LABEL: reliability_curves(headline, bins, calibrated)} | curves
        found = judge(forecasts, config.margin, blocks=blocks, luck=luck)
    gain = estimates["brier_uncertainty"].value - estimates["brier"].value
    gains = sum(event.resampled_uncertainty for event in events.values()) - resampled["brier"]
    auc = estimates["roc_auc"]
    # Out of fold, a pattern of noise counts twice: each of two rows is fitted to judge the other.
    doubt = 1 if luck is None else np.sqrt(2)
    ranks = auc.value - 0.5 > doubt * (auc.value - auc.low)
    floor = float(np.mean([event.floor for event in events.values()]))
    return Assessment(
        predictions,
        len(predictions),
        {name: estimates[name] for name in METRICS},
        floor,
        found,
        informative=bool(ranks or gain > doubt * bootstrap.margin(gains) + 1e-12),
        base_rate=headline.mean(headline.outcomes),
        predicted_rate=headline.mean(headline.probabilities),
        curves=curves,
        recalibrated_brier=sum(event.recalibrated_brier for event in events.values()),
        resampled=resampled,
        degrees_of_freedom=bootstrap.degrees_of_freedom,
        decision=decide(headline, config.costs, bootstrap) if config.costs else None,
    )


def _over_classes(events: list[dict[str, Estimate]]) -> dict[str, Estimate]:
    """Add up Brier's parts and average the rest. So too the bounds, which is cautious."""
    combined = {}
    for name in events[0]:
        found = [event[name] for event in events if not np.isnan(event[name].value)]
        combine = np.sum if name.startswith("brier") else np.mean
        combined[name] = Estimate(*combine(found, axis=0).tolist()) if found else UNDEFINED
    return combined


def _assess_event(
    forecast: Forecast,
    blocks: Ints | None,
    bootstrap: Bootstrap,
    config: EvaluationConfig,
    seed: int,
) -> _Event:
    rng, residuals = np.random.default_rng(seed), forecast.outcomes - forecast.probabilities
    bins, calibrated = draw_calibrated(forecast, config, rng)
    effect = max(design_effect(residuals, forecast.weights, by) for by in (forecast.groups, blocks))
    simulation = GapSimulation.of(bins, calibrated, rng, effect)
    error, floor = simulation.estimate(bins.smooth_error)
    root_gain, _ = simulation.estimate(lambda drawn: np.sqrt(bins.miscalibration(drawn)))

    exact, resampled = Tally.exact(forecast), Tally.resampled(forecast, bins, bootstrap)
    base = uncertainty(bootstrap.share(exact.rate[0], resampled.rate))
    discrimination = exact.discrimination()[0]
    miscalibration = max(0.0, forecast.mean(residuals**2) - base.value + discrimination)
    # The isotonic fit finds the same false gain in both of these parts.
    false_gain = max(0.0, miscalibration - ((root_gain.low + root_gain.high) / 2) ** 2)
    unbiased = bootstrap.around(discrimination - false_gain, resampled.discrimination())
    estimates = {
        "calibration_error": error,
        "ece": simulation.estimate(bins.binned_error)[0],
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
        floor,
        reliability_curves(forecast, bins, calibrated),
        base.value - max(0.0, unbiased.value),
        resampled.rate * (1 - resampled.rate),
    )


def _holding(value: float, low: float, high: float) -> Estimate:
    return Estimate(value, min(low, value), max(high, value))


def with_repeats(
    first: Assessment, further: Sequence[Floats], config: EvaluationConfig, seed: int
) -> Assessment:
    """Average the proper scores over further ``(rows, classes)`` probabilities of the same rows.

    Scores are averaged, not probabilities, whose mean would be a better model than the one that
    ships. All else stays that of the first repeat, since the others add no rows.
    """
    if not further:
        return first
    rows = first.predictions
    repeats = [rows, *(replace(rows, probabilities=each) for each in further)]
    scores, resampled = proper_scores(repeats, Bootstrap.of(rows, config.resamples, seed))
    return replace(first, estimates=first.estimates | scores, resampled=resampled)
