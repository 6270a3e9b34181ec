"""Prefect tasks: thin, typed calls into the library."""

from calibrant.workspace import prepare_environment

prepare_environment()
