"""Faults that the user can mend, in the disk or a server, told from bugs of ours by their types."""

import errno
import os
import sqlite3
import ssl
import sys
from collections.abc import Iterator
from typing import Any
from urllib.request import getproxies

from calibrant.errors import DISK_FULL, InputError, without_logins
from calibrant.workspace.folders import disk_is_full

_MLFLOW_LOGIN = (
    "The MLflow server wants another login. Set MLFLOW_TRACKING_USERNAME and "
    "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
)
_MLFLOW_RIGHTS = (
    "The MLflow store does not let this user do that. Ask for the right to edit the "
    "experiment and the registered model, or log in as another user."
)
_NO_RIGHT = ("42501", "25006")
"""SQL's codes for a missing privilege and for a read-only transaction."""


def users_cause(error: BaseException) -> str | None:
    """Say in one line what the user can mend, or give None for a bug of ours."""
    errors: list[Any] = list(_chain(error))
    if refusal := next((each for each in errors if isinstance(each, InputError)), None):
        return without_logins(str(refusal))
    for each in reversed(errors):  # The deepest is the most exact.
        if cause := _of_this_machine(each) or _of_mlflow(each) or _of_prefect(each):
            return without_logins(cause)
    return DISK_FULL if disk_is_full() else None


def is_untrusted(error: BaseException) -> bool:
    """Tell whether a request failed on the server's certificate."""
    return any(isinstance(each, ssl.SSLCertVerificationError) for each in _chain(error))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Follow the causes. Libraries often wrap a foreign error without naming it as the cause."""
    while error is not None:
        yield error
        wraps = type(error).__module__ != "builtins" and not isinstance(
            error.__context__, InputError
        )
        error = error.__cause__ or (error.__context__ if wraps else None)


def _is(error: BaseException, module: str, name: str) -> bool:
    """Test an error's type without importing its library, which would take seconds."""
    return isinstance(error, getattr(sys.modules.get(module), name, ()))


def _of_this_machine(error: Any) -> str | None:
    number, sqlite_code = getattr(error, "errno", None), getattr(error, "sqlite_errorcode", None)
    if number in (errno.ENOSPC, errno.EDQUOT) or sqlite_code == sqlite3.SQLITE_FULL:
        return DISK_FULL
    if number in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EFBIG, errno.ENAMETOOLONG):
        return f"{error}."
    return None


def _of_mlflow(error: Any) -> str | None:
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if state in _NO_RIGHT or getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY"):
        return _MLFLOW_RIGHTS
    if _is(error, "requests", "RequestException"):  # Of our libraries, only MLflow uses it.
        if error.response is None:
            return "The MLflow server stopped answering. Run this again once it is back."
        status, refused = error.response.status_code, True
    elif _is(error, "mlflow.exceptions", "MlflowException"):
        status = error.get_http_status_code()
        refused = _is(error, "mlflow.exceptions", "RestException")
    else:
        return None
    other = f"The MLflow server refused a call: {str(error).splitlines()[0][:300]}"
    return {401: _MLFLOW_LOGIN, 403: _MLFLOW_RIGHTS}.get(status, other if refused else None)


def _of_prefect(error: Any) -> str | None:
    api = os.environ.get("PREFECT_API_URL")
    if _is(error, "prefect.exceptions", "PrefectHTTPStatusError"):
        if (status := error.response.status_code) in (401, 403):
            return (
                f"The Prefect server at {api} wants another login. "
                "Set PREFECT_API_AUTH_STRING, or for Prefect Cloud PREFECT_API_KEY."
            )
        if status >= 500:
            return f"The Prefect server at {api} failed with status {status}. See its log."
    if _is(error, "httpx", "TransportError"):
        if is_untrusted(error):
            return f"The certificate of {api} is not trusted. Set PREFECT_API_SSL_CERT_FILE."
        return f"The Prefect server at {api} stopped answering. Run this again once it is back."
    if _is(error, "pydantic", "ValidationError") and error.title.endswith("Settings"):
        first = error.errors()[0]
        return f"Prefect refuses its setting {first['loc'][-1]!r}: {first['msg']}."
    if type(error) is ValueError and any(map(_is_unknown_proxy, ("http", "https", "all"))):
        return (
            "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names a proxy that is not http, https or socks5."
        )
    return None


def _is_unknown_proxy(kind: str) -> bool:
    scheme, has_scheme, _ = getproxies().get(kind, "").partition("://")
    return bool(has_scheme) and scheme not in ("http", "https", "socks5", "socks5h")
