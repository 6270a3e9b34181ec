"""Training base models, calibrating them, and storing the result."""
