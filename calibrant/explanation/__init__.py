"""Why a model gives the probability that it serves, in the columns of the user."""
