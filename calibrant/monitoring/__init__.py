"""Checks of new rows against a model's reference, night after night."""
