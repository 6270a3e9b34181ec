"""This package judges the champion by the rows and the outcomes in its history."""
