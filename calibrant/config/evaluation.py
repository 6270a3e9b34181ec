"""The settings of how candidates are measured and chosen."""

from typing import Annotated, Literal

from pydantic import (
    Field,
)

from calibrant.config.fields import Section, Texts


class Costs(Section):
    """What each kind of error costs. They set the threshold at which to act."""

    false_positive: Annotated[float, Field(gt=0)]
    """The cost of acting on a negative row."""
    false_negative: Annotated[float, Field(gt=0)]
    """The cost of missing a positive row."""

    @property
    def threshold(self) -> float:
        return self.false_positive / (self.false_positive + self.false_negative)


class EvaluationConfig(Section):
    """How candidates are measured and chosen."""

    bins: Annotated[int, Field(ge=2, le=100)] = 10
    """Bins of the reliability curve and of `ece`."""
    binning: Literal["quantile", "uniform"] = "quantile"
    """Bins of equal count or of equal width."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.005
    """How far above its noise floor a calibrated candidate's error may be."""
    resamples: Annotated[int, Field(ge=100, le=10_000)] = 500
    """Resamples behind each interval, noise floor and tie."""
    subgroups: Texts = []
    """Columns in whose groups calibration is checked. They need not be features."""
    costs: Costs | None = None
    """The costs of the two errors."""
