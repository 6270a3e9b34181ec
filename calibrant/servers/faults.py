"""This module tells a fault that the user can mend, in the disk or a server, from a bug of ours.

Errors are told by their names and words, since importing their libraries would take seconds.
"""

import errno
import os
import re

from calibrant.errors import DISK_FULL, InputError, without_logins
from calibrant.workspace.folders import disk_is_full

_MLFLOW = {
    "Max retries": "The MLflow server stopped answering. Run this again once it is back.",
    r"UNAUTHENTICATED|code 401|\b401 Client": (
        "The MLflow server wants another login. Set MLFLOW_TRACKING_USERNAME and "
        "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
    ),
    r"PERMISSION_DENIED|code 403|\b403 Client|permission denied for|read-?only": (
        "The MLflow store does not let this user do that. Ask for the right to edit the "
        "experiment and the registered model, or log in as another user."
    ),
}


def users_cause(error: BaseException | None) -> str | None:
    """Say in one line what the user can mend, wherever in the chain of errors it lies."""
    while error is not None:
        if cause := _of_this_machine(error) or _of_mlflow(error) or _of_prefect(error):
            return without_logins(cause)
        error = error.__cause__ or error.__context__
    return DISK_FULL if disk_is_full() else None


def _of_this_machine(error: BaseException) -> str | None:
    number = getattr(error, "errno", None)
    if isinstance(error, InputError):
        return str(error)
    if number in (errno.ENOSPC, errno.EDQUOT) or re.search(
        "disk is full|No space left", str(error)
    ):
        return DISK_FULL
    if isinstance(error, PermissionError) or number in (
        errno.EROFS,
        errno.EFBIG,
        errno.ENAMETOOLONG,
    ):
        return f"{error}."
    if "Unknown scheme for proxy URL" in str(error):
        return (
            "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names a proxy that is not http, https or socks5."
        )
    return None


def _of_mlflow(error: BaseException) -> str | None:
    if not type(error).__module__.startswith("mlflow"):
        return None
    known = next((cause for words, cause in _MLFLOW.items() if re.search(words, str(error))), None)
    if not known and (type(error).__name__ == "RestException" or "API request" in str(error)):
        return f"The MLflow server refused a call: {str(error).splitlines()[0][:300]}"
    return known


def _of_prefect(error: BaseException) -> str | None:
    library, api = type(error).__module__.partition(".")[0], os.environ.get("PREFECT_API_URL")
    if type(error).__name__ == "PrefectHTTPStatusError":
        status = error.response.status_code  # type: ignore[attr-defined]
        if status in (401, 403):
            return (
                f"The Prefect server at {api} wants another login. "
                "Set PREFECT_API_AUTH_STRING, or for Prefect Cloud PREFECT_API_KEY."
            )
        if status >= 500:
            return f"The Prefect server at {api} failed with status {status}. See its log."
    if library == "httpx" and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"The certificate of {api} is not trusted. Set PREFECT_API_SSL_CERT_FILE."
    if library == "httpx" and re.search("Connect|Timeout|Read|Remote|Proxy", type(error).__name__):
        return f"The Prefect server at {api} stopped answering. Run this again once it is back."
    if "Found incompatible versions" in str(error):
        return f"The Prefect server at {api} is of another major version. Install that one."
    if re.match(r"\d+ validation errors? for \w*Settings", str(error)):
        first = error.errors()[0]  # type: ignore[attr-defined]
        return f"Prefect refuses its setting {first['loc'][-1]!r}: {first['msg']}."
    return None
