"""The stored history of all that a model's nightly runs have seen."""
