"""MLflow's way into a stored model. Every stored model names this module, so it never moves."""

from pathlib import Path
from typing import Any

import pandas as pd

from .columns.requests import read_request
from .decisions.answers import Request, answer
from .decisions.uncertainty import has_unseen_cells
from .errors import InputError
from .models.model import CalibratedModel
from .models.storage import load_model


class _Served:
    def __init__(self, model: CalibratedModel) -> None:
        self._model = model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Give ``probability_<class>``, ``prediction`` and whatever ``params`` asks for."""
        try:
            reading = read_request(self._model.schema, rows)
            # MLflow makes a blank of a key that a record lacks, and a client sees no warning.
            if has_unseen_cells(self._model, reading):
                params = (params or {}) | {"unusual": True}
            return answer(self._model, reading, Request(**params or {}))
        except InputError as error:
            raise _bad_request(str(error)) from None


def _bad_request(cause: str) -> InputError:
    """Make the error that MLflow's server turns into a 400 whose message is the cause."""
    from mlflow.exceptions import MlflowException
    from mlflow.protos.databricks_pb2 import BAD_REQUEST

    class BadRequest(MlflowException, InputError):
        def serialize_as_json(self) -> str:
            self.message = cause  # The server has put the whole request before it.
            return super().serialize_as_json()  # type: ignore[no-untyped-call]

    return BadRequest(cause, BAD_REQUEST)


def _load_pyfunc(path: str) -> _Served:
    return _Served(load_model(Path(path)))
