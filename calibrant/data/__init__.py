"""A user's table: reading it into arrays, splitting its rows, and writing results."""
