"""The Prefect flows and their deployments."""

from calibrant.workspace.environment import prepare_environment

prepare_environment()
