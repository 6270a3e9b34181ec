"""The verdict for each period of rows that are in time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from calibrant.arrays import Ints
from calibrant.columns.schema import Column
from calibrant.config import Config
from calibrant.data.splits import periods_of
from calibrant.evaluation.predictions import Predictions
from calibrant.evaluation.subgroups import subgroup_table
from calibrant.evaluation.summary import Period
from calibrant.formatting import percent

_PERIODS = 6


def backtest(
    parts: Sequence[Predictions], time: Column | None, classes: Sequence[str], config: Config
) -> list[Period]:
    """Judge each part as a period, like a subgroup. A single part is first cut into periods."""
    if time is None or any(part.times is None for part in parts):
        return []
    whole = Predictions.joined(parts)
    assert whole.times is not None
    numbers: Ints = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    if len(parts) == 1:
        numbers = periods_of(whole.times, [1 / _PERIODS] * _PERIODS)
    spans = pd.Series(whole.times).groupby(numbers).agg(["min", "max"])
    names = {
        number: " to ".join(dict.fromkeys(_when(time, end) for end in ends))
        for number, *ends in spans.itertuples()
    }
    labels = pd.Categorical(pd.Series(numbers).map(names), list(dict.fromkeys(names.values())))
    table = subgroup_table(whole, classes, pd.DataFrame({time.name: labels}), config)
    found = table.astype(object).where(table.notna(), None).rename(columns={"group": "period"})
    return [Period(**each) for each in found.to_dict("records")] if len(found) > 1 else []


def _when(time: Column, value: float) -> str:
    return time.text(np.floor(value)) if time.kind == "date" else f"{value:.10g}"


def warn_of_periods(periods: Sequence[Period], name: str) -> Iterator[str]:
    """Warn if a forecast would not have held as time went on.

    A period's model saw only part of the rows, and so can be off by the luck of its fit. That
    explains neither a rate that is far off, nor an error in most periods.
    """
    off = [each for each in periods if each.verdict == "miscalibrated"]
    if told := [each for each in off if _is_far_off(each)] or off * (2 * len(off) > len(periods)):
        yield (
            f"{name} would have been miscalibrated in {len(off)} of {len(periods)} periods. In "
            f"{told[-1].period}, it said {percent(told[-1].predicted)} and "
            f"{percent(told[-1].observed)} happened. Expect to recalibrate it as time goes on."
        )


def _is_far_off(period: Period) -> bool:
    """Allow the fit as much luck as the period's own rows have."""
    gap = period.observed - period.predicted
    return bool(abs(gap) > np.sqrt(2) * ((period.gap_high or 0) - gap))
