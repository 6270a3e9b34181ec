"""The checks of a nightly run. Each takes values and returns values."""
