"""The only code that imports MLflow: runs, the registry and the history of nights."""

from calibrant.workspace.environment import switch_telemetry_off

switch_telemetry_off()
