"""This package starts the Prefect and MLflow servers on 127.0.0.1, and leaves none behind."""
