"""This package alone imports MLflow, for runs, the registry and the history of nights."""

from calibrant.workspace.environment import switch_telemetry_off

switch_telemetry_off()
