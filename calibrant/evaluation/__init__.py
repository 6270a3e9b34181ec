"""How good probabilities are, how sure we are of that, and which candidate to choose."""
