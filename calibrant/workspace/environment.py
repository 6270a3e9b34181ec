"""The environment variables that keep Prefect and MLflow quiet and private."""

import os

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",  # About half a minute; MLflow's own default is four.
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PYTHONWARNINGS": "ignore:resource_tracker",  # joblib tells of all that it tidies after Ctrl-C.
}


def switch_telemetry_off() -> None:
    """Switch off the libraries' telemetry. Call this before importing MLflow."""
    os.environ.update(_NO_TELEMETRY)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def prepare_environment() -> None:
    """Switch off telemetry and chatter. Call this before importing MLflow or Prefect."""
    switch_telemetry_off()
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
