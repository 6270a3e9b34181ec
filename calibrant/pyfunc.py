"""MLflow's way into a stored model. Every stored model names this module, so it never moves."""

from pathlib import Path
from typing import Any

import pandas as pd

from calibrant.models.model import CalibratedModel
from calibrant.models.storage import load_model


class _Served:
    def __init__(self, model: CalibratedModel) -> None:
        self._model = model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """``probability_<class>`` for each class, and ``prediction``."""
        return self._model.prediction_table(self._model.schema.values_of(rows))


def _load_pyfunc(path: str) -> _Served:
    return _Served(load_model(Path(path)))
