"""The settings of how candidates are measured and chosen."""

import warnings
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from .fields import Count, Section, as_list

Factor = str | dict[str, list[float]]
"""A column's name, alone or with the cut points that make its groups."""
Subgroup = Factor | list[Factor]
"""A list of factors is their crossing."""
_FORMAT_1 = {"bins", "binning", "tolerance", "resamples", "subgroups", "costs"}
_NO_TOLERANCE = (
    "tolerance no longer decides a verdict. Remove it, and set evaluation.margin to the factor by "
    "which the odds may be off (by default 1.25)."
)


class Costs(Section):
    """What each kind of error costs. They set the threshold at which to act."""

    false_positive: Annotated[float, Field(gt=0)]
    """The cost of acting on a negative row."""
    false_negative: Annotated[float, Field(gt=0)]
    """The cost of missing a positive row."""

    @property
    def threshold(self) -> float:
        """Give the probability from which acting is cheaper than not."""
        return self.false_positive / (self.false_positive + self.false_negative)


class EvaluationConfig(Section):
    """How candidates are measured and chosen."""

    bins: Annotated[int, Field(ge=2, le=100)] = 10
    """Bins of the reliability curve and of `ece`."""
    binning: Literal["quantile", "uniform"] = "quantile"
    """Bins of equal count (of expected events, where they are rare) or of equal width."""
    margin: Annotated[float, Field(gt=1, le=10)] = 1.25
    """The factor by which the odds may be off. `calibrated` is shown to be within it, and `miscalibrated` beyond it."""  # noqa: E501
    resamples: Annotated[int, Field(ge=100, le=10_000)] = 500
    """Resamples behind each interval, noise floor and tie."""
    subgroups: Annotated[list[Subgroup], BeforeValidator(as_list)] = []
    """Groups to check: columns, cut points or crossings, as in `[job, {age: [60]}, [job, sex]]`."""
    segments: bool = True
    """Search the columns for segments where the winner is off."""
    grades: str | list[float] | None = None
    """A column of rating grades, or the probabilities at which one grade ends."""
    costs: Costs | None = None
    """The costs of the two errors."""
    capacity: Count | None = None
    """How many rows of a table you can act on. `predict` marks that many as `selected`."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_tolerance(cls, given: Any) -> Any:
        if isinstance(given, dict) and "tolerance" in given:
            raise ValueError(_NO_TOLERANCE)
        return given

    @field_validator("subgroups", mode="before")
    @classmethod
    def _check_subgroups(cls, given: Any) -> list[Subgroup]:
        return [
            list(map(_factor, each)) if isinstance(each, list | tuple) and each else _factor(each)
            for each in as_list(given)
        ]

    @field_validator("grades", mode="before")
    @classmethod
    def _check_grades(cls, given: Any) -> Any:
        if given is None or isinstance(given, str):
            return given
        cuts = _cut_points(given)
        if not all(0 <= cut <= 1 for cut in cuts):
            raise ValueError("cut points are probabilities, as in [0.01, 0.05, 0.2].")
        return cuts

    @property
    def columns(self) -> list[str]:
        """List the columns that the subgroups and grades are read from."""
        factors = [factor for each in self.subgroups for factor in as_list(each)]
        names = [each if isinstance(each, str) else next(iter(each)) for each in factors]
        return list(dict.fromkeys([*names, self.grades] if isinstance(self.grades, str) else names))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Validate a pickle's settings again, since an older one lacks some."""
        super().__setstate__(self.model_validate(migrated(state["__dict__"])).__getstate__())


def migrated(section: Any) -> Any:
    """Drop an earlier release's tolerance, with a warning unless it was stored as a default.

    Format 1 stored its default beside all other keys. No margin means the same as a tolerance.
    """
    if not isinstance(section, dict) or "tolerance" not in section:
        return section
    default = 0.005 if section.keys() == _FORMAT_1 else None
    if section["tolerance"] not in (None, default):
        warnings.warn(f"The config's {_NO_TOLERANCE}", stacklevel=1)
    return {key: value for key, value in section.items() if key != "tolerance"}


def _factor(given: Any) -> Factor:
    if isinstance(given, str | int | float):
        return str(given)
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError(
            "each entry is a column, one column with cut points, or a list of those to cross, "
            "as in [region, {age: [30, 60]}, [region, sex]]."
        )
    return {str(name): _cut_points(cuts) for name, cuts in given.items()}


def _cut_points(given: Any) -> list[float]:
    cuts = list(as_list(given))
    numbers = cuts and all(isinstance(cut, int | float) for cut in cuts)
    if not numbers or any(first >= second for first, second in pairwise(cuts)):
        raise ValueError(f"cut points are numbers in rising order, not {str(given)[:60]}.")
    return cuts
