"""The sum of many probabilities, with a range for the outcomes' luck and the calibration's."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv, logit

from calibrant.arrays import Floats
from calibrant.evaluation.bootstrap import deal_units, design_effect
from calibrant.evaluation.predictions import Predictions
from calibrant.formatting import amount
from calibrant.models.model import CalibratedModel, CalibrationLine
from calibrant.results import Result

_TAIL = 0.025
_SUREST = 1e-4


class Total(Result):
    """The expected number of events, or the expected sum of their amounts, with a 95% range."""

    expected: float
    low: float
    high: float
    rows: int
    event: str
    column: str | None = None
    """The column of amounts, such as each loan's exposure."""

    @property
    def phrase(self) -> str:
        """Give the total in words, to follow "expect"."""
        what = f"of {self.column} in rows that are" if self.column else "to be"
        return (
            f"{amount(self.expected)} {what} {self.event!r} "
            f"(95% range: {amount(self.low)} to {amount(self.high)})"
        )


class Portfolio(NamedTuple):
    """Sums over rows from which their total follows. Those of several batches add up."""

    rows: float
    amount: float
    expected: float
    variance: float
    third_moment: float
    log_chance_of_none: float
    by_intercept: float
    by_slope: float
    """Derivatives of `expected` by the intercept and the slope of a `CalibrationLine`."""

    @classmethod
    def of(cls, probabilities: Floats, amounts: Floats | None = None) -> Self:
        """Sum ``(rows,)`` probabilities of one class. Without amounts, each row counts 1."""
        amounts = np.ones(len(probabilities)) if amounts is None else amounts
        variances = probabilities * (1 - probabilities)
        _, slopes = _line_terms(probabilities)
        return cls(
            len(amounts),
            amounts.sum(),
            float(amounts @ probabilities),
            float(amounts**2 @ variances),
            float(amounts**3 @ (variances * (1 - 2 * probabilities))),
            np.log1p(-np.minimum(probabilities[amounts > 0], 1 - 1e-12)).sum(),
            *amounts @ slopes,
        )

    def total(self, model: CalibratedModel, event: int, column: str | None = None) -> Total:
        """Give the total of the class at position ``event``, which ``model`` scored.

        The range lies around what the model's calibration line expects. Its variance adds that of
        independent outcomes to that of the line (the delta method).
        """
        kept = model.reference
        lines = model.provenance.calibration_lines or calibration_lines(
            Predictions(kept.outcomes, kept.probabilities, None, kept.groups)
        )
        gradient = np.array([self.by_intercept, self.by_slope])
        centre = self.expected + gradient @ lines[event].error
        variance = self.variance + gradient @ lines[event].covariance @ gradient
        # Where no event at all is likely enough, the upper tail gets the lower one's share too.
        may_be_none = self.log_chance_of_none > np.log(_TAIL)
        tails = np.array([_TAIL, 1 - _TAIL * (1 + may_be_none)])
        low, high = centre + _quantiles(tails, variance, self.third_moment)
        if column is None:
            low, high = np.ceil(low), np.floor(high + may_be_none / 2)
        low, high = np.clip([0 if may_be_none else low, high], 0, self.amount)
        return Total(
            expected=self.expected,
            low=min(low, self.expected),
            high=max(high, self.expected),
            rows=int(self.rows),
            event=model.target.classes[event],
            column=column,
        )


def calibration_lines(held_out: Predictions) -> list[CalibrationLine]:
    """Estimate each class's line by one Newton step from the diagonal, with a sandwich covariance.

    Groups and periods whose rows err together widen the covariance by their design effect.
    """
    related = held_out.groups is not None or held_out.times is not None
    units = deal_units(held_out, np.random.default_rng(0)) if related else None
    weights, lines = held_out.row_weights, []
    for position, probabilities in enumerate(held_out.probabilities.T):
        residuals = (held_out.outcomes == position) - probabilities
        terms, slopes = _line_terms(probabilities)
        inverse = np.linalg.pinv((weights * terms.T) @ slopes, rcond=1e-9)
        influence = (weights * residuals)[:, None] * terms @ inverse
        covariance = influence.T @ influence * design_effect(residuals, weights, units)
        error = influence.sum(axis=0)
        lines.append(CalibrationLine(error=error.tolist(), covariance=covariance.tolist()))
    return lines


def _line_terms(probabilities: Floats) -> tuple[Floats, Floats]:
    """Give ``(rows, 2)`` terms, 1 and the logit, and the probability's derivative by each."""
    bounded = np.clip(probabilities, _SUREST, 1 - _SUREST)
    terms = np.column_stack([np.ones(len(bounded)), logit(bounded)])
    return terms, terms * (bounded * (1 - bounded))[:, None]


def _quantiles(levels: Floats, variance: float, third_moment: float) -> Floats:
    """Give quantiles around 0 by the translated gamma approximation, which follows the skew."""
    if variance <= 0:
        return np.zeros(len(levels))
    shape = 4 / max(third_moment**2 / variance**3, 1e-6)
    if third_moment < 0:
        return (shape - gammaincinv(shape, 1 - levels)) * np.sqrt(variance / shape)
    return (gammaincinv(shape, levels) - shape) * np.sqrt(variance / shape)
