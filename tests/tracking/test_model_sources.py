import mlflow
import numpy as np
import pytest

from calibrant.errors import InputError
from calibrant.tracking.model_sources import open_trained
from calibrant.tracking.store import open_store
from user_models import fitted, table


def test_a_scikit_learn_model_is_found_by_every_reference_that_mlflow_has():
    old, new, store = fitted("forest", trees=3), table(20), open_store()
    options = {"pip_requirements": [], "serialization_format": "cloudpickle"}
    mlflow.sklearn.save_model(old, "saved", **options)
    mlflow.set_tracking_uri(store.uri)
    try:
        with mlflow.start_run(experiment_id=store.experiment("theirs")) as run:
            logged = mlflow.sklearn.log_model(old, name="m", registered_model_name="old", **options)
    finally:
        mlflow.set_tracking_uri(None)
    for reference in ("saved", logged.model_uri, f"runs:/{run.info.run_id}/m", "models:/old/1"):
        found = open_trained(reference)
        np.testing.assert_array_equal(found.predict_proba(new), old.predict_proba(new))
    with pytest.raises(InputError, match="no registered model 'odl'"):
        open_trained("odl")
