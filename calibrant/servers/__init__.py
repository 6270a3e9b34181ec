"""The Prefect and MLflow servers on 127.0.0.1, of which none is left behind."""
