"""The settings of the splits and of each model."""

from typing import Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    model_validator,
)

from .fields import Count, Section, Text, Texts

BLEND_MEMBERS = ("logistic", "spline", "svm", "forest", "boosting", "pairs")
GIVEN = "(an object in Python)"
"""What stands in a model's settings for an estimator that no config can describe."""


class SplitConfig(Section):
    """How rows are held out."""

    test_size: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of rows that checks the result, and takes no part in the choice."""
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    """Cross-validation folds."""
    ordered: bool = False
    """The rows are in time order, though no column says so."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """How often the folds are dealt anew. More steady the choice on a small table."""
    refit: bool | None = None
    """Ship a model fitted on all rows, after the test set has reported. By default it is, unless the test set is a file of its own."""  # noqa: E501


class ModelConfig(Section):
    """One model's settings. Any other key is a hyperparameter of its estimator."""

    model_config = ConfigDict(extra="allow")

    estimator: str | None = None
    """A built-in model or the import path of a classifier or pipeline. By default the name."""
    search: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Hyperparameter values to try, inside each fold."""
    search_trials: Count = 12
    """The most combinations to try."""
    trained: Text | None = None
    """A fitted model that has not seen these rows: its file, registered name or MLflow URI."""
    classes: Texts = []
    """The classes of a `trained` model in its own order, if it only numbers them."""
    scores: Texts = []
    """The column with a model's logged probabilities, or one a class, named to end in it."""
    members: Texts = []
    """The models in a `blend`: listed or built-in ones. By default the other listed models."""

    @model_validator(mode="after")
    def _trained_stands_alone(self) -> Self:
        others = self.model_extra or self.estimator or self.search or self.members
        if (self.came_trained and others) or (self.trained and self.scores):
            raise ValueError("a trained model is only calibrated, and takes no other setting.")
        if self.classes and not self.trained:
            raise ValueError("classes is a setting of a trained model alone.")
        return self

    @property
    def came_trained(self) -> bool:
        """Say whether the model is only calibrated, and never fitted."""
        return bool(self.trained or self.scores)
