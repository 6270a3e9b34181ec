"""This package turns the table that a user has into arrays that a model can use."""
