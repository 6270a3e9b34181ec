"""The intake of new rows and outcomes into the history."""
