"""Reliability curves and the histogram of probabilities, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrant.arrays import Floats
from calibrant.evaluation.cells import Cells, isotonic_rows
from calibrant.evaluation.predictions import Forecast

_HISTOGRAM_BINS = 25


@dataclass(frozen=True, eq=False)
class Curves:
    """``band_low`` to ``band_high`` holds 95% of perfectly calibrated forecasts at each point."""

    binned: pd.DataFrame
    isotonic: pd.DataFrame
    """The bin-free curve (CORP)."""
    histogram: pd.DataFrame


def reliability_curves(forecast: Forecast, cells: Cells, calibrated: Floats) -> Curves:
    """``calibrated`` holds frequencies drawn from the forecast's own probabilities."""
    both = np.vstack([cells.frequencies, calibrated])
    binned = _with_band(cells.by_bin(cells.probabilities), cells.by_bin(both))
    binned["rows"] = np.bincount(cells.bins, cells.rows).astype(int)
    edges = np.linspace(0, 1, _HISTOGRAM_BINS + 1)
    shares, _ = np.histogram(
        forecast.probabilities, _HISTOGRAM_BINS, (0, 1), weights=forecast.weights
    )
    return Curves(
        binned,
        _with_band(cells.probabilities, isotonic_rows(both, cells.shares)),
        pd.DataFrame({"from": edges[:-1], "to": edges[1:], "share": shares / shares.sum()}),
    )


def _with_band(predicted: Floats, curves: Floats) -> pd.DataFrame:
    low, high = np.quantile(curves[1:], [0.025, 0.975], axis=0).clip(0, 1)
    observed = curves[0].clip(0, 1)
    return pd.DataFrame(
        {"predicted": predicted, "observed": observed, "band_low": low, "band_high": high}
    )
