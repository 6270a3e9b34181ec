import os
import socket
from unittest.mock import patch

import httpx
import pytest

from calibrant.servers.processes import HOST
from services import ask_prefect


@pytest.fixture(autouse=True)
def with_its_own_environment():
    with patch.dict(os.environ):
        yield


@pytest.fixture
def silent_mlflow():
    """An address that never answers, so that a night stays under way. It has a password."""
    with socket.create_server((HOST, 0)) as listener:
        yield f"http://me:s3cret@{HOST}:{listener.getsockname()[1]}"


@pytest.fixture
def shared_prefect(prefect):
    """The tests' Prefect server, which is left without deployments and claims."""
    yield prefect
    for things in ("deployments", "variables"):
        for each in ask_prefect(prefect, things):
            httpx.delete(f"{prefect}/{things}/{each['id']}", timeout=60)
