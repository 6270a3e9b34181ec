"""Whether some rows are off beyond the forecast's overall error."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Flags, Floats, Ints
from calibrant.evaluation.odds import ONE_SIDED, recalibrated
from calibrant.evaluation.predictions import Forecast

_LARGEST_SHARE = 0.75
"""The error of more rows than this is the overall error."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """These are ``(rows, 4)`` weighted terms, whose sums over any rows give their score test.

    The columns are the residual as given, the residual after recalibrating, the information, and
    the variance. That is a third as seen and two thirds as implied, which takes the skew out of
    the test where events are few.
    """

    terms: Floats
    clusters: Ints | None

    @classmethod
    def of(cls, forecast: Forecast, clusters: Ints | None) -> "Residuals":
        """Recalibrate a forecast on all of its rows, and keep what is left."""
        given, weights = forecast.as_sampled(), forecast.as_sampled().weights
        fitted = recalibrated(given).probabilities
        left, spread = given.outcomes - fitted, fitted * (1 - fitted)
        terms = [
            given.outcomes - given.probabilities,
            left,
            spread,
            weights * (2 * spread + left**2) / 3,
        ]
        return cls(weights[:, None] * np.column_stack(terms), clusters)

    def take(self, rows: Ints | Flags) -> "Residuals":
        """Keep some rows, and take their mean error out of the recalibrated residuals."""
        terms = self.terms[rows]
        terms[:, 1] -= terms[:, 2] * terms[:, 1].sum() / max(terms[:, 2].sum(), 1e-300)
        return Residuals(terms, None if self.clusters is None else self.clusters[rows])

    def scores(self, sums: Floats) -> Floats:
        """Give the z of each set of rows, from the ``(..., 4)`` sums of its terms.

        That is the weaker of two: against the other rows, and against what the forecast says.
        It is 0 where they differ in sign, and above 0 where the event happens more often.
        """
        given, left, information, variance = np.moveaxis(sums, -1, 0)
        _, _, all_information, all_variance = self.terms.sum(axis=0)
        share = information / max(all_information, 1e-300)
        contrast = (1 - share) ** 2 * variance + share**2 * (all_variance - variance)
        beyond, off = left / np.sqrt(contrast + 1e-9), given / np.sqrt(variance + 1e-9)
        counts = (beyond * off > 0) & (share <= _LARGEST_SHARE)
        return np.sign(beyond) * np.minimum(np.abs(beyond), np.abs(off)) * counts

    def test(self, inside: Flags) -> tuple[float, float]:
        """Give the z of some rows, and a 95% lower bound on their shift in log odds."""
        sums = self.terms[inside].sum(axis=0)
        z = float(self.scores(sums))
        if not z:
            return 0.0, 0.0
        contrast = inside - sums[2] / self.terms[:, 2].sum()
        if self.clusters is not None:
            by_cluster = np.bincount(self.clusters, contrast * self.terms[:, 1])
            z /= np.sqrt(max(1, by_cluster @ by_cluster / (contrast**2 @ self.terms[:, 3])))
        shift = abs(sums[1]) / (contrast**2 @ self.terms[:, 2])
        return z, float(shift * (1 - ONE_SIDED / abs(z)))
