"""This module lets scikit-learn take a `Model` as a classifier that is fitted for good."""

import inspect
from typing import Any, Self

_HANDING_ON = ("calibrant.api.model", "sklearn.pipeline", "sklearn.frozen.", __name__)


class Fitted:
    """This is scikit-learn's protocol, without the cost of importing it."""

    def fit(self, X: Any = None, y: Any = None, **_: Any) -> Self:
        """Do nothing, as a ``FrozenEstimator`` does. `CalibratedSearchCV` makes a new model."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, string=True, categorical=True)
        return Tags("classifier", TargetTags(False), None, ClassifierTags(), input_tags=inputs)


def scikit_learn_is_asking() -> bool:
    """Tell whether the caller is scikit-learn's own code, and not a user's through a pipeline.

    Its scorers take ``classes_`` to be sorted, and have no way to be told otherwise. For the
    classes "good" and then "bad" they would report 1 - AUC, without a word.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_HANDING_ON):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("sklearn.")
