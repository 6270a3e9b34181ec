"""The addresses of the servers that `calibrant up` runs in this folder."""

import json
from pathlib import Path

PREFECT_PORT, MLFLOW_PORT = 4200, 5000


def addresses_file() -> Path:
    """Give the file in which `calibrant up` tells other commands its addresses."""
    return Path.cwd() / ".calibrant" / "addresses.json"


def served_addresses() -> dict[str, str]:
    """Read the running servers' addresses by name. There are none unless `up` is running."""
    try:
        return json.loads(addresses_file().read_bytes())
    except FileNotFoundError:
        return {}


def mlflow_address() -> str:
    """Give the address that the MLflow UI has now, or will have by default."""
    return served_addresses().get("mlflow", f"http://127.0.0.1:{MLFLOW_PORT}")
