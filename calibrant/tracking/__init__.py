"""The only code that imports MLflow: runs, the registry, and the history of nights."""

from calibrant.workspace import prepare_environment

prepare_environment()
