"""The model that users hold. Pickles name this module, so it never moves."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from calibrant.arrays import Floats
from calibrant.errors import InputError
from calibrant.models.model import CalibratedModel
from calibrant.models.storage import load_model, save_model


class Model:
    """A classifier with calibrated probabilities. Get one from `load` or `CalibratedSearchCV`."""

    def __init__(self, _model: CalibratedModel, /) -> None:
        self._model = _model

    def __repr__(self) -> str:
        name, target = self._model.name, self._model.target
        return f"<Model {name} of {target.name!r}, classes {list(target.classes)}>"

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of the probabilities. Of two, the second is the positive."""
        return self._model.classes.copy()

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """``(rows, classes)`` probabilities. Columns are found by name; others are ignored."""
        return self._model.probabilities(self._model.schema.values_of(frame))

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """The likeliest class or, for a model with costs, the one with the lower expected cost."""
        return self._model.decisions(self.predict_proba(frame))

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


def load(model: str | Path) -> Model:
    """Load the champion of a registered name, the model at an MLflow URI, or a model's folder.

    The store is ``./mlruns`` unless ``MLFLOW_TRACKING_URI`` is set.
    """
    from calibrant.tracking.fetching import fetch_model

    return Model(fetch_model(model))


def unwrapped(model: object) -> CalibratedModel:
    if not isinstance(model, Model):
        raise InputError(
            f"A {type(model).__name__} is no Calibrant model. "
            "Pass what calibrant.load gives, or a search's best_model_."
        )
    return model._model
