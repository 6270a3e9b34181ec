"""The settings of explanations."""

from typing import Annotated, Literal

from pydantic import Field

from .fields import Count, Section, Share, Texts
from .policy import Policy


class LimeConfig(Section):
    """LIME's neighbourhood and surrogate."""

    rows: Annotated[int, Field(ge=0)] | None = None
    """Rows that get LIME's rules beside SHAP's values. By default 10, fewer above 100 columns."""
    samples: Annotated[int, Field(ge=64)] = 2048
    """Neighbours to start with."""
    max_samples: Annotated[int, Field(ge=64)] = 16_384
    """The budget: neighbours are doubled up to here until the top five settle."""
    width: Annotated[float, Field(ge=0.2)] | None = None
    """The kernel width. By default it is chosen for each row from a sweep."""
    features: Count = 10
    """The most rules in an explanation."""
    feature_selection: Literal["highest_weights", "forward_selection", "lasso_path", "none"] = (
        "highest_weights"
    )
    """How lime picks those rules."""
    discretizer: Literal["quartile", "decile", "entropy"] = "quartile"
    """How lime cuts numbers into ranges."""


class ExplainConfig(Policy):
    """What is explained, and how closely. The first three settings are stored with the model."""

    bootstrap: Annotated[int, Field(ge=0, le=1000)] = 0
    """Bootstrap refits of the winner, for `predict --interval`. 40 give a 95% interval. Each takes
    as long as the winner's own training."""
    candidates: Literal["best", "all", "winner", "none"] = "best"
    """Which candidates to explain. `best` is the best of each model."""
    rows: Count | None = None
    """Rows behind the global SHAP figures. By default 200, and down to 20 above 100 columns."""
    ids: Texts = []
    """Rows to explain one by one, in place of the telling ones. Row numbers without `data.id`."""
    background: Literal["sample", "kmeans"] = "sample"
    """What a row is compared with: a balanced sample of made-up rows, or a k-means summary."""
    background_rows: Annotated[int, Field(ge=1, le=1000)] = 100
    """The size of that background."""
    tolerance: Share | None = None
    """Sample until every SHAP value's standard error is below this."""
    lime: LimeConfig = LimeConfig()
