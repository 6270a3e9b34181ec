"""The environment variables that Prefect and MLflow read."""

import os
from urllib.parse import unquote, urlsplit

from calibrant.errors import without_logins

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
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def switch_telemetry_off() -> None:
    """Switch off the libraries' telemetry. Call this before importing MLflow."""
    os.environ.update(_NO_TELEMETRY)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def prepare_environment() -> None:
    """Make Prefect and MLflow quiet and private. Call this before importing either."""
    switch_telemetry_off()
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    _bypass_proxy_for_this_machine()
    _set_mlflow_login_apart()


def _bypass_proxy_for_this_machine() -> None:
    """Keep requests for our own servers from a proxy, whose 127.0.0.1 is another machine."""
    if not any(value and name.lower() in _PROXIES for name, value in os.environ.items()):
        return
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if given.strip() != "*":
        hosts = dict.fromkeys(filter(None, [*given.split(","), "127.0.0.1", "localhost"]))
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts)))


def _set_mlflow_login_apart() -> None:
    """Move a login from the tracking server's URL, which MLflow's errors quote, to its variables.

    It stays where there is a separate registry, since that would be sent the variables too.
    """
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if uri.startswith("http") and "@" in uri and os.environ.get("MLFLOW_REGISTRY_URI", uri) == uri:
        url = urlsplit(uri)
        if url.username and url.password:
            os.environ["MLFLOW_TRACKING_URI"] = without_logins(uri)
            os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(url.username)
            os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(url.password)
