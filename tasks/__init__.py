"""Prefect tasks: thin, typed calls into the library."""

from calibrant.workspace.environment import prepare_environment

prepare_environment()
