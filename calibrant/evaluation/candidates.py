"""What is compared: any source of probabilities, and a base model with one calibrator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.movement import Movement
from calibrant.evaluation.predictions import Predictions
from calibrant.models.model import CalibratedModel

_OWN = "a user's own"
_SIMPLEST_FIRST = (
    "logistic",
    "naive_bayes",
    "spline",
    "tree",
    "svm",
    "forest",
    "boosting",
    _OWN,
    "blend",
)


@dataclass(frozen=True, eq=False)
class Contender:
    """A contender is whatever gives probabilities: a candidate, or a column in an audit."""

    name: str
    predictions: Predictions
    assessment: Assessment
    test: Assessment | None
    """This is the assessment of the test set, where there is one."""

    @property
    def base(self) -> str:
        """Name the base model, which candidates with different calibrators share."""
        return self.name

    @property
    def method(self) -> str | None:
        """Name the calibrator, if Calibrant fitted one."""
        return None

    def metrics(self) -> dict[str, float]:
        """Give all metrics by name, those of the test set with ``test_`` before them."""
        return self.assessment.metrics() | (self.test.metrics("test_") if self.test else {})


@dataclass(frozen=True, eq=False)
class Candidate(Contender):
    """A candidate's `predictions` and `assessment` are out of fold, for `Split.scored`."""

    model: CalibratedModel
    movement: Movement | None = None
    """A model that came trained has no fold models, and so none."""

    def metrics(self) -> dict[str, float]:
        """Give a contender's metrics, and how far rows move between the fold models."""
        return super().metrics() | (self.movement.metrics() if self.movement else {})

    @property
    def base(self) -> str:
        """Name the base model as the config does."""
        return self.model.provenance.base

    @property
    def method(self) -> str:
        """Name the calibrator."""
        return self.model.calibrator.method

    @property
    def kind(self) -> str:
        """Name the built-in model behind it, whatever the config calls it, or else a user's own."""
        settings = self.model.provenance.base_settings
        kind = settings.estimator or self.base
        return kind if kind in _SIMPLEST_FIRST and not settings.came_trained else _OWN

    @property
    def complexity(self) -> tuple[int, bool]:
        """Order candidates from the simplest: by kind of model, and then raw before calibrated."""
        return _SIMPLEST_FIRST.index(self.kind), self.method != "raw"


Entry = TypeVar("Entry", bound=Contender, covariant=True)


def best_of_each_model(ranked: Sequence[Entry]) -> list[Entry]:
    """Keep the first candidate of each base model, in order."""
    best: dict[str, Entry] = {}
    for each in ranked:
        best.setdefault(each.base, each)
    return list(best.values())
