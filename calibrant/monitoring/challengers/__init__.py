"""This package builds the models that may replace a champion, and judges them."""
