"""Prefect flows and their deployments."""

from calibrant.workspace import prepare_environment

prepare_environment()
