"""Starting the Prefect and MLflow servers on 127.0.0.1, and leaving nothing behind."""
