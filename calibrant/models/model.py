"""The calibrated model, which is what gets served, explained and monitored."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import expit

from ..arrays import Flags, Floats, Ints, complete, sample_rows
from ..columns.cases import CaseRoles
from ..columns.schema import Schema
from ..columns.target import Target
from ..config import ModelConfig, Policy
from ..config.evaluation import Subgroup
from .calibrators import Calibrator
from .made_up import Cases, ranges_of
from .scorers import Scorer
from .scorers.scorecard import EVEN_ODDS, Scorecard

REFERENCE_ROWS = 10_000
_TIE_BREAK = 1e-6


@dataclass(frozen=True, eq=False)
class Background:
    """Made-up rows like those of training, which explanations compare a row with."""

    sample: Floats
    """Values of up to 1,000 rows, from which LIME draws neighbours."""
    values: Floats
    """SHAP's background."""
    weights: Floats
    ranges: Floats | None = None
    """``(2, columns)``: the range of all training rows, rounded outwards. Not in format 1."""
    complete: Flags | None = None
    """``(columns,)``: whether no training row had a blank there. Not in format 1."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Made-up rows like the held-out ones, which monitoring compares new rows with.

    A row's probabilities go with its outcome, and only roughly with its values.
    """

    values: Floats
    outcomes: Ints
    probabilities: Floats
    groups: Ints | None = None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Made-up scores like those of rows that the scoring fit had not seen, for conformal sets.

    Each class is sampled by itself, so that a rare one keeps all of its rows.
    """

    scores: Floats
    outcomes: Ints


@dataclass(frozen=True, eq=False)
class Refit:
    """The model as it comes out of one bootstrap sample of the training rows."""

    scorer: Scorer | None
    """A model that came trained has one scorer, which its refits do not repeat."""
    calibrator: Calibrator


class CalibrationLine(BaseModel, frozen=True):
    """The line through one class's held-out reliability curve, on the logit scale."""

    error: tuple[float, float]
    """Its intercept and slope, less the 0 and 1 of perfect calibration."""
    covariance: tuple[tuple[float, float], tuple[float, float]]


class HeldOutResult(BaseModel):
    """What the run measured on the real rows that the reference stands for."""

    rows: int
    verdict: Literal["calibrated", "miscalibrated", "inconclusive"]
    odds_error: tuple[float, float]
    """The bounds, in log odds."""
    estimates: dict[str, tuple[float, float, float]]
    """Each metric that is finite, with its interval."""


class Provenance(BaseModel, frozen=True):
    """How a model was made. It is stored, so a new field needs a default."""

    calibrant: str
    scikit_learn: str
    data: str
    data_digest: str
    training_rows: int
    seed: int
    base: str
    """The name of the base model in the config."""
    base_settings: ModelConfig
    hyperparameters: dict[str, str]
    members: dict[str, ModelConfig] = {}
    """The settings of each model that a blend was offered."""
    shares: dict[str, float] = {}
    """A blend gives each of them this share of its weight."""
    monotone: dict[str, Literal["increasing", "decreasing"]] = {}
    calibrate_by: list[str] = []
    unused: list[str] = []
    """The base model does not see these columns, which are only there to calibrate by."""
    origin: str | None = None
    """How a night built this model from the champion, if one did."""
    columns: list[str] = []
    """All the columns of the training table, features or not."""
    group: str | None = None
    weight: str | None = None
    horizon: str | None = None
    follow_up: str | None = None
    trained_until: float | None = None
    """The whole day or unit by which 95% of the rows had come, where they had a time."""
    subgroups: list[Subgroup] = []
    ordered: bool = False
    """Whether the rows were in order of time."""
    group_size: float | None = None
    """See `group_size`. None where the rows had no groups."""
    calibration_rows: int | None = None
    """How many rows the calibrator was fitted on, if not on the training rows."""
    luck: dict[str, float] = {}
    """The variance that fitting left in the log odds of each class, and of the top label."""
    calibration_lines: list[CalibrationLine] = []
    """One for each class. Formats 1 and 2 have none."""
    result: HeldOutResult | None = None
    capacity: int | None = None
    repeated_share: float | None = None
    """Share of the training rows whose values all equal those of an earlier one. From format 3."""
    min_cases: int | None = None
    """The fewest rows behind a stored level, word or centroid. Formats 1 and 2 had no such rule."""
    min_groups: int | None = None
    """The fewest groups behind one, where the rows had groups."""
    rare_levels: int = 0
    """How many rarer levels the schema names all the same, for a user's own model."""


@dataclass(frozen=True, eq=False)
class CalibratedModel:
    """A model of values (see `calibrant.columns.schema`). Users get it in a `calibrant.Model`."""

    name: str
    schema: Schema
    target: Target
    scorer: Scorer
    calibrator: Calibrator
    background: Background
    reference: Reference
    threshold: float | None
    provenance: Provenance
    policy: Policy = field(default_factory=Policy)
    held_out: HeldOut | None = None
    refits: tuple[Refit, ...] = ()
    fingerprints: Ints | None = field(default=None, repr=False)
    """Hashes of the training table's rows. They stay in the team's store, and never ship."""
    has_real_rows: bool = False
    """Whether the background and the reference are real rows, as in formats 1 and 2."""

    def seen_rows(self, values: Floats) -> Flags | None:
        """Flag the ``(rows, columns)`` values that equal a training row's, or None if not known.

        See `Provenance.repeated_share` for how often that happens by chance.
        """
        if self.fingerprints is None:
            return None
        return np.isin(fingerprints_of(values), self.fingerprints)

    @property
    def roles(self) -> CaseRoles:
        """Give the roles of the training table's columns."""
        made, schema = self.provenance, self.schema
        return CaseRoles(
            schema.id, made.group, schema.time, made.horizon, made.follow_up, made.weight
        )

    @cached_property
    def ranges(self) -> Floats:
        """Give each column's range in training, or else in the stored rows, rounded outwards."""
        if self.background.ranges is not None:
            return self.background.ranges
        stored = np.vstack([self.background.sample, self.reference.values])
        return ranges_of(self.schema, stored, Cases.of(np.arange(len(stored)), None))

    @cached_property
    def classes(self) -> NDArray[Any]:
        """Give the target's classes in the type that pandas would have read them as."""
        labels = self.target.classes
        if self.target.is_text:
            return np.array(labels, object)
        if all(re.fullmatch(r"0|-?[1-9]\d{0,14}", label) for label in labels):
            return np.array([int(label) for label in labels])
        if set(labels) == {"False", "True"}:
            return np.array([label == "True" for label in labels])
        return np.array(labels, object)

    def probabilities(self, values: Floats) -> Floats:
        """Give the ``(rows, classes)`` probabilities of ``(rows, columns)`` values."""
        return self.calibrator.probabilities(self.scorer.scores(values))

    def outputs(self, values: Floats) -> Floats:
        """Give the probabilities of the modelled classes alone."""
        return self.calibrator.outputs(self.scorer.scores(values))

    def untied(self, scores: Floats) -> Floats:
        """Give ``(rows, classes)`` probabilities, raised by a trifle that grows with the score.

        That orders the rows on a plateau of the calibrator, as isotonic regression has.
        """
        return self.calibrator.probabilities(scores) + _TIE_BREAK * complete(expit(scores))

    def predicted_classes(self, probabilities: Floats) -> Ints:
        """Give the position of each row's likeliest class or, with costs, of the cheaper one."""
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        return (probabilities[:, 1] >= self.threshold).astype(int)

    def decisions(self, probabilities: Floats) -> NDArray[Any]:
        """Name each row's predicted class."""
        return self.classes[self.predicted_classes(probabilities)]

    def prediction_table(self, values: Floats) -> pd.DataFrame:
        """What `calibrant predict` writes and a served model answers."""
        probabilities = self.probabilities(values)
        names = [f"probability_{label}" for label in self.target.classes]
        table = pd.DataFrame(probabilities, columns=names)
        table["prediction"] = self.decisions(probabilities)
        if isinstance(card := self.scorer, Scorecard):
            points = card.base_points + card.points(values).sum(axis=1).astype(int)
            table["points"] = EVEN_ODDS + self.points_sign * points
        return table

    @property
    def points_sign(self) -> int:
        """Give what turns a scorecard's own points into those shown, of which more are safer."""
        if (adverse := self.policy.adverse_class) in (None, self.target.classes[1]):
            return -1
        return -1 if self.target.read(pd.Series([adverse]), self.schema.notation)[0][0] == 1 else 1


def fingerprints_of(values: Floats) -> Ints:
    """Hash each row of ``(rows, columns)`` values to 64 bits."""
    alike = np.where(np.isnan(values), np.nan, values + 0.0)  # NaN and 0 each have several forms.
    return pd.util.hash_pandas_object(pd.DataFrame(alike), index=False).to_numpy()


def group_size(groups: Ints | None) -> float:
    """Give the size of the average row's group: how many rows may be worth as little as one."""
    return 1.0 if groups is None else float(np.bincount(groups)[groups].mean())


def representative_rows(rows: int, weights: Floats | None, most: int, seed: int) -> Ints:
    """Draw a sample that stands for the weighted rows without weights of its own."""
    if weights is None:
        return sample_rows(rows, most, seed)
    worth = round(weights.sum() ** 2 / (weights**2).sum())
    rng = np.random.default_rng(seed)
    # Evenly spaced draws repeat a row no more often than its weight asks.
    points = (np.arange(count := min(most, worth)) + rng.random()) / count
    return rng.permutation(np.searchsorted(np.cumsum(weights)[:-1] / weights.sum(), points))
