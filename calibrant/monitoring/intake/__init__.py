"""This package takes a night's files into the history, so that nothing counts twice."""
