"""The test of whether the champion tells the classes apart less well than its reference showed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr

from calibrant.arrays import Floats
from calibrant.config import MonitorConfig
from calibrant.evaluation.metrics import Tally
from calibrant.evaluation.predictions import Forecast, Predictions
from calibrant.models.model import CalibratedModel, group_size
from calibrant.monitoring.checks.results import (
    CheckResult,
    Strength,
    alert,
    passed,
    strength_of,
    waiting,
)
from calibrant.monitoring.watch import Watch

_FEW_EVENTS = 50


@dataclass(frozen=True)
class Fall:
    """The AUC of the reference and of new rows, averaged over the classes in both."""

    before: float
    after: float
    error: float
    """The standard error of their difference."""
    explained: float
    """How much of a fall the probabilities themselves imply, as rows that are more alike do."""
    events: int
    """The new rows that are not of the commonest class."""

    @classmethod
    def of(cls, model: CalibratedModel, now: Predictions) -> "Fall | None":
        """Measure it, unless the outcomes are all of one class."""
        then = Predictions(model.reference.outcomes, model.reference.probabilities)
        pairs = [(then.of_class(at), now.of_class(at)) for at in now.outputs]
        if (
            model.held_out
            and now.is_binary
            and np.bincount(then.outcomes, None, 2).min() < _FEW_EVENTS
        ):
            # AUC does not depend on the rate, so all of a rare class's held-out rows can count.
            said = model.calibrator.probabilities(model.held_out.scores)
            pairs = [(Predictions(model.held_out.outcomes, said).of_class(1), pairs[0][1])]
        pairs = [pair for pair in pairs if all(0 < each.outcomes.mean() < 1 for each in pair)]
        if not pairs:
            return None

        def mean(measure: Callable[[Forecast], float]) -> Floats:
            return np.mean([[measure(each) for each in pair] for pair in pairs], axis=0)

        implied = [[_implied_auc(e.of_class(at)) for at in now.outputs] for e in (then, now)]
        aucs, size = mean(_auc), group_size(now.groups)
        sizes = np.array([model.provenance.group_size or size, size])
        error = np.sqrt(mean(partial(_variance, auc=aucs.min())) @ sizes + 1e-12)
        explained = float(np.mean(implied[0]) - np.mean(implied[1]))
        events = len(now) - int(np.bincount(now.outcomes).max())
        return cls(aucs[0], aucs[1], error, max(0, explained), events)

    def strength(self, settings: MonitorConfig) -> Strength:
        """Grade the part of the fall that is not explained."""
        fall = self.before - self.after - self.explained
        # The AUC of a handful of events has a longer tail than the normal, so this is Student's t.
        p_value = stdtr(self.events, -fall / self.error)
        return strength_of(fall / settings.min_loss, p_value, settings)


def check_discrimination(now: Predictions, watch: Watch) -> CheckResult:
    """Alert when AUC has fallen by more than chance and a change in who is scored explain."""
    if (fall := Fall.of(watch.model, now)) is None:
        return waiting("discrimination", "The outcomes are all of one class.")
    detail = f"AUC is {fall.after:.3f}; it was {fall.before:.3f}."
    if fall.explained >= watch.settings.min_loss and fall.after < fall.before:
        detail += f" These rows are more alike, which explains a fall of {fall.explained:.3f}."
    needed = Strength.HINT if "discrimination" in watch.state.incidents else Strength.FOUND
    if fall.strength(watch.settings) < needed:
        return passed("discrimination", detail)
    return alert("discrimination", detail, "retrain")


def _auc(forecast: Forecast) -> float:
    return float(Tally.exact(forecast).roc_auc()[0])


def _implied_auc(forecast: Forecast) -> float:
    return _auc(replace(forecast, outcomes=forecast.probabilities))


def _variance(forecast: Forecast, auc: float) -> float:
    """Give the variance of an AUC of that size on these rows (Hanley and McNeil, 1982)."""
    auc, rows = max(auc, 0.5), len(forecast.weights) / (forecast.weights**2).mean()
    rate = forecast.mean(forecast.outcomes)
    few, many = sorted([rows * rate, rows * (1 - rate)])
    pairs = (few - 1) * (auc / (2 - auc) - auc**2) + (many - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return float((auc * (1 - auc) + pairs) / (few * many))
