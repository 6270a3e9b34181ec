"""Fitted base models, as plain arrays where possible, which outlive the library that fitted them.

`SCORERS` is the one place where a kind of scorer is registered. Storage finds a scorer's parts by
its fields, and SHAP asks the scorer itself for its paths.
"""

from calibrant.models.scorers.additive import Additive
from calibrant.models.scorers.base import Link, Scorer
from calibrant.models.scorers.blend import Blend
from calibrant.models.scorers.estimator import EstimatorScorer, PrefitScorer
from calibrant.models.scorers.kernel import Kernel
from calibrant.models.scorers.scores import Scores
from calibrant.models.scorers.trees import Trees
from calibrant.models.scorers.wrapped import Wrapped

__all__ = [
    "SCORERS",
    "Additive",
    "Blend",
    "EstimatorScorer",
    "Kernel",
    "Link",
    "PrefitScorer",
    "Scorer",
    "Scores",
    "Trees",
    "Wrapped",
]

SCORERS: dict[str, type[Scorer]] = {
    "additive": Additive,
    "kernel": Kernel,
    "trees": Trees,
    "blend": Blend,
    "foreign": EstimatorScorer,
    "trained": PrefitScorer,
    "scores": Scores,
    "wrapped": Wrapped,
}
"""Each kind under the name that stored models know it by."""
