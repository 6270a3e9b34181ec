"""Fitted base models, as plain arrays where possible, which outlive the library that fitted them.

`SCORERS` is the one place where a kind of scorer is registered. Storage finds a scorer's parts by
its fields, and SHAP asks the scorer itself for its paths.
"""

from .additive import Additive
from .base import Scorer
from .blend import Blend
from .estimator import EstimatorScorer, PrefitScorer
from .kernel import Kernel
from .scorecard import Scorecard
from .scores import Scores
from .trees import Trees
from .wrapped import Wrapped

__all__ = [
    "SCORERS",
    "Additive",
    "Blend",
    "EstimatorScorer",
    "Kernel",
    "PrefitScorer",
    "Scorecard",
    "Scorer",
    "Scores",
    "Trees",
    "Wrapped",
]

SCORERS: dict[str, type[Scorer]] = {
    "additive": Additive,
    "scorecard": Scorecard,
    "kernel": Kernel,
    "trees": Trees,
    "blend": Blend,
    "foreign": EstimatorScorer,
    "trained": PrefitScorer,
    "scores": Scores,
    "wrapped": Wrapped,
}
"""Each kind under the name that stored models know it by."""
