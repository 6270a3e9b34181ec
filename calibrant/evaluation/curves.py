"""Reliability curves and the histogram of probabilities, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.evaluation.bins import Bins, isotonic_rows
from calibrant.evaluation.predictions import Forecast

_HISTOGRAM_BINS = 25


@dataclass(frozen=True, eq=False)
class Curves:
    """Curves, with a band that holds the whole curve of 95% of perfectly calibrated forecasts."""

    binned: pd.DataFrame
    isotonic: pd.DataFrame
    """The curve without bins (CORP; Dimitriadis, Gneiting and Jordan, PNAS 2021)."""
    histogram: pd.DataFrame


def reliability_curves(forecast: Forecast, bins: Bins, calibrated: Floats) -> Curves:
    """Tabulate the curves. ``calibrated`` has ``(draws, bins)`` frequencies of a true forecast."""
    both = np.vstack([bins.frequencies, calibrated])
    binned = _with_band(bins.by_point(bins.probabilities), bins.by_point(both))
    binned["rows"] = np.bincount(bins.points, bins.rows).astype(int)
    edges = np.linspace(0, 1, _HISTOGRAM_BINS + 1) ** _stretch(forecast)
    shares, _ = np.histogram(forecast.probabilities, edges, weights=forecast.weights)
    return Curves(
        binned,
        _with_band(bins.probabilities, isotonic_rows(both, bins.shares)),
        pd.DataFrame({"from": edges[:-1], "to": edges[1:], "share": shares / shares.sum()}),
    )


def thresholds_for(forecast: Forecast) -> Floats:
    """Give 99 thresholds between 0 and 1, which lie closer at the low end for a rare event."""
    return (np.arange(1, 100) / 100) ** _stretch(forecast)


def _stretch(forecast: Forecast) -> int:
    return 2 if forecast.is_rare else 1


def _with_band(predicted: Floats, curves: Floats) -> pd.DataFrame:
    """Tabulate the first curve in a band of the others, which holds 95% of them whole.

    Each point's own band is stretched by one factor (Myllymäki et al., JRSS B 2017).
    """
    seen, drawn = curves[0].clip(0, 1), curves[1:].clip(0, 1)
    low, middle, high = np.quantile(drawn, [0.025, 0.5, 0.975], axis=0)
    below, above = np.maximum([middle - low, high - middle], drawn.std(axis=0) + 1e-9)
    reaches = np.maximum((middle - drawn) / below, (drawn - middle) / above).max(axis=1)
    stretch = np.quantile(reaches, 0.95, method="higher")
    low, high = np.clip([middle - stretch * below, middle + stretch * above], 0, 1)
    return pd.DataFrame(
        {"predicted": predicted, "observed": seen, "band_low": low, "band_high": high}
    )
