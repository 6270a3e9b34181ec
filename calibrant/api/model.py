"""The model that users hold. Pickles name this module, so it never moves."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from calibrant.arrays import Floats
from calibrant.columns.table import paired
from calibrant.errors import InputError, listing
from calibrant.models.model import CalibratedModel
from calibrant.models.storage import load_model, save_model


class ClassOrderError(Exception):
    """Classes that are not sorted. It is no ValueError, which a ``Pipeline`` would swallow."""


class Fitted:
    """scikit-learn's protocol for a fitted classifier, implemented without importing it."""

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


class Model(Fitted):
    """A classifier with calibrated probabilities. Get one from `load` or `CalibratedSearchCV`."""

    def __init__(self, _model: CalibratedModel, /) -> None:
        self._model = _model

    def __repr__(self) -> str:
        name, target = self._model.name, self._model.target
        return f"<Model {name} of {target.name!r}, classes {list(target.classes)}>"

    @property
    def classes_(self) -> NDArray[Any]:
        """Give the classes in the order of the probabilities. Of two, the second is positive."""
        return self._model.classes

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """Give ``(rows, classes)`` probabilities. Columns are found by name, others ignored."""
        return self._model.probabilities(self._model.schema.values_of(frame))

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """Give each row's likeliest class or, with costs, the one with the lower expected cost."""
        return self._model.decisions(self.predict_proba(frame))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of rows that `predict` gets right, which is scikit-learn's default."""
        model = self._model
        y, sample_weight = paired(X, y, "y"), paired(X, sample_weight, "sample_weight")
        outcomes, unknown = model.target.read(pd.Series(np.ravel(y)), model.schema.notation)
        if unknown:
            raise InputError(f"y has classes that the model lacks: {listing(unknown)}.")
        right = model.predicted_classes(self.predict_proba(X)) == outcomes
        weights = (outcomes >= 0) * np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(right, weights=weights))

    def as_estimator(self) -> "ModelEstimator":
        """Give a scikit-learn classifier, with the sorted classes that its tools expect."""
        return ModelEstimator(self)

    def save(self, folder: str | Path) -> Path:
        """Write a folder that `load`, ``--model`` and MLflow's server take, and give its path.

        It replaces a model that was saved there, and nothing else.
        """
        from calibrant.tracking.saved_models import save_to_folder

        save_to_folder(self._model, Path(folder))
        return Path(folder)

    def register(self, name: str) -> str:
        """Make this a new version of a registered model, and give that version's URI.

        As after a run, the first version is the champion, and a later one the challenger.
        """
        from calibrant.tracking.saved_models import register_model

        return f"models:/{name}/{register_model(self._model, name)}"

    def __sklearn_tags__(self) -> Any:
        """Stop scikit-learn's tools where they would take one class's column for another's."""
        classes = self.classes_.tolist()
        if classes != sorted(classes):
            raise ClassOrderError(
                f"This model's classes are in the order {classes}, and scikit-learn takes them to "
                "be sorted. Give it model.as_estimator() instead."
            )
        return super().__sklearn_tags__()

    def __getstate__(self) -> dict[str, bytes]:
        """A pickle holds the files of the stored format, so it opens in later releases too."""
        with tempfile.TemporaryDirectory() as scratch:
            save_model(self._model, folder := Path(scratch, "model"))
            return {file.name: file.read_bytes() for file in folder.iterdir()}

    def __setstate__(self, files: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            self._model = load_model(Path(folder))


class ModelEstimator(Fitted):
    """A `Model` as a scikit-learn classifier. Get one from `Model.as_estimator`."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __repr__(self) -> str:
        return f"{self.model!r}.as_estimator()"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give no parameters: a fitted model has none to tune."""
        return {}

    @property
    def classes_(self) -> NDArray[Any]:
        """Give the classes, sorted."""
        return np.sort(self.model.classes_)

    def predict_proba(self, X: Any) -> Floats:
        """Give ``(rows, classes)`` probabilities, in the order of ``classes_``."""
        return self.model.predict_proba(X)[:, self.model.classes_.argsort()]

    def predict(self, X: Any) -> NDArray[Any]:
        """Give what the model's `predict` gives."""
        return self.model.predict(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the share of rows that `predict` gets right."""
        return self.model.score(X, y, sample_weight)


def load(model: str | Path) -> Model:
    """Load the champion of a registered name, the model at an MLflow URI, or a model's folder.

    The store is ``./mlruns`` unless ``MLFLOW_TRACKING_URI`` is set.
    """
    from calibrant.tracking.model_sources import open_model

    return Model(open_model(model))


def unwrapped(model: object) -> CalibratedModel:
    """Give the model that the other layers pass around, and refuse any other object."""
    if not isinstance(model, Model):
        raise InputError(
            f"A {type(model).__name__} is no Calibrant model. "
            "Pass what calibrant.load gives, or a search's best_model_."
        )
    return model._model
